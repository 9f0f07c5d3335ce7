#![deny(warnings)]

use perfmark::traced;
use std::pin::Pin;

#[traced(ret)] fn result() -> u8 { 1 }
#[traced(ret)] #[track_caller] fn tracked() -> Option<u8> { Some(1)?.into() }
#[traced] async fn future() -> u8 { 1 }
#[traced] async fn empty() {}
#[traced] fn opaque() -> impl Future<Output = u8> { future() }
#[traced] fn boxed() -> Pin<Box<dyn Future<Output = u8>>> { Box::pin(async { 1 }) }
#[traced] fn later() -> impl Future<Output = u8> { if true { todo!() } future() }

fn main() {
    assert_eq!(Some(result()), tracked());
    assert_eq!(perfmark::linked!("closure", |x: u8| { x })(1), 1);
    drop((future(), empty(), opaque(), boxed()));
    let _ = later;
}
