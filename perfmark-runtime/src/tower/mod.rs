//! Layers for `tower` services of `http` requests, such as those of axum, hyper and tonic.

mod body;
mod client;
mod exchange;
mod headers;
mod options;
mod response;
mod server;

pub use body::TracedBody;
pub use client::{ClientLayer, TracedClient};
pub use response::TracedResponse;
pub use server::{ServerLayer, TracedServer};
