//! Tags as attributes, within the limits that OpenTelemetry's variables set.

use super::variables::number;
use crate::vocabulary::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};

/// What the standard has for each kind of count.
pub const USUAL_COUNT: usize = 128;

#[derive(Clone, Copy)]
pub struct Limits {
    count: usize,
    /// In characters.
    length: usize,
}

impl Limits {
    pub const NONE: Self = Self { count: usize::MAX, length: usize::MAX };

    /// For those of a `SPAN` or an `EVENT`.
    pub fn of(holder: &str) -> Self {
        let limit = |what: &str| {
            number(&format!("OTEL_{holder}_ATTRIBUTE_{what}_LIMIT"))
                .or_else(|| number(&format!("OTEL_ATTRIBUTE_{what}_LIMIT")))
        };
        Self {
            count: limit("COUNT").unwrap_or(USUAL_COUNT),
            length: limit("VALUE_LENGTH").unwrap_or(usize::MAX),
        }
    }
}

pub struct Attributes {
    limits: Limits,
    pub kept: Vec<KeyValue>,
    pub dropped: u32,
}

impl Attributes {
    pub fn new(limits: Limits) -> Self {
        Self { limits, kept: Vec::new(), dropped: 0 }
    }

    pub fn text(&mut self, key: &str, text: &str) {
        self.set(key, Value::Text(text));
    }

    /// A key has only its last value.
    pub fn set(&mut self, key: &str, value: Value<'_>) {
        let value = Some(AnyValue { value: Some(self.converted(value)) });
        let has_room = self.kept.len() < self.limits.count;
        match self.kept.iter_mut().find(|known| known.key == key) {
            Some(known) => known.value = value,
            None if has_room => self.kept.push(KeyValue { key: key.into(), value, ..KeyValue::default() }),
            None => self.dropped = self.dropped.saturating_add(1),
        }
    }

    /// What fits no type of OTLP's, or none of JSON's, becomes text.
    fn converted(&self, value: Value<'_>) -> any_value::Value {
        let whole = match value {
            Value::Bool(flag) => return any_value::Value::BoolValue(flag),
            Value::F64(number) if number.is_finite() => return any_value::Value::DoubleValue(number),
            Value::Duration(time) => time.as_nanos().try_into().ok(),
            _ => value.as_i64(),
        };
        let text =
            || any_value::Value::StringValue(value.to_string().chars().take(self.limits.length).collect());
        whole.map_or_else(text, any_value::Value::IntValue)
    }
}
