//! What the task of a request says. It has slices for the call of the service, for the polls of its future, and for
//! those of the response's body.

use super::options::{Options, known_method, with_name};
use crate::front::display;
use crate::record::backend::Callsite;
use crate::record::context::Origin;
use crate::record::request::{Description, Request, Slice};
use crate::vocabulary::{CLIENT_NAME, HTTP_MODULE, SERVER_NAME, SiteKind, ToTag, TraceParent, Value};
use http::{Extensions, HeaderMap, HeaderName, Method, StatusCode, Uri};
use std::fmt::Display;

/// A request has the path from the start, and a client's also the host.
const KEYS: &[&str] = &["path", "host", "status", "grpc_status", "err"];
const STATUS: u8 = 2;
const GRPC_STATUS: u8 = 3;
const ERR: u8 = 4;

static SERVER: Callsite =
    Callsite::new(SiteKind::SubNamed, SERVER_NAME, None, HTTP_MODULE, "", 0, KEYS).with_limit();
static CLIENT: Callsite = Callsite::new(SiteKind::SubNamed, CLIENT_NAME, None, HTTP_MODULE, "", 0, KEYS);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Server,
    Client,
}

/// Opens a request's first slice, and gives what a client is to send.
pub fn begin<'a>(
    request: &'a mut Request,
    &Options { slow, stuck, route }: &Options,
    origin: Origin,
    (method, uri, extensions): (&Method, &Uri, &Extensions),
) -> (Slice<'a>, Option<TraceParent>) {
    let (method, route) = (known_method(method), route(uri, extensions));
    let (site, host) = match origin {
        Origin::Server(_) => (&SERVER, None),
        // Not the whole authority, which may hold a password.
        Origin::Client(_) => (&CLIENT, uri.host()),
    };
    let tags = [Value::Text(uri.path()), Value::Text(host.unwrap_or_default())];
    let tags = if host.is_some() { &tags[..] } else { &tags[..1] };
    with_name(method, route, |sub_name| {
        request.begin(&Description { site, slow, stuck, sub_name, tags }, origin)
    })
}

impl Side {
    /// As in OpenTelemetry's conventions, a client's mistake is no error of the server's.
    pub fn note_response(self, slice: &mut Slice<'_>, status: StatusCode) {
        slice.tag(STATUS, Value::U64(status.as_u16().into()));
        if status.is_server_error() || self == Self::Client && status.is_client_error() {
            slice.tag(ERR, Value::Text(status.as_str()));
        }
    }

    /// It comes in the trailers, or in the headers of a response without a body.
    pub fn note_grpc_status(self, slice: &mut Slice<'_>, headers: &HeaderMap) {
        static NAME: HeaderName = HeaderName::from_static("grpc-status");
        /// Unknown, deadline exceeded, unimplemented, internal, unavailable, data loss.
        const FAULTS_OF_SERVER: [u64; 6] = [2, 4, 12, 13, 14, 15];
        let Some(code) = headers.get(&NAME).and_then(|code| code.to_str().ok()?.parse().ok()) else { return };
        slice.tag(GRPC_STATUS, Value::U64(code));
        if FAULTS_OF_SERVER.contains(&code) || self == Self::Client && code != 0 {
            note_error(slice, &format_args!("grpc-status {code}"));
        }
    }
}

#[cold]
pub fn note_error(slice: &mut Slice<'_>, error: &dyn Display) {
    slice.tag(ERR, display(error).to_tag());
}
