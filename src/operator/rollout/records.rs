//! Writes to the FlagRollout itself: its version floor, its status and its Events.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::json;

use super::{Version, status};
use crate::{
    api::{Problem, annotation::VERSION_FLOOR, flag_rollout::FlagRolloutStatus},
    engine::Resource,
    operator::{metrics::Conditions, setback::Setback, status_writer::StatusWriter},
};

/// How long one reconcile may take.
pub const DEADLINE: Duration = Duration::from_secs(45);

pub struct Records {
    pub status_writer: StatusWriter,
    pub rollouts: Api<DynamicObject>,
    pub conditions: Arc<Conditions>,
}

pub fn status_of(object: &DynamicObject) -> FlagRolloutStatus {
    FlagRolloutStatus::deserialize(&object.data["status"]).unwrap_or_default()
}

impl Records {
    pub async fn record_floor(
        &self,
        object: DynamicObject,
        floor: Option<&Version>,
    ) -> Result<DynamicObject, Setback> {
        let recorded =
            object.annotations().get(VERSION_FLOOR).and_then(|text| Version::parse(text));
        let Some(floor) = floor.filter(|floor| Some(*floor) > recorded.as_ref()) else {
            return Ok(object);
        };
        let metadata = json!({"resourceVersion": object.resource_version(), "annotations": {VERSION_FLOOR: floor.to_string()}});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let patched =
            self.rollouts.patch(&object.name_any(), &PatchParams::default(), &patch).await;
        patched.map_err(|error| Setback::of_request("record the version floor", error))
    }

    pub async fn write(
        &self,
        object: &DynamicObject,
        status: &FlagRolloutStatus,
    ) -> Result<(), Setback> {
        self.conditions.show(&status.common);
        self.status_writer.write(object, json!(status)).await
    }

    pub async fn report(&self, object: &DynamicObject, problem: Problem) {
        let status =
            status::of_problem(Resource::of(object).generation, &status_of(object), problem);
        // The writer logs a failure, and the caller comes back in any case.
        let _ = self.write(object, &status).await;
    }
}
