#![deny(dead_code, unused_variables, unused_mut, unused_must_use)]

#[perfmark::traced]
fn orphan() {}

#[perfmark::traced]
async fn careless(unused: u8, mut constant: u8) -> u8 {
    constant
}

fn main() {
    drop(careless(1, 2));
    perfmark::task!("ends at once");
}
