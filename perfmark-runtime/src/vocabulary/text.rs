//! The limit on text.

/// Bytes of a text that are recorded.
pub const TEXT_LIMIT: usize = 256;

/// The longest start of `text` that fits in `limit` bytes.
#[inline]
pub fn cut(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    (0..=limit).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
