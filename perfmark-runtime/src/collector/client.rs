//! One request to a collector, with its retries.

use super::Endpoint;
use super::settings::{self, Settings};
use crate::export::otlp::spans_in;
use crate::vocabulary::cut;
use crate::vocabulary::human::Printable;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};
use ureq::http::{Response, StatusCode, header};
use ureq::{Agent, Body};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A collector that asks for more is asked again after this.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_ANSWER: u64 = 1 << 20;
const LONGEST_MESSAGE: usize = 300;
const USER_AGENT: &str = concat!("perfmark/", env!("CARGO_PKG_VERSION"));

pub struct Collector {
    endpoint: Endpoint,
    settings: Settings,
    agent: Agent,
}

/// A request as it goes over the wire.
pub struct Package {
    pub body: Vec<u8>,
    pub spans: u64,
}

/// What became of a package.
pub struct Delivery {
    pub dropped: u64,
    /// Why, or a warning of the collector's.
    pub problem: Option<String>,
    /// The collector has asked to be left alone until then.
    pub not_before: Option<Instant>,
}

enum Failure {
    /// The collector may say when to try again.
    Passing(String, Option<Duration>),
    Final(String),
}

impl Collector {
    /// The error names the variable that is wrong.
    pub fn new(endpoint: Endpoint) -> Result<Self, String> {
        // A redirect could lead the headers, which hold credentials, to another host.
        let mut config =
            Agent::config_builder().http_status_as_error(false).max_redirects(0).user_agent(USER_AGENT);
        if endpoint.0.scheme_str() == Some("https") {
            config = config.tls_config(settings::tls(!endpoint.is_foreign())?);
        }
        let mut settings = Settings::from_environment()?;
        if endpoint.is_foreign() {
            settings.headers.clear();
        }
        Ok(Self { endpoint, settings, agent: config.build().new_agent() })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn pack(&self, request: &ExportTraceServiceRequest) -> io::Result<Package> {
        let mut body =
            if self.settings.as_json { serde_json::to_vec(request)? } else { request.encode_to_vec() };
        if self.settings.gzip {
            let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&body)?;
            body = gzip.finish()?;
        }
        Ok(Package { body, spans: spans_in(request) })
    }

    /// Tries until the timeout. `pause` waits between tries, and returns false to give up.
    pub fn send(&self, package: &Package, pause: impl Fn(Duration) -> bool) -> Delivery {
        let deadline = Instant::now() + self.settings.timeout;
        let mut usual_pause = FIRST_PAUSE;
        loop {
            let (why, asked) =
                match self.try_once(package, deadline.saturating_duration_since(Instant::now())) {
                    Ok(delivery) => return delivery,
                    Err(Failure::Final(why)) => {
                        return Delivery { dropped: package.spans, problem: Some(why), not_before: None };
                    }
                    Err(Failure::Passing(why, asked)) => (why, asked),
                };
            let time = asked.unwrap_or_default().max(jittered(usual_pause));
            if Instant::now() + time >= deadline || !pause(time) {
                let not_before = asked.map(|asked| Instant::now() + asked);
                return Delivery { dropped: package.spans, problem: Some(why), not_before };
            }
            usual_pause *= 2;
        }
    }

    fn try_once(&self, package: &Package, timeout: Duration) -> Result<Delivery, Failure> {
        let mut request = self.agent.post(&self.endpoint.0).config().timeout_global(Some(timeout)).build();
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        if self.settings.gzip {
            request = request.header(header::CONTENT_ENCODING, "gzip");
        }
        let kind = if self.settings.as_json { "application/json" } else { "application/x-protobuf" };
        let mut response = request.content_type(kind).send(&package.body[..]).map_err(failure_to_send)?;
        let answer = match response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec() {
            // It may have said that it rejected them.
            Err(error) if response.status().is_success() => {
                return Err(Failure::Final(format!("its answer cannot be read: {error}")));
            }
            answer => answer.unwrap_or_default(),
        };
        let why = || format!("it answered {}{}", response.status(), self.message_in_status(&answer));
        match response.status() {
            status if status.is_success() => Ok(self.partial_success(&answer, package.spans)),
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => Err(Failure::Passing(why(), retry_after(&response))),
            _ => Err(Failure::Final(why())),
        }
    }

    fn partial_success(&self, answer: &[u8], spans: u64) -> Delivery {
        let (rejected, message) = if self.settings.as_json {
            let json: serde_json::Value = serde_json::from_slice(answer).unwrap_or_default();
            let (count, message) =
                (&json["partialSuccess"]["rejectedSpans"], &json["partialSuccess"]["errorMessage"]);
            // A number of 64 bits may be written as text.
            let count = count.as_i64().or_else(|| count.as_str()?.parse().ok());
            (count.unwrap_or(0), message.as_str().unwrap_or_default().to_owned())
        } else {
            let partial = ExportTraceServiceResponse::decode(answer)
                .unwrap_or_default()
                .partial_success
                .unwrap_or_default();
            (partial.rejected_spans, partial.error_message)
        };
        let dropped = (rejected.max(0) as u64).min(spans);
        let problem = (dropped > 0 || !message.is_empty())
            .then(|| format!("it rejected {dropped} of {spans} spans{}", quoted(&message)));
        Delivery { dropped, problem, not_before: None }
    }

    fn message_in_status(&self, answer: &[u8]) -> String {
        /// As much of `google.rpc.Status` as is shown.
        #[derive(Message)]
        struct Status {
            #[prost(string, tag = "2")]
            message: String,
        }
        if self.settings.as_json {
            let json: serde_json::Value = serde_json::from_slice(answer).unwrap_or_default();
            return quoted(json["message"].as_str().unwrap_or_default());
        }
        quoted(&Status::decode(answer).unwrap_or_default().message)
    }
}

/// A certificate that is refused will be refused again.
fn failure_to_send(error: ureq::Error) -> Failure {
    let is_tls = |cause: &io::Error| cause.get_ref().is_some_and(|cause| cause.is::<rustls::Error>());
    match &error {
        ureq::Error::Io(cause) if is_tls(cause) => Failure::Final(format!(
            "{cause}; OTEL_EXPORTER_OTLP_CERTIFICATE names whom to trust, and a server's own certificate must have CA:FALSE"
        )),
        _ => Failure::Passing(error.to_string(), None),
    }
}

fn quoted(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(": {}", Printable(cut(message, LONGEST_MESSAGE))) }
}

/// It is a number of seconds, or a date.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    Some(text.parse().map(Duration::from_secs).ok().or_else(until_date)?.min(LONGEST_PAUSE))
}

/// From half of it to all of it, so that a fleet does not come back in step.
fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + (RandomState::new().hash_one(()) % 1000) as f64 / 2000.0)
}
