//! Each layer alone, around a service that does nothing.

use crate::drive::{request, serve, wait_once};
use axum::body::Body;
use axum::http::{Request, Response};
use floors::turns::{Contender, take_turns};
use perfmark::tower::{ClientLayer, ServerLayer};
use std::convert::Infallible;
use tower::{Layer, service_fn};

async fn answer<const WAITS: bool>(request: Request<Body>) -> Result<Response<Body>, Infallible> {
    std::hint::black_box(&request);
    if WAITS {
        wait_once().await;
    }
    Ok(Response::new(Body::from("hello")))
}

pub fn measure(title: &str) {
    let server = ServerLayer::new().route(|_, _| Some("/order/{item}"));
    let (mut ready, mut waiting) = (service_fn(answer::<false>), service_fn(answer::<true>));
    let (mut ready_server, mut waiting_server) = (server.layer(ready), server.layer(waiting));
    let mut client = ClientLayer::new().layer(waiting);
    let incoming = || request("/order/7");
    let outgoing = || {
        let mut request = request("http://back/stock/7");
        request.headers_mut().clear();
        request
    };
    let mut also_waiting = waiting;
    let mut contenders = [
        Contender::floor(),
        Contender::new("", |_| serve(&mut ready, incoming())),
        Contender::new("server, a reply at once", |_| serve(&mut ready_server, incoming())),
        Contender::new("", |_| serve(&mut waiting, incoming())),
        Contender::new("server, a reply after a wait", |_| serve(&mut waiting_server, incoming())),
        Contender::new("", |_| serve(&mut also_waiting, outgoing())),
        Contender::new("client, a reply after a wait", |_| serve(&mut client, outgoing())),
    ];
    take_turns(&mut contenders, 3 * crate::ROUNDS);
    for [bare, layered] in contenders[1..].as_chunks().0 {
        let added = (layered.median() - bare.median()) / contenders[0].median();
        println!("{:<30}{title:<18}{added:>6.1}{}", layered.name, if added > 15.0 { "  MISSED" } else { "" });
    }
}
