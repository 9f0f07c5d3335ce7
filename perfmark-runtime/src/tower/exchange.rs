//! The task of one request. It has slices for the call of the service, for the polls of its future, and for those of
//! the response's body.

use super::options::{NO_LIMIT, Options, known_method, with_name};
use crate::front::display;
use crate::record::backend::{self, Callsite, FutureTask};
use crate::record::{AfterPoll, context};
use crate::vocabulary::{CLIENT_NAME, Ending, HTTP_MODULE, SERVER_NAME, SiteKind, ToTag, TraceParent, Value};
use http::{Extensions, HeaderMap, HeaderName, Method, StatusCode, Uri};
use std::fmt::Display;
use std::task::{Context, Waker};

/// A request has the first two from the start, and the next two if they apply.
const KEYS: &[&str] = &["method", "path", "route", "host", "status", "grpc_status", "err"];
const HOST: u8 = 3;
const STATUS: u8 = 4;
const GRPC_STATUS: u8 = 5;
const ERR: u8 = 6;

static SERVER: Callsite =
    Callsite::new(SiteKind::SubNamed, SERVER_NAME, None, HTTP_MODULE, "", 0, KEYS).with_limit();
static CLIENT: Callsite = Callsite::new(SiteKind::SubNamed, CLIENT_NAME, None, HTTP_MODULE, "", 0, KEYS);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Server,
    Client,
}

pub struct Exchange {
    task: FutureTask,
    side: Side,
    /// What a server received, if it records nothing.
    passed_on: Option<Box<TraceParent>>,
}

impl Side {
    #[inline]
    fn site(self) -> &'static Callsite {
        match self {
            Self::Server => &SERVER,
            Self::Client => &CLIENT,
        }
    }

    #[inline]
    fn tag(self, key: u8, value: Value<'_>) {
        backend::tag(self.site(), key, &[value]);
    }

    #[inline]
    pub fn is_recorded(self) -> bool {
        self.site().is_on()
    }

    pub fn note_host(self, uri: &Uri) {
        // Not the whole authority, which may hold a password.
        uri.host().inspect(|host| self.tag(HOST, Value::Text(host)));
    }

    /// As in OpenTelemetry's conventions, a client's mistake is no error of the server's.
    pub fn note_response(self, status: StatusCode, headers: &HeaderMap) {
        self.tag(STATUS, Value::U64(status.as_u16().into()));
        if status.is_server_error() || self == Self::Client && status.is_client_error() {
            self.tag(ERR, Value::Text(status.as_str()));
        }
        self.note_grpc_status(headers);
    }

    /// It comes in the trailers, or in the headers of a response without a body.
    pub fn note_grpc_status(self, headers: &HeaderMap) {
        static NAME: HeaderName = HeaderName::from_static("grpc-status");
        /// Unknown, deadline exceeded, unimplemented, internal, unavailable, data loss.
        const FAULTS_OF_SERVER: [u64; 6] = [2, 4, 12, 13, 14, 15];
        let Some(code) = headers.get(&NAME).and_then(|code| code.to_str().ok()?.parse().ok()) else { return };
        self.tag(GRPC_STATUS, Value::U64(code));
        if FAULTS_OF_SERVER.contains(&code) || self == Self::Client && code != 0 {
            self.note_error(&format_args!("grpc-status {code}"));
        }
    }

    #[cold]
    pub fn note_error(self, error: &dyn Display) {
        if self.is_recorded() {
            self.tag(ERR, display(error).to_tag());
        }
    }
}

impl Exchange {
    pub fn begin(side: Side, options: &Options, method: &Method, uri: &Uri, extensions: &Extensions) -> Self {
        let mut task = FutureTask::new(side.site());
        if options.slow != NO_LIMIT {
            task = task.slow(options.slow);
        }
        if options.stuck != NO_LIMIT {
            task = task.stuck(options.stuck);
        }
        let (method, route) = (known_method(method), (options.route)(uri, extensions));
        let tags = [method, uri.path(), route.unwrap_or_default()].map(Value::Text);
        let tags = if route.is_some() { &tags[..] } else { &tags[..2] };
        Self { task: with_name(method, route, |name| task.declare(Some(name), tags)), side, passed_on: None }
    }

    #[inline]
    pub fn unrecorded(side: Side, passed_on: Option<TraceParent>) -> Self {
        Self { task: FutureTask::OFF, side, passed_on: passed_on.map(Box::new) }
    }

    #[inline]
    pub fn side(&self) -> Side {
        self.side
    }

    /// Runs `work` as a slice of the task, which goes on afterwards.
    #[inline]
    pub fn call<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.poll(&mut Context::from_waker(Waker::noop()), |_| (work(), AfterPoll::GoesOn))
    }

    #[inline]
    pub fn poll<R>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> (R, AfterPoll),
    ) -> R {
        match &self.passed_on {
            Some(parent) => context::passing_on(parent, || poll(cx).0),
            None => self.task.poll_part(cx, poll),
        }
    }

    /// It is done, although its body was not read to the end.
    #[inline]
    pub fn finish(&mut self) {
        self.task.end_between_polls(Some(Ending::Returned));
    }
}
