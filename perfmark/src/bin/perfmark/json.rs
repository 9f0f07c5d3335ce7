//! What all JSON output shares.

use perfmark::{Task, Value};
use serde_json::{Map, Value as Json};
use std::time::Duration;

pub fn text(document: &Json) -> String {
    // JSON lets DEL and the C1 controls stand raw in strings, and terminals obey some of them.
    let escape = |letter: char| match letter {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("{document:#}\n").chars().map(escape).collect()
}

pub fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

pub fn tags(task: Task<'_>) -> Map<String, Json> {
    task.tags().map(|(key, value)| (key.to_owned(), tag(value))).collect()
}

/// Numbers that a JavaScript reader would round become strings.
fn tag(value: Value<'_>) -> Json {
    match (value, value.as_i64()) {
        (_, Some(number)) if number.unsigned_abs() <= 1 << 53 => number.into(),
        (Value::F64(number), _) if number.is_finite() => number.into(),
        (Value::Bool(flag), _) => flag.into(),
        (Value::None, _) => Json::Null,
        _ => value.to_string().into(),
    }
}
