//! Records the `tracing` spans and events inside the `h2` crate, under perfmark's own tasks. The
//! HTTP/2 connection runs through memory.
//!
//!     cargo run --example from_tracing

use perfmark::{TracingFilter, TracingLayer, linked_async, traced};
use std::error::Error;
use tokio::io::DuplexStream;
use tracing_subscriber::prelude::*;

async fn serve(pipe: DuplexStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(pipe).await?;
    while let Some((_, mut reply)) = connection.accept().await.transpose()? {
        reply.send_response(http::Response::new(()), true)?;
    }
    Ok(())
}

#[traced(ret, err)]
async fn fetch(pipe: DuplexStream) -> Result<u16, Box<dyn Error>> {
    let (mut client, connection) = h2::client::handshake(pipe).await?;
    tokio::spawn(linked_async!("client connection", connection));
    let (response, _) = client.send_request(http::Request::get("https://example.test/").body(())?, true)?;
    Ok(response.await?.status().as_u16())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // All of `h2`'s spans are at the lowest levels.
    let layer = TracingLayer::new().with_filter(TracingFilter::new(tracing::Level::TRACE));
    tracing_subscriber::registry().with(layer).init();
    let (near, far) = tokio::io::duplex(4096);
    tokio::spawn(linked_async!("server", serve(far)));
    fetch(near).await?;

    let trace = perfmark::dump();
    println!("{}", trace.summary());
    trace.view()?;
    Ok(())
}
