//! What both layers can be told, and the name that they give a request.

use http::{Extensions, Method, Uri};
use std::time::Duration;

pub type FindRoute = for<'a> fn(&'a Uri, &'a Extensions) -> Option<&'a str>;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub slow: Duration,
    pub stuck: Duration,
    pub route: FindRoute,
}

/// Anyone can make up a method, and names must stay few.
#[inline]
pub fn known_method(method: &Method) -> &str {
    match method.as_str() {
        known @ ("GET" | "POST" | "PUT" | "DELETE" | "HEAD" | "OPTIONS" | "PATCH" | "CONNECT" | "TRACE"
        | "QUERY") => known,
        _ => "_OTHER",
    }
}

/// Gives `work` the method and the route as one text.
#[inline]
pub fn with_name<R>(method: &str, route: Option<&str>, work: impl FnOnce(&str) -> R) -> R {
    let Some(route) = route else { return work(method) };
    let mut bytes = [b' '; 64];
    let Some(name) = bytes.get_mut(..method.len() + 1 + route.len()) else {
        return work(&format!("{method} {route}"));
    };
    name[..method.len()].copy_from_slice(method.as_bytes());
    name[method.len() + 1..].copy_from_slice(route.as_bytes());
    work(str::from_utf8(name).unwrap_or(method))
}
