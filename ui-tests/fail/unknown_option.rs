#[perfmark::traced(tga = "id")]
fn misspelt(_id: u64) {}

#[perfmark::traced(skip_all)]
fn from_tracing() {}

#[perfmark::traced("db.query")]
fn bare_name() {}

#[perfmark::traced(tag = id)]
fn unquoted(_id: u64) {}

#[perfmark::traced(ret, ret)]
fn repeated() {}

fn main() {
    misspelt(1);
    from_tracing();
    bare_name();
    unquoted(1);
    repeated();
}
