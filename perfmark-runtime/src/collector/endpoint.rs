//! Whether to send spans, and where to.

use super::settings::exporter_variable;
use crate::export::otlp::variables::text;
use std::fmt;
use ureq::http::Uri;

const USUAL_BASE: &str = "http://localhost:4318";
const TRACES_PATH: &str = "/v1/traces";

/// The whole URL that takes traces.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint(pub(super) Uri);

impl Endpoint {
    fn exactly(url: &str) -> Result<Self, String> {
        let is_http = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
        };
        url.parse().ok().filter(is_http).map(Self).ok_or_else(|| format!("write a URL such as {USUAL_BASE}"))
    }

    fn under(base: &str) -> Result<Self, String> {
        Self::exactly(&format!("{}{TRACES_PATH}", base.trim_end_matches('/')))
    }

    /// A collector's address, with or without the path for traces.
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim().trim_end_matches('/');
        Self::under(url.strip_suffix(TRACES_PATH).unwrap_or(url))
    }

    /// Whether OpenTelemetry's variables name another collector. Their credentials are then that one's.
    pub(super) fn is_foreign(&self) -> bool {
        let is_this = |url: &str| {
            Self::exactly(url).is_ok_and(|named| {
                (named.0.scheme(), named.0.authority()) == (self.0.scheme(), self.0.authority())
            })
        };
        exporter_variable("ENDPOINT").is_some_and(|(_, url)| !is_this(&url))
    }

    /// The one that OpenTelemetry's variables name, or its default.
    pub fn standard() -> Result<Self, String> {
        if let Some((name, _)) =
            exporter_variable("PROTOCOL").filter(|(_, protocol)| protocol.eq_ignore_ascii_case("grpc"))
        {
            return Err(format!(
                "{name} is grpc, and perfmark speaks only HTTP; give it the collector's address for that, such as PERFMARK_OTLP={USUAL_BASE}"
            ));
        }
        let Some((name, url)) = exporter_variable("ENDPOINT") else { return Self::under(USUAL_BASE) };
        let endpoint = if name.contains("TRACES") { Self::exactly(&url) } else { Self::under(&url) };
        endpoint.map_err(|why| format!("{name}: {why}"))
    }
}

/// Without a password or a query, which may be secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.0.port().map_or(String::new(), |port| format!(":{port}"));
        write!(
            f,
            "{}://{}{port}{}",
            self.0.scheme_str().unwrap_or_default(),
            self.0.host().unwrap_or_default(),
            self.0.path()
        )
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What OpenTelemetry's variables ask for. `None` if they say nothing, and `Some(Ok(None))` if they forbid sending.
pub fn endpoint_of_environment() -> Option<Result<Option<Endpoint>, String>> {
    let is_disabled = text("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let lists_otlp = text("OTEL_TRACES_EXPORTER")
        .map(|names| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    if is_disabled || lists_otlp == Some(false) {
        return Some(Ok(None));
    }
    (lists_otlp.is_some() || exporter_variable("ENDPOINT").is_some()).then(|| Endpoint::standard().map(Some))
}
