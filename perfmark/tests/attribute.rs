//! `#[traced]` on synchronous code.
#![deny(warnings)]
#![allow(unsafe_code, clippy::boxed_local, clippy::needless_lifetimes, clippy::nonminimal_bool)]

mod common;

use common::*;
use perfmark::{Outcome, ToTag, Value, traced};
use std::cell::RefCell;
use std::fmt::{self, Debug, Display};
use std::panic::{Location, catch_unwind};
use std::time::Duration;

#[test]
fn names_have_the_type_even_on_a_lone_method() {
    struct Pool<T>(T);
    trait Job {
        #[traced]
        fn provided(&self) {}
        fn required(&self);
    }
    impl<T> Pool<T> {
        #[traced]
        fn get(&self) {}
        #[traced(name = "db.query")]
        fn r#fn() {}
    }
    impl Job for Pool<u8> {
        #[traced]
        fn required(&self) {}
    }
    #[traced]
    fn r#match() {}

    Pool(1).get();
    Pool::<u8>::r#fn();
    Pool(1).provided();
    Pool(1).required();
    r#match();
    assert_tree("Pool::get\ndb.query\nJob::provided\nPool::required\nmatch");
}

#[test]
fn a_site_knows_its_place() {
    #[traced]
    fn placed() {}
    let line = line!() - 1;
    placed();
    let trace = mine();
    let site = only(&trace, "placed").site();
    assert_eq!((site.module(), site.file(), site.line()), (module_path!(), file!(), line));
}

#[test]
fn tags_name_parameters_fields_and_expressions() {
    struct Request {
        id: u64,
        pair: (u8, String),
    }
    impl Request {
        #[traced(tag = "self.id", tag = "other.pair.1", tag = "type", tag = "b")]
        fn merge(&self, other: &Self, r#type: char, (_, b): (u8, i8)) {}
    }
    #[traced(tags(rows = batch.len(), path = %path.display(), state = ?state, batch.size = 1, "a b" = true, path_again = ?path))]
    fn expressions(batch: Vec<u8>, path: &std::path::Path, state: Option<&str>) -> Vec<u8> {
        batch
    }

    let request = || Request { id: 7, pair: (0, "x".into()) };
    request().merge(&request(), 'c', (1, -2));
    assert_eq!(expressions(vec![1, 2], "/a".as_ref(), Some("up")), [1, 2]);
    assert_tree(
        r#"
        Request::merge self.id=7 other.pair.1="x" type='c' b=-2
        expressions rows=2 path="/a" state="Some(\"up\")" batch.size=1 a b=true path_again="\"/a\""
        "#,
    );
}

#[test]
fn plain_values_come_back_exactly() {
    #[derive(Debug)]
    struct UserId(u32);
    impl ToTag for UserId {
        fn to_tag(&self) -> Value<'_> {
            self.0.to_tag()
        }
    }
    #[traced(tag = "value")]
    fn record<T: ToTag>(value: T) {}
    macro_rules! round_trip {
        ($($value:expr),*) => {$(
            record($value);
            assert_eq!(mine().tasks().last().unwrap().tag("value").unwrap(), $value);
        )*};
    }
    round_trip!(u64::MAX, i64::MIN, u128::MAX, i128::MIN, -1_i8, 0.1_f32, f64::MAX, true, '🦀', "", &&7);
    round_trip!(Duration::new(u64::MAX, 999_999_999), Some(3), None::<u8>, String::from("é"), UserId(9));
    record(0.1_f32);
    assert!(mine().to_string().ends_with("value=0.1\n"));
    for len in 0..=256 {
        let text: String = ('!'..='~').cycle().take(len).collect();
        round_trip!(text.as_str());
    }
}

#[test]
fn long_text_is_cut_on_a_character_and_shown_as_cut() {
    #[traced(tag = "text", tags(shown = %text))]
    fn record(text: &str) {}
    record(&format!("a{}", "é".repeat(999)));
    let (trace, expected) = (mine(), format!("a{}…", "é".repeat(127)));
    assert_eq!(only(&trace, "record").tag("text").unwrap(), expected);
    assert_eq!(only(&trace, "record").tag("shown").unwrap(), expected);
}

#[test]
fn ret_and_err_see_every_exit() {
    macro_rules! bail {
        () => {
            return Err("x".parse::<u8>().unwrap_err())
        };
    }
    #[traced(ret, err)]
    fn parse(text: &str) -> Result<u8, std::num::ParseIntError> {
        match text {
            "early" => return Ok(0),
            "macro" => bail!(),
            _ => Ok(text.parse::<u8>()? + 1),
        }
    }
    #[traced(ret)]
    fn debug_only() -> Vec<u8> {
        vec![1]
    }
    #[traced(err)]
    fn error_without_display() -> Result<impl Fn() -> u8, [u8; 1]> {
        Err([2])?;
        Ok(|| 1)
    }
    for text in ["early", "macro", "", "4"] {
        _ = parse(text);
    }
    debug_only();
    assert!(error_without_display().is_err());
    assert_tree(
        r#"
        parse ret=0
        parse err="invalid digit found in string"
        parse err="cannot parse integer from empty string"
        parse ret=5
        debug_only ret="[1]"
        error_without_display err="[2]"
        "#,
    );
}

#[test]
fn ret_keeps_borrows_coercions_and_opaque_types() {
    struct Slots(Vec<u8>);
    impl Slots {
        #[traced(ret)]
        fn first(&mut self) -> Option<&mut u8> {
            let first = self.0.first_mut()?;
            Some(first)
        }
    }
    #[traced(ret)]
    fn pick(number: bool) -> Box<dyn Debug> {
        if number {
            return Box::new(1_u8);
        }
        Box::new("x")
    }
    #[traced(ret)]
    fn evens() -> Option<impl Iterator<Item = u8> + Debug> {
        Some(0..2)
    }
    let mut slots = Slots(vec![1]);
    *slots.first().unwrap() += 1;
    assert_eq!(format!("{:?} {:?} {:?}", slots.0, pick(true), evens().unwrap().count()), "[2] 1 2");
    assert_tree("Slots::first ret=1\npick ret=\"1\"\nevens ret=\"Some(0..2)\"");
}

#[test]
fn track_caller_sees_the_caller_with_and_without_ret() {
    #[traced]
    #[track_caller]
    fn plain() -> u32 {
        Location::caller().line()
    }
    #[track_caller]
    #[traced(ret, err)]
    fn checked(text: &str) -> Result<bool, Box<dyn std::error::Error>> {
        let line = Location::caller().line();
        for part in text.split(',') {
            if part.parse::<u32>()? == line {
                return Ok(true);
            }
        }
        Ok(false)
    }
    assert_eq!(plain(), line!());
    assert!(checked(&format!("0,{}", line!())).unwrap());
    assert!(checked("x").is_err());
    assert_tree("plain\nchecked ret=true\nchecked err=\"invalid digit found in string\"");
}

#[test]
fn a_panic_closes_and_marks_the_tasks_that_it_unwinds() {
    struct CleansUp;
    impl Drop for CleansUp {
        #[traced]
        fn drop(&mut self) {}
    }
    #[traced]
    fn die() -> ! {
        let _cleanup = CleansUp;
        std::panic::resume_unwind(Box::new(()))
    }
    #[traced(ret)]
    fn caller() -> u8 {
        assert_eq!(1, 1);
        die()
    }
    assert!(catch_unwind(caller).is_err());
    leaf();
    assert_tree("caller [panicked]\n  die [panicked]\n    CleansUp::drop\nleaf");
    assert_eq!(only(&mine(), "die").outcome(), Outcome::Panicked);
}

thread_local!(static DROPS: RefCell<String> = const { RefCell::new(String::new()) });

#[derive(Debug)]
struct Noisy(char);

impl Noisy {
    fn letter(&self) -> char {
        self.0
    }
}

impl Drop for Noisy {
    fn drop(&mut self) {
        DROPS.with_borrow_mut(|drops| drops.push(self.0));
    }
}

#[test]
fn drop_order_equals_an_untraced_twins() {
    struct Both(Noisy, Noisy);
    macro_rules! twins {
        ($($name:ident $(#[$attribute:meta])?,)*) => {$(
            impl Both {
                $(#[$attribute])?
                fn $name(self, _: Noisy, (kept, _): (Noisy, Noisy), _unused: Noisy, maybe: Noisy, early: bool) -> char {
                    let _local = Noisy('l');
                    if early {
                        drop((maybe, self.1));
                        return kept.letter();
                    }
                    Noisy(self.0.letter().to_ascii_uppercase()).letter()
                }
            }
        )*};
    }
    twins!(bare, traced #[traced], with_ret #[traced(ret)],);
    for early in [false, true] {
        let orders = [Both::bare, Both::traced, Both::with_ret].map(|twin| {
            let [a, b, c, d, e, f, g] = ['a', 'b', 'c', 'd', 'e', 'f', 'g'].map(Noisy);
            twin(Both(a, b), c, (d, e), f, g, early);
            DROPS.take()
        });
        assert_eq!(orders[0].len(), 9 - usize::from(early));
        assert_eq!([&orders[1], &orders[2]], [&orders[0]; 2]);
    }
}

#[test]
fn odd_signatures_work() {
    struct Node;
    #[traced]
    impl Node {
        fn by_value(mut self) {
            self = Node;
            _ = self;
        }
        fn boxed(self: Box<Self>) {}
        fn pinned(self: std::pin::Pin<&mut Self>) {}
        fn sized<const N: usize, F: Fn(u8) -> Option<u8>>(_: F) -> Array<{ 1 + 1 }>
        where
            [u8; N]: Sized,
        {
            Array
        }
    }
    struct Array<const N: usize>;
    #[traced(tag = "number")]
    unsafe extern "C" fn foreign(number: i32) -> i32 {
        //! Inner docs and attributes stay first.
        #![allow(unused_variables)]
        let spare = 3;
        number
    }
    #[traced(tag = "there", tag = "gone")]
    fn conditional(#[cfg(test)] there: u8, #[cfg(not(test))] gone: u8) {}
    #[traced(tag = "text")]
    fn longest<'a>(text: &'a str, _: impl Display) -> &'a str {
        const START: usize = 1;
        &text[START..]
    }

    Node.by_value();
    Box::new(Node).boxed();
    std::pin::pin!(Node).pinned();
    Node::sized::<1, _>(Some);
    // SAFETY: it has no requirements.
    let number = unsafe { foreign(4) };
    conditional(1);
    assert_eq!((number, longest("abc", 1)), (4, "bc"));
    assert_tree(
        r#"
        Node::by_value
        Node::boxed
        Node::pinned
        Node::sized
        foreign number=4
        conditional there=1 gone=None
        longest text="abc"
        "#,
    );
}

#[test]
fn functions_from_macro_rules_work() {
    macro_rules! make {
        ($visibility:vis $name:ident($parameter:ident: $ty:ty) $body:block) => {
            #[traced(tag = "id", ret)]
            $visibility fn $name($parameter: $ty) -> $ty $body
        };
    }
    macro_rules! pass {
        ($($item:item)*) => {
            #[traced]
            mod passed { $($item)* }
        };
    }
    macro_rules! wrap {
        ($item:item) => {
            #[traced]
            $item
        };
    }
    make!(pub made(id: u8) { id + 1 });
    pass!(
        pub const ONE: u8 = 1;
        #[inline]
        pub fn first() {}
        pub fn second() -> u8 {
            ONE
        }
    );
    wrap!(
        #[inline]
        fn wrapped() {}
    );
    assert_eq!(made(1) + passed::second(), 3);
    passed::first();
    wrapped();
    assert_tree("made id=1 ret=2\nsecond\nfirst\nwrapped");
}

#[traced]
mod store {
    //! Inner docs stay first.
    use perfmark::traced as renamed;

    pub struct Table {}
    pub static EMPTY: Table = Table {};

    pub fn free() {}

    pub const fn constant() {}

    #[perfmark::traced(skip)]
    pub fn skipped() {}

    #[cfg_attr(test, renamed(name = "own"))]
    pub fn own_attribute() {}

    #[cfg(not(test))]
    pub fn absent() {}

    pub trait Scan {
        fn required(&self);
        fn provided(&self) {}
    }

    #[perfmark::traced]
    impl Scan for Table {
        fn required(&self) {}
    }

    #[renamed(skip)]
    impl Table {
        pub fn quiet(&self) {}
    }

    pub mod inner {
        pub fn nested() {}
    }
}

#[test]
fn containers_trace_each_function_once_and_its_own_attribute_wins() {
    use store::*;
    for function in [free, constant, skipped, own_attribute, inner::nested] {
        function();
    }
    EMPTY.required();
    EMPTY.provided();
    EMPTY.quiet();
    assert_tree("free\nown\nnested\nTable::required\nScan::provided");
}

#[test]
fn a_tag_whose_display_is_traced_comes_before_its_task() {
    struct Key;
    impl Display for Key {
        #[traced]
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("k")
        }
    }
    #[traced(tags(%key))]
    fn get(key: Key) {}
    get(Key);
    assert_tree("Key::fmt\nget key=\"k\"");
}

mod hygiene {
    #![no_implicit_prelude]
    #![allow(dead_code, non_camel_case_types)]

    mod perfmark {}
    mod core {}
    struct Some;
    struct u64;

    #[::perfmark::traced(tag = "__perfmark_guard", ret, slow = "1s")]
    pub fn shadowing(__perfmark_guard: u8) -> u8 {
        ::perfmark::event!("inside", value = __perfmark_guard);
        __perfmark_guard
    }
}

#[test]
fn the_users_names_never_collide_with_the_expansion() {
    use perfmark as renamed;
    #[renamed::traced(crate = renamed)]
    fn through_another_path() {}
    assert_eq!(hygiene::shadowing(3), 3);
    through_another_path();
    assert_tree("shadowing __perfmark_guard=3 ret=3\n  * inside value=3\nthrough_another_path");
}

#[test]
fn fragments_from_macro_rules_keep_their_grouping() {
    macro_rules! check {
        ($sum:expr, $negative:expr, $either:expr, $object:ty) => {{
            #[traced(tags(twice = $sum * 2))]
            fn plain(_: &$object) -> [i32; 3] {
                let magnitude = $negative.abs();
                let product = $sum * 2;
                let flipped = !$either;
                [product, magnitude, flipped.into()]
            }
            #[traced(ret)]
            fn with_ret(_: &$object, _: [u8; $sum * 2]) -> i32 {
                #![allow(clippy::needless_return)]
                return $sum * 2;
            }
            #[traced(ret)]
            #[track_caller]
            fn tracked() -> Option<i32> {
                Some(Some($sum * 2)? + $negative.abs())
            }
            #[traced]
            async fn later() -> i32 {
                $sum * 2
            }
            #[traced]
            fn opaque() -> impl Future<Output = i32> {
                let product = $sum * 2;
                async move { product }
            }
            #[traced]
            mod inside {
                pub const PRODUCT: i32 = $sum * 2;
            }
            let futures = async { [later().await, opaque().await, perfmark::task_async!("future"; async { $sum * 2 }).await] };
            assert_eq!(plain(&()), [6, 3, 0]);
            assert_eq!([with_ret(&(), [0; 6]), tracked().unwrap() - 3, inside::PRODUCT], [6; 3]);
            assert_eq!(futures_lite::future::block_on(futures), [6; 3]);
            assert_eq!([perfmark::linked!("bare", || $sum * 2)(), perfmark::linked!("block", || { $sum * 2 })()], [6; 2]);
            perfmark::event!("event", twice = $sum * 2);
        }};
    }
    check!(1 + 2, -3_i32, false || true, dyn Debug + Sync);
    let trace = mine();
    assert_eq!(only(&trace, "plain").tag("twice").unwrap(), 6);
    assert_eq!(trace.events().next().unwrap().tag("twice").unwrap(), 6);
}
