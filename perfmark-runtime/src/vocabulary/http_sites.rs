//! The sites of the `tower` layers, which readers know by their names.

pub const HTTP_MODULE: &str = "perfmark::tower";
pub const SERVER_NAME: &str = "http.server";
pub const CLIENT_NAME: &str = "http.client";
