#[perfmark::traced]
async fn port() -> u16 {
    true
}

#[perfmark::traced(ret)]
fn early() -> u16 {
    return "no";
}

fn main() {}
