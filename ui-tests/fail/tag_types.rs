struct Opaque;

#[perfmark::traced(tag = "address")]
fn needs_a_sigil(address: std::net::Ipv4Addr) {}

#[perfmark::traced(tags(?key))]
async fn not_debug(key: Opaque) {}

fn main() {
    let _task = perfmark::task!("task", fine = 1, address = std::net::Ipv4Addr::LOCALHOST);
    perfmark::counter!("queue.len", "three");
}
