//! A collector for tests, and views of what it gets. It decodes with the official `opentelemetry-proto`.
#![allow(dead_code)]

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone)]
pub struct Post {
    pub time: Instant,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub bytes: usize,
    /// Each with the name of its service.
    pub spans: Vec<(String, Span)>,
}

#[derive(Clone)]
pub enum Answer {
    /// A status, more lines of the head, and a body.
    Reply(u16, String, Vec<u8>),
    HangUp,
    Silence,
}

pub fn status(code: u16) -> Answer {
    Answer::Reply(code, String::new(), Vec::new())
}

pub struct Collector {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Collector {
    /// It repeats its last answer.
    pub fn answering(answers: Vec<Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, posts) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Post>>>::default());
        let log = posts.clone();
        std::thread::spawn(move || {
            for (index, mut stream) in listener.incoming().map(Result::unwrap).enumerate() {
                let Some(post) = read_post(&stream) else { continue };
                log.lock().unwrap().push(post);
                match &answers[index.min(answers.len() - 1)] {
                    Answer::Reply(code, lines, body) => {
                        let head = format!(
                            "HTTP/1.1 {code} x\r\nconnection: close\r\ncontent-length: {}\r\n{lines}\r\n",
                            body.len()
                        );
                        _ = stream.write_all(&[head.as_bytes(), body].concat());
                    }
                    Answer::HangUp => {}
                    Answer::Silence => std::mem::forget(stream),
                }
            }
        });
        Self { url, posts }
    }

    pub fn start() -> Self {
        Self::answering(vec![status(200)])
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<(String, Span)> {
        self.posts().into_iter().flat_map(|post| post.spans).collect()
    }
}

fn read_post(stream: &TcpStream) -> Option<Post> {
    let mut stream = BufReader::new(stream);
    let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
    let pair =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<String, String> = lines.filter_map(pair).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    let bytes = body.len();
    if headers.get("content-encoding").is_some_and(|method| method == "gzip") {
        flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body).unwrap();
    }
    let request = match &*headers["content-type"] {
        "application/json" => serde_json::from_slice(&body).unwrap(),
        "application/x-protobuf" => ExportTraceServiceRequest::decode(&body[..]).unwrap(),
        other => panic!("{other}"),
    };
    Some(Post { time: Instant::now(), path, headers, bytes, spans: spans_of(request) })
}

pub fn spans_of(request: ExportTraceServiceRequest) -> Vec<(String, Span)> {
    let mut all = Vec::new();
    for process in request.resource_spans {
        let service = attribute(&process.resource.unwrap().attributes, "service.name").unwrap();
        all.extend(
            process.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| (service.clone(), span)),
        );
    }
    all
}

/// Those of each line.
pub fn lines_of(trace: &perfmark::Trace) -> Vec<Vec<(String, Span)>> {
    let file = crate::common::folder().join("spans.otlp.json");
    trace.save(&file).unwrap();
    std::fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(|line| spans_of(serde_json::from_str(line).unwrap()))
        .collect()
}

/// Text as it is, and anything else with its type.
pub fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    Some(match attributes.iter().find(|pair| pair.key == key)?.value.clone()?.value? {
        Value::StringValue(text) => text,
        other => format!("{other:?}"),
    })
}

#[track_caller]
pub fn span<'a>(spans: &'a [(String, Span)], name: &str) -> &'a Span {
    let found: Vec<&Span> = spans.iter().map(|(_, span)| span).filter(|span| span.name == name).collect();
    assert_eq!(found.len(), 1, "spans named {name}");
    found[0]
}

/// A line for each span, under its parent.
pub fn tree(spans: &[(String, Span)]) -> String {
    fn print(spans: &[(String, Span)], is_here: &dyn Fn(&Span) -> bool, depth: usize) -> String {
        let mut here: Vec<_> = spans.iter().filter(|(_, span)| is_here(span)).collect();
        here.sort_by_key(|(_, span)| span.start_time_unix_nano);
        let with_children = |(_, span): &(String, Span)| {
            let is_child =
                |child: &Span| (&child.trace_id, &child.parent_span_id) == (&span.trace_id, &span.span_id);
            format!("{}{}\n{}", "  ".repeat(depth), span.name, print(spans, &is_child, depth + 1))
        };
        here.into_iter().map(with_children).collect()
    }
    let has_no_parent = |span: &Span| {
        !spans
            .iter()
            .any(|(_, other)| (&other.trace_id, &other.span_id) == (&span.trace_id, &span.parent_span_id))
    };
    print(spans, &has_no_parent, 0)
}
