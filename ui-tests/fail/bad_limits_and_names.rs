#[perfmark::traced(slow = "5")]
fn without_unit() {}

#[perfmark::traced(slow = 5)]
fn a_number() {}

fn main() {
    let name = "chosen at run time";
    let _task = perfmark::task!(name);
    let _task = perfmark::task!("task", slow = "5ms");
    perfmark::event!("event", name.len());
    perfmark::linked!("job", without_unit);
    a_number();
}
