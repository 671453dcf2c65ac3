//! The resource types of `weir.dev/v1alpha1`. The files in `crds/` are generated from them.

pub mod buffer_flush;
pub mod cohort_sync;
mod crd;
mod duration;
mod endpoint;
pub mod flag_rollout;
mod problem;
pub mod queue_handoff;
mod reason;
mod rules;
mod safety;
pub mod sink_budget;
mod size;
mod status;
mod watch;
mod worker_report;
mod workers;

use std::collections::BTreeSet;

pub use crd::{NAME_RULE, finish_crd};
pub use duration::Duration;
pub use endpoint::{
    Endpoint, RedisEndpoint, RedisMode, SecretKeyRef, SecretRef, SentinelOptions, Tls,
};
use kube::{CustomResourceExt, Resource};
pub use problem::Problem;
pub use reason::{Reason, Severity};
pub use safety::Safety;
use serde::de::DeserializeOwned;
pub use size::Size;
pub use status::{Answer, Condition, ConditionType, Notice, Role, Status, Truth, WorkerStatus};
pub use watch::WatchPauses;
pub use worker_report::{WorkerReport, WorkerReportSpec};
pub use workers::{Common, ScratchSpace, Workers};

/// Annotations that users set to ask something of a worker.
pub mod annotation {
    /// What a person has released, separated by commas: digests of held versions, or `resend:BATCH`
    /// and `drop:BATCH` for a batch whose outcome is unknown.
    pub const APPROVE: &str = "weir.dev/approve";
    /// A one-off command for the active worker, which `weir` sets. `status.lastAnswer` answers it.
    pub const COMMAND: &str = "weir.dev/command";
    /// Any new value asks for work now. `status.lastHandledSync` echoes it once that is done.
    pub const SYNC: &str = "weir.dev/sync";
    /// The `NAMESPACE/NAME` of the resource whose stored data this one takes over.
    pub const TAKE_OVER: &str = "weir.dev/take-over";
    /// A FlagRollout's version floor, kept here as well so that it outlives status.
    pub const VERSION_FLOOR: &str = "weir.dev/version-floor";
}

/// The spec of a kind that has workers.
pub trait Spec: DeserializeOwned + Send + Sync + 'static {
    /// The resource that holds this spec.
    type Resource: CustomResourceExt + Resource<DynamicType = ()>;

    /// The CEL rule on the resource's name, and its message.
    const NAME_RULE: (&str, &str) = NAME_RULE;

    /// The fields that all such kinds share.
    fn common(&self) -> &Common;

    /// The name of every Secret that the spec refers to.
    fn secret_names(&self) -> BTreeSet<String>;

    /// Where workers take clients, if they do.
    fn service(&self) -> Option<Service> {
        None
    }
}

/// The Service in front of workers that take clients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    /// It is named `NAME-SUFFIX`.
    pub suffix: &'static str,
    /// The port on which the workers listen.
    pub port: u16,
}
