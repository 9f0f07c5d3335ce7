#![deny(warnings)]

use perfmark::traced;
use std::future::ready;

#[traced]
async fn measurer() -> impl Fn(&str) -> &str {
    |text| text.trim()
}

#[traced]
async fn conditionally_allowed(#[cfg_attr(all(), allow(unused_variables))] spare: u8) {}

#[traced]
fn countdown(n: u8) -> impl Future<Output = u8> {
    if n > 0 {
        return countdown(n - 1);
    }
    ready(1)
}

fn main() {
    drop((measurer(), conditionally_allowed(1), countdown(2)));
    assert_eq!(perfmark::linked!("cast", |x: u8| match x { 0 => 1_u8, _ => 2 } as u32)(1), 2);
}
