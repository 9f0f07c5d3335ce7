//! A Tokio service on loopback, under its own load. One request in the run is slow, and the `slow`
//! limit catches it: `why` follows it into the report that another thread builds.
//!
//!     PERFMARK_CAUSES=on cargo run --release --example service [REQUESTS [TRACE]]

use perfmark::{counter, event, linked, tag, traced};
use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::RwLock;

const CLIENTS: u32 = 4;
/// Has so many orders that a report takes long.
const BIG_CUSTOMER: u32 = 999;

#[derive(Default)]
struct Service {
    cache: RwLock<HashMap<u32, u64>>,
}

#[traced]
impl Service {
    #[traced(tag = "id", tag = "customer", slow = "20ms", err)]
    async fn handle(&self, id: u32, customer: u32) -> io::Result<u64> {
        if let Some(total) = self.cached(customer).await {
            return Ok(total);
        }
        event!("cache.miss", customer);
        let total =
            tokio::task::spawn_blocking(linked!("build report", move || add_up(load_orders(customer))))
                .await?;
        self.remember(customer, total).await;
        Ok(total)
    }

    async fn cached(&self, customer: u32) -> Option<u64> {
        self.cache.read().await.get(&customer).copied()
    }

    async fn remember(&self, customer: u32, total: u64) {
        let mut cache = self.cache.write().await;
        cache.insert(customer, total);
        counter!("cached reports", cache.len());
    }
}

#[traced(tag = "customer")]
fn load_orders(customer: u32) -> Vec<u64> {
    let count = if customer == BIG_CUSTOMER { 1_000_000 } else { 5000 };
    tag!(count);
    (0..count)
        .map(|order: u64| (order + u64::from(customer)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44)
        .collect()
}

#[traced(ret)]
fn add_up(mut orders: Vec<u64>) -> u64 {
    orders.sort();
    orders.dedup();
    orders.iter().sum()
}

/// Each request is a line: its id and a customer.
async fn serve(service: Arc<Service>, mut connection: TcpStream) -> io::Result<()> {
    let (requests, mut replies) = connection.split();
    let mut requests = BufReader::new(requests).lines();
    while let Some(line) = requests.next_line().await? {
        let parsed =
            line.split_once(' ').and_then(|(id, customer)| Some((id.parse().ok()?, customer.parse().ok()?)));
        let (id, customer) = parsed.ok_or(io::ErrorKind::InvalidData)?;
        replies.write_all(format!("{}\n", service.handle(id, customer).await?).as_bytes()).await?;
    }
    Ok(())
}

async fn ask(server: SocketAddr, client: u32, requests: u32) -> io::Result<()> {
    let mut connection = BufReader::new(TcpStream::connect(server).await?);
    for id in (client..requests).step_by(CLIENTS as usize) {
        let customer = if id == requests / 2 { BIG_CUSTOMER } else { id * 7 % 1500 + 1000 };
        connection.write_all(format!("{id} {customer}\n").as_bytes()).await?;
        connection.read_line(&mut String::new()).await?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(2)
        .enable_io()
        .build()?
        .block_on(run())
}

async fn run() -> Result<(), Box<dyn Error>> {
    let requests: u32 = std::env::args().nth(1).map_or(Ok(2000), |text| text.parse())?;
    let (report, snapshots) = mpsc::channel();
    perfmark::on_snapshot(move |snapshot| _ = report.send(snapshot));

    let (listener, service) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Service::default()));
    let (server, start) = (listener.local_addr()?, Instant::now());
    let clients: Vec<_> = (0..CLIENTS).map(|client| tokio::spawn(ask(server, client, requests))).collect();
    for _ in 0..CLIENTS {
        tokio::spawn(serve(service.clone(), listener.accept().await?.0));
    }
    for client in clients {
        client.await??;
    }
    println!("{:.0} requests a second", f64::from(requests) / start.elapsed().as_secs_f64());

    let caught = std::iter::from_fn(|| snapshots.recv_timeout(Duration::from_millis(500)).ok());
    let Some(slowest) = caught.max_by_key(|snapshot| snapshot.task().map(|task| task.duration())) else {
        println!("no request was slow, or recording is off");
        return Ok(());
    };
    slowest.task().into_iter().for_each(|task| println!("\n{}", task.why()));
    match std::env::args().nth(2) {
        Some(path) => slowest.trace().save(path)?,
        None => _ = slowest.trace().view()?,
    }
    Ok(())
}
