//! A [`TraceParent`] in a request's headers.

use crate::vocabulary::TraceParent;
use http::{HeaderMap, HeaderName, HeaderValue};

static PARENT: HeaderName = HeaderName::from_static("traceparent");
static STATE: HeaderName = HeaderName::from_static("tracestate");

/// `None` if there is none, or a bad one, or several.
pub fn read(headers: &HeaderMap) -> Option<TraceParent> {
    let mut parents = headers.get_all(&PARENT).into_iter();
    let only = parents.next().filter(|_| parents.next().is_none())?;
    let parent = TraceParent::from_bytes(only.as_bytes()).ok()?;
    let states: Option<Vec<&str>> =
        headers.get_all(&STATE).into_iter().map(|state| state.to_str().ok()).collect();
    Some(match states.as_deref() {
        None | Some([]) => parent,
        Some([state]) => parent.with_state(state),
        Some(several) => parent.with_state(several.join(",")),
    })
}

/// A map that is full stays as it is, where `insert` would panic.
pub fn write(headers: &mut HeaderMap, parent: &TraceParent) {
    let Ok(value) = HeaderValue::from_bytes(&parent.to_bytes()) else { return };
    if headers.try_insert(&PARENT, value).is_err() {
        return;
    }
    match parent.state().and_then(|state| HeaderValue::from_str(state).ok()) {
        Some(state) => _ = headers.try_insert(&STATE, state),
        None => _ = headers.remove(&STATE),
    }
}
