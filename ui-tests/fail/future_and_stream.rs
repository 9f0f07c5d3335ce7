#[perfmark::traced(future)]
fn named() -> std::future::Ready<u8> {
    std::future::ready(1)
}

#[perfmark::traced(stream)]
fn numbers() -> Vec<u8> {
    Vec::new()
}

#[perfmark::traced(stream)]
async fn subscribe() {}

#[perfmark::traced(stream, ret)]
fn tagged() -> impl Sized {}

#[perfmark::traced(future, stream)]
fn both() -> impl Sized {}

fn main() {}
