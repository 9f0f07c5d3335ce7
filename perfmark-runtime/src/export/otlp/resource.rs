//! What says whose spans they are.

use super::attributes::{Attributes, Limits};
use super::variables;
use crate::chunk::Recording;
use crate::trace::model::Model;
use crate::vocabulary::{Salt, TaskKey, Value};
use opentelemetry_proto::tonic::resource::v1::Resource;

/// By recording.
pub fn of_processes(model: &Model) -> Vec<Resource> {
    let mut given = variables::pairs("OTEL_RESOURCE_ATTRIBUTES");
    let among_pairs = given.extract_if(.., |(key, _)| key == "service.name").last().map(|(_, name)| name);
    // The variables are this process's, and one name cannot be right for several programs.
    let is_one_program = model.recordings.windows(2).all(|pair| pair[0].name() == pair[1].name());
    let name = variables::text("OTEL_SERVICE_NAME").or(among_pairs).filter(|_| is_one_program);
    model.recordings.iter().map(|recording| of_process(recording, name.as_deref(), &given)).collect()
}

fn of_process(recording: &Recording, name: Option<&str>, given: &[(String, String)]) -> Resource {
    let (pid, began) = recording.identity();
    let mut attributes = Attributes::new(Limits::NONE);
    attributes.text("service.name", name.unwrap_or(recording.name()));
    attributes
        .text("service.instance.id", &format!("{:016x}", Salt::of(pid, began).task_id(TaskKey::default())));
    attributes.set("process.pid", Value::U64(pid.into()));
    attributes.text("process.executable.name", &recording.program);
    attributes.text("telemetry.sdk.name", "perfmark");
    attributes.text("telemetry.sdk.language", "rust");
    attributes.text("telemetry.sdk.version", env!("CARGO_PKG_VERSION"));
    given.iter().for_each(|(key, value)| attributes.text(key, value));
    Resource { attributes: attributes.kept, ..Resource::default() }
}
