#[perfmark::traced]
const fn twice(x: u8) -> u8 {
    x * 2
}

trait Job {
    #[perfmark::traced]
    fn run(&self);
}

#[perfmark::traced]
struct Data;

#[perfmark::traced(tag = "id")]
impl Job for Data {
    fn run(&self) {}
}

fn main() {
    const FOUR: u8 = twice(2);
    Data.run();
    assert_eq!(FOUR, 4);
}
