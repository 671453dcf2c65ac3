//! The object through which worker pods report to the operator.
//!
//! It is a kind of its own, not a ConfigMap, so that the operator needs no access to ConfigMaps.
#![allow(missing_docs, reason = "the derived resource type has undocumented fields")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the pods of one resource last reported.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "WorkerReport",
    namespaced,
    doc = "Internal to Weir: worker pods report here, and the operator turns that into status."
)]
pub struct WorkerReportSpec {
    /// Each pod's report as JSON, by the pod's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reports: BTreeMap<String, String>,
}
