#[perfmark::traced(tag = "s")]
fn f(s: String) {
    s.
}

fn main() {
    f(String::new());
}
