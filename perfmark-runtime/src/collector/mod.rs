//! Sending spans to an OpenTelemetry collector, by OTLP over HTTP.
//!
//! The messages are those of `opentelemetry-proto`. Its exporter is not used, since that only logs how many spans a
//! collector refused, and since its features would change the defaults of a program that uses it too.

mod client;
mod endpoint;
mod settings;

pub use client::{Collector, Delivery, Package};
pub use endpoint::{Endpoint, endpoint_of_environment};
