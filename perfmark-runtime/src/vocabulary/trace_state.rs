//! The `tracestate` header of W3C Trace Context: other vendors' entries, which are only handed on.

#[cfg(not(target_os = "none"))]
pub use with_heap::State;

/// Bare metal may have no heap, and so keeps none.
#[cfg(target_os = "none")]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State;

#[cfg(target_os = "none")]
impl State {
    pub const NONE: Self = Self;

    pub fn parse(_: &str) -> Self {
        Self
    }

    pub fn text(&self) -> Option<&str> {
        None
    }
}

#[cfg(not(target_os = "none"))]
mod with_heap {
    use alloc::{sync::Arc, vec::Vec};

    const MOST_ENTRIES: usize = 32;
    /// The standard asks for at least 512.
    const MOST_BYTES: usize = 1024;
    /// Longer entries are the first to go.
    const LONG_ENTRY: usize = 128;

    /// Valid, not empty, and without the spaces that may stand around its commas.
    #[derive(Clone, PartialEq, Eq, Hash)]
    pub struct State(Option<Arc<str>>);

    impl State {
        pub const NONE: Self = Self(None);

        pub fn parse(text: &str) -> Self {
            let entries = text.split(',').map(|entry| entry.trim_matches([' ', '\t']));
            let mut entries: Vec<&str> =
                entries.filter(|entry| !entry.is_empty()).take(MOST_ENTRIES + 1).collect();
            if entries.len() > MOST_ENTRIES || !are_valid(&entries) {
                return Self::NONE;
            }
            while entries.iter().map(|entry| entry.len() + 1).sum::<usize>() > MOST_BYTES + 1 {
                entries.remove(
                    entries.iter().rposition(|entry| entry.len() > LONG_ENTRY).unwrap_or(entries.len() - 1),
                );
            }
            Self((!entries.is_empty()).then(|| entries.join(",").into()))
        }

        pub fn text(&self) -> Option<&str> {
            self.0.as_deref()
        }
    }

    fn are_valid(entries: &[&str]) -> bool {
        entries.iter().enumerate().all(|(index, entry)| {
            let Some((key, value)) = entry.split_once('=') else { return false };
            let is_repeated =
                entries[..index].iter().any(|earlier| earlier.starts_with(&entry[..=key.len()]));
            is_key(key) && is_value(value) && !is_repeated
        })
    }

    fn is_key(key: &str) -> bool {
        let is_word = |word: &str, longest: usize| {
            word.len() <= longest
                && word
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/'))
        };
        let is_name =
            |name: &str, longest: usize| is_word(name, longest) && name.starts_with(char::is_lowercase);
        match key.split_once('@') {
            Some((tenant, system)) => {
                is_word(tenant, 241) && tenant.starts_with(char::is_alphanumeric) && is_name(system, 14)
            }
            None => is_name(key, 256),
        }
    }

    fn is_value(value: &str) -> bool {
        (1..=256).contains(&value.len())
            && value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=')
    }
}
