//! The fields shared by every kind that has workers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ResourceRequirements, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Size};

/// The fields shared by every kind that has workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Common {
    /// Stops all work and leaves the pods and the data as they are.
    #[serde(default)]
    pub suspend: bool,
    /// How long a dead worker's work waits for another.
    #[serde(default = "default_lease")]
    #[schemars(transform = Duration::at_least("2s"))]
    pub lease_duration: Duration,
    /// The worker pods.
    pub workers: Option<Workers>,
}

impl Default for Common {
    fn default() -> Self {
        Self { suspend: false, lease_duration: default_lease(), workers: None }
    }
}

fn default_lease() -> Duration {
    Duration::seconds(15)
}

/// The worker pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workers {
    /// How many pods. If unset, Weir starts one and leaves the count to you or an autoscaler.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// The container's requests and limits.
    pub resources: Option<ResourceRequirements>,
    /// Disk for temporary files.
    pub scratch: Option<ScratchSpace>,
    /// Labels that a node must have.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the pods tolerate.
    #[schemars(length(max = 64))]
    pub tolerations: Option<Vec<Toleration>>,
    /// The pods' priority class.
    #[schemars(length(max = 253))]
    pub priority_class_name: Option<String>,
}

/// Disk for temporary files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScratchSpace {
    /// The most that a worker writes there.
    #[serde(default = "default_scratch")]
    #[schemars(transform = Size::at_least(Size::mebibytes(1)))]
    pub size: Size,
    /// Takes an ephemeral volume of this class, in place of the node's own disk.
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

fn default_scratch() -> Size {
    Size::mebibytes(16 << 10)
}

impl Common {
    /// The most that a worker may write to its scratch folder.
    pub fn scratch_size(&self) -> Size {
        let scratch = self.workers.as_ref().and_then(|workers| workers.scratch.as_ref());
        scratch.map_or_else(default_scratch, |scratch| scratch.size)
    }
}
