//! Fields as tags. They are encoded before any lock is taken or the ring is touched, since `Debug` is the user's code.

use super::sites::{FIELD_LIMIT, LogPlace};
use crate::codec::{self, Sink, SiteWord};
use crate::front::{Formatted, display};
use crate::record::backend::Callsite;
use crate::vocabulary::{Slot, ToTag, Value};
use std::cell::RefCell;
use std::error::Error;
use std::fmt;
use tracing_core::Event;
use tracing_core::field::{Field, Visit};

/// A thread keeps the memory of so many lists of fields.
const MOST_SPARES: usize = 32;

thread_local! {
    static SPARES: RefCell<Vec<Vec<Slot>>> = const { RefCell::new(Vec::new()) };
    static TEXTS: RefCell<[String; 2]> = const { RefCell::new([String::new(), String::new()]) };
}

pub struct Fields {
    site: SiteWord,
    /// Fields after so many are left out.
    keys: usize,
    slots: Vec<Slot>,
}

pub fn encode(site: &Callsite, visit: impl FnOnce(&mut Fields)) -> Vec<Slot> {
    let slots =
        SPARES.try_with(|spares| spares.try_borrow_mut().ok()?.pop()).ok().flatten().unwrap_or_default();
    let mut fields = Fields { site: site.word_even_if_off(), keys: site.keys.len().min(FIELD_LIMIT), slots };
    visit(&mut fields);
    fields.slots
}

pub fn recycle(mut slots: Vec<Slot>) {
    slots.clear();
    _ = SPARES.try_with(|spares| {
        let has_use = |spares: &Vec<Vec<Slot>>| spares.len() < MOST_SPARES && slots.capacity() > 0;
        spares.try_borrow_mut().ok().filter(|spares| has_use(spares)).map(|mut spares| spares.push(slots))
    });
}

/// A field that has a value already keeps its place.
pub fn merge(fields: &mut Vec<Slot>, new: &[Slot]) {
    for field in new.chunk_by(|_, next| next.field_index().is_none()) {
        let start =
            fields.iter().position(|old| old.field_index() == field[0].field_index()).unwrap_or(fields.len());
        let next = (start + 1..fields.len()).find(|&index| fields[index].field_index().is_some());
        fields.splice(start..next.unwrap_or(fields.len()), field.iter().copied());
    }
}

impl Fields {
    fn add(&mut self, field: &Field, value: Value<'_>) {
        if field.index() < self.keys {
            self.slots.attached_tag(self.site, field.index() as u8, &value);
        }
    }
}

macro_rules! plain_fields {
    ($($method:ident: $ty:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $ty) {
            self.add(field, value.to_tag());
        }
    )*};
}

impl Visit for Fields {
    plain_fields!(record_i64: i64, record_u64: u64, record_i128: i128, record_u128: u128);
    plain_fields!(record_f64: f64, record_bool: bool, record_str: &str);

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, Formatted::new(format_args!("{value:?}")).to_tag());
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.add(field, display(error).to_tag());
        let sources = display(&Sources(error));
        if field.index() < self.keys && sources.to_tag() != "" {
            let key = display(&format_args!("{}.sources", field.name()));
            codec::attached_keyed_tag(
                &mut self.slots,
                key.to_tag().as_str().unwrap_or_default(),
                &sources.to_tag(),
            );
        }
    }
}

struct Sources<'a>(&'a (dyn Error + 'static));

/// A chain without end stops where the text is full.
impl fmt::Display for Sources<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chain = std::iter::successors(self.0.source(), |&error| error.source());
        chain.next().map_or(Ok(()), |first| write!(f, "{first}"))?;
        chain.try_for_each(|source| write!(f, ": {source}"))
    }
}

/// The site of a record from `tracing-log`.
pub fn site_of_record(event: &Event<'_>) -> Option<&'static Callsite> {
    struct Reader<'a> {
        target: &'a mut String,
        file: &'a mut String,
        line: u32,
    }

    impl Visit for Reader<'_> {
        fn record_str(&mut self, field: &Field, text: &str) {
            match field.name() {
                "log.target" => self.target.push_str(text),
                "log.file" => self.file.push_str(text),
                _ => {}
            }
        }

        fn record_u64(&mut self, _: &Field, line: u64) {
            self.line = line as u32;
        }

        fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
    }

    let find = |texts: &RefCell<[String; 2]>| {
        let mut texts = texts.try_borrow_mut().ok()?;
        texts.iter_mut().for_each(String::clear);
        let [target, file] = &mut *texts;
        let mut reader = Reader { target, file, line: 0 };
        event.record(&mut reader);
        let level = event.metadata().level().as_str();
        LogPlace { level, target: reader.target, file: reader.file, line: reader.line }.site()
    };
    TEXTS.try_with(find).ok()?
}
