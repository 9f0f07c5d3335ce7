#[perfmark::traced(tag = "idd")]
fn misspelt(id: u64, (x, y): (u64, u64)) -> u64 {
    id + x + y
}

#[perfmark::traced(tag = "id")]
fn without_parameters() {}

#[perfmark::traced(tag = "text.len()")]
fn not_a_field(_text: &str) {}

#[perfmark::traced(tag = "id", tags(id = 2))]
fn same_key(id: u64) -> u64 {
    id
}

fn main() {
    misspelt(1, (2, 3));
    without_parameters();
    not_a_field("");
    same_key(1);
}
