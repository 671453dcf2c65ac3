//! Writes to the FlagRollout itself: its version floor, its status and its Events.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client, CustomResourceExt, Resource, ResourceExt,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::{Version, status};
use crate::{
    api::{
        Problem,
        annotation::VERSION_FLOOR,
        flag_rollout::{FlagRollout, FlagRolloutStatus},
    },
    controller::{events, fleet::Setback, metrics::Conditions},
    host::resource_of,
};

/// How long one reconcile, or one report of its failure, may take.
pub const DEADLINE: Duration = Duration::from_secs(45);

pub struct Scribe {
    pub client: Client,
    pub rollouts: Api<DynamicObject>,
    pub conditions: Arc<Conditions>,
}

pub fn status_of(object: &DynamicObject) -> FlagRolloutStatus {
    FlagRolloutStatus::deserialize(&object.data["status"]).unwrap_or_default()
}

impl Scribe {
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

    /// It keeps its resourceVersion, so a status for an outdated resource is refused.
    pub async fn write(
        &self,
        object: &DynamicObject,
        status: &FlagRolloutStatus,
    ) -> Result<(), Setback> {
        self.conditions.show(&status.common);
        let mut updated = object.clone();
        updated.data["status"] = json!(status);
        if updated.data["status"] == object.data["status"] {
            return Ok(());
        }
        let written = self
            .rollouts
            .replace_status(&object.name_any(), &PostParams::default(), &updated)
            .await;
        written.map_err(|error| Setback::of_request("write the status", error))?;
        let regarding = object.object_ref(&FlagRollout::api_resource());
        for event in events::between(&status_of(object).common, &status.common) {
            // Status already holds what it says.
            let _ = event.publish(&self.client, &regarding).await;
        }
        Ok(())
    }

    pub async fn report(&self, object: &DynamicObject, problem: Problem) {
        let status =
            status::of_problem(resource_of(object).generation, &status_of(object), problem);
        if let Ok(Err(Setback::Failed(problem))) =
            timeout(DEADLINE, self.write(object, &status)).await
        {
            tracing::warn!(resource = %resource_of(object).id, "{problem}");
        }
    }
}
