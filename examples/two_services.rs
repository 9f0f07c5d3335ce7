//! Runs an axum front end and a back end as two processes, and says why one of many requests was slow.
//!
//! `cargo run --example two_services`

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{Request, StatusCode};
use axum::routing::get;
use axum::{BoxError, Router};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use perfmark::tower::{ClientLayer, ServerLayer, TracedClient};
use perfmark::{Trace, traced};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tower::{Layer, ServiceExt};

const ORDERS: u32 = 4000;
const UNLUCKY_ITEM: u32 = 3404;
const SLOW: Duration = Duration::from_millis(100);

type HttpClient = TracedClient<Client<HttpConnector, Body>>;

fn client() -> HttpClient {
    ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http())
}

async fn fetch(client: HttpClient, url: String) -> Result<String, BoxError> {
    let response = client.oneshot(Request::get(url).body(Body::empty())?).await?;
    Ok(String::from_utf8(to_bytes(Body::new(response.into_body()), 1 << 20).await?.into())?)
}

mod front {
    use super::*;

    pub fn routes(back_end: String) -> Router {
        Router::new().route("/order/{item}", get(order)).with_state((client(), back_end))
    }

    #[traced(tag = "item")]
    async fn order(
        Path(item): Path<u32>,
        State((client, back_end)): State<(HttpClient, String)>,
    ) -> Result<String, StatusCode> {
        let stock = fetch(client, format!("{back_end}/stock/{item}")).await;
        Ok(render(item, &stock.map_err(|_| StatusCode::BAD_GATEWAY)?))
    }

    #[traced]
    fn render(item: u32, stock: &str) -> String {
        format!("item {item}: {stock} in stock")
    }
}

mod back {
    use super::*;

    pub fn routes() -> Router {
        Router::new().route("/stock/{item}", get(stock))
    }

    #[traced]
    async fn stock(Path(item): Path<u32>) -> String {
        check_access();
        count_shelves(item).await.to_string()
    }

    #[traced]
    fn check_access() {
        std::hint::black_box((0..100).sum::<u32>());
    }

    #[traced(tag = "item")]
    async fn count_shelves(item: u32) -> u32 {
        match item {
            UNLUCKY_ITEM => tokio::time::sleep(Duration::from_millis(400)).await,
            _ => tokio::task::yield_now().await,
        }
        item % 17
    }
}

/// Prints its address, and serves until its standard input is closed.
async fn serve(routes: Router) -> Result<(), BoxError> {
    let app = routes.layer(ServerLayer::new().slow(SLOW));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    tokio::task::spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new())).await??;
    Ok(())
}

/// Starts this program as a service that saves its slow requests, and gives its address.
fn start(folder: &std::path::Path, name: &str, argument: &str) -> Result<(Child, String), BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([name, argument]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child =
        command.env("PERFMARK_SNAPSHOTS", folder.join(name)).env("OTEL_SERVICE_NAME", name).spawn()?;
    let address = child.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    Ok((child, address.ok_or("a service did not start")??))
}

async fn order_everything(front_end: &str) -> Result<(), BoxError> {
    let mut customers = tokio::task::JoinSet::new();
    for first in 0..4 {
        let (client, front_end) = (client(), front_end.to_owned());
        customers.spawn(async move {
            for item in (first..ORDERS).step_by(4) {
                fetch(client.clone(), format!("{front_end}/order/{item}")).await?;
            }
            Ok::<(), BoxError>(())
        });
    }
    customers.join_all().await.into_iter().collect()
}

async fn run_both() -> Result<(), BoxError> {
    let folder = std::env::temp_dir().join(format!("perfmark-two-services-{}", std::process::id()));
    std::fs::create_dir(&folder)?;
    let (back, back_end) = start(&folder, "back", "")?;
    let (front, front_end) = start(&folder, "front", &back_end)?;
    order_everything(&front_end).await?;
    for mut service in [front, back] {
        service.wait()?;
    }

    let trace = Trace::open_all([folder.join("front"), folder.join("back")])?;
    let why = trace.trigger().ok_or("no request was slow")?.why();
    println!("{why}\nSee it again with: perfmark why {0}/front {0}/back", folder.display());
    assert_eq!(why.cause().task().name(), "count_shelves");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args().skip(1);
    match (arguments.next().as_deref(), arguments.next()) {
        (Some("front"), Some(back_end)) => serve(front::routes(back_end)).await,
        (Some("back"), _) => serve(back::routes()).await,
        _ => run_both().await,
    }
}
