struct Opaque;

#[perfmark::traced(err)]
fn no_result() -> u8 {
    1
}

#[perfmark::traced(ret)]
fn not_debug() -> Opaque {
    Opaque
}

fn main() {}
