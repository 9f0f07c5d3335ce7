//! The sites of the `tower` layers, which readers know by their names.

pub const HTTP_MODULE: &str = "perfmark::tower";
#[cfg(any(feature = "tower", feature = "otlp"))]
pub const SERVER_NAME: &str = "http.server";
#[cfg(any(feature = "tower", feature = "otlp"))]
pub const CLIENT_NAME: &str = "http.client";
