//! A name may be an alias of a box, so these get an expansion of their own.
#![deny(warnings)]

type Number = i32;

struct Point {
    x: Number,
}

#[perfmark::traced]
fn unwritten() -> Number {
    todo!()
}

#[perfmark::traced]
fn ends_with_return(x: Number) -> Number {
    return x;
}

#[perfmark::traced]
fn loops(mut x: Number) -> Number {
    loop {
        x += 1;
        if x > 3 {
            return x;
        }
    }
}

type Printable = Box<dyn std::fmt::Display>;

#[perfmark::traced]
fn coerces(x: Number) -> Printable {
    if x == 0 {
        return Box::new("none");
    }
    match x {
        1 => Box::new('1'),
        _ => Box::new(x),
    }
}

macro_rules! with_fragments {
    ($condition:expr, $value:expr) => {
        #[perfmark::traced]
        fn grouped() -> Number {
            if $condition {
                return 0;
            }
            $value * 2
        }
    };
}
with_fragments!(Point { x: -1 }.x.is_positive(), 1 + 1);

macro_rules! iterator {
    ($item:ty) => { impl Iterator<Item = $item> };
}

#[perfmark::traced]
fn by_type_macro() -> iterator!(u8) {
    0..3
}

fn main() {
    let _: fn() -> Number = unwritten;
    assert_eq!([ends_with_return(1), loops(0), grouped()], [1, 4, 4]);
    assert_eq!((coerces(1).to_string(), by_type_macro().count()), ("1".to_owned(), 3));
}
