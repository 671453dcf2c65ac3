//! The three hosts of an engine: a pod, the operator's own process, and `weir run`.

mod engine;
mod health;
mod in_process;
mod local;
mod pod;
mod scratch;

pub use health::Health;
pub use in_process::{InProcessWorker, WorkerView};
use kube::{ResourceExt, api::DynamicObject};
pub use local::LocalHost;
pub use pod::{PodHost, PodShape, child_name};

use crate::worker::{Resource, ResourceId};

/// The namespace and name of `object`.
pub fn id_of(object: &DynamicObject) -> ResourceId {
    ResourceId { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

/// The parts of `object` that a worker acts on.
pub fn resource_of(object: &DynamicObject) -> Resource {
    let ours = object.annotations().iter().filter(|(name, _)| name.starts_with("weir.dev/"));
    Resource {
        id: id_of(object),
        generation: object.metadata.generation.unwrap_or(1),
        annotations: ours.map(|(name, value)| (name.clone(), value.clone())).collect(),
        answered: object.data["status"]["lastAnswer"]["id"].as_str().map(str::to_owned),
        spec: object.data["spec"].clone(),
    }
}
