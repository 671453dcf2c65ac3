//! What a CohortSync's status adds to the common one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Status;

/// The state of the resource and of each cohort.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CohortSyncStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub detail: CohortSyncDetail,
}

/// The part of the status that the active worker supplies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CohortSyncDetail {
    /// The members of all cohorts together. Absent while any cohort's size is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<i64>,
    /// How many cohorts are in each state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, i64>")]
    pub cohort_counts: BTreeMap<CohortState, i64>,
    /// Each cohort of `spec.cohorts`, and up to 50 others. The unhealthy ones come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cohorts: Vec<CohortStatus>,
}

/// The state of one cohort.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CohortStatus {
    /// The cohort's id.
    pub id: String,
    /// How its last refresh ended.
    pub state: CohortState,
    /// Why it is not Synced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The size of the last version published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<i64>,
    /// The digest of the last version published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The digest to approve, while a version is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_digest: Option<String>,
}

/// How a cohort's last refresh ended, the worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum CohortState {
    Failed,
    Held,
    Repairing,
    Loading,
    Pruning,
    Orphaned,
    Synced,
}
