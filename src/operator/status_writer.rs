//! The one place that writes status, and announces what changed in it.

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, PostParams},
    core::ApiResource,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    events,
    setback::{Setback, in_time},
};
use crate::{api::Status, engine::ResourceId};

/// Writes the status of one kind's resources.
#[derive(Clone)]
pub struct StatusWriter {
    pub client: Client,
    pub kind: ApiResource,
}

impl StatusWriter {
    /// The resources of this kind in the namespace of `object`.
    pub fn api_for(&self, object: &DynamicObject) -> Api<DynamicObject> {
        let namespace = object.namespace().unwrap_or_default();
        Api::namespaced_with(self.client.clone(), &namespace, &self.kind)
    }

    /// Writes `status` unless `object` has it. The request keeps the object's resourceVersion, so a
    /// verdict on an outdated resource is refused.
    pub async fn write(&self, object: &DynamicObject, status: Value) -> Result<(), Setback> {
        if object.data["status"] == status {
            return Ok(());
        }
        let mut updated = object.clone();
        updated.data["status"] = status;
        let written = in_time(async {
            let (api, name) = (self.api_for(object), object.name_any());
            match api.replace_status(&name, &PostParams::default(), &updated).await {
                Ok(_) => Ok(()),
                Err(kube::Error::Api(status)) if status.code == 404 => Err(Setback::Stale),
                Err(error) => Err(Setback::of_request("write the status", error)),
            }
        });
        written.await.inspect_err(|setback| log(object, setback))?;
        self.announce(object, &updated).await;
        Ok(())
    }

    /// Events are best effort: status already holds what they say.
    async fn announce(&self, before: &DynamicObject, after: &DynamicObject) {
        let regarding = before.object_ref(&self.kind);
        for event in events::between(&common_status(before), &common_status(after)) {
            if let Err(setback) = in_time(event.publish(&self.client, &regarding)).await {
                return log(before, &setback);
            }
        }
    }
}

/// The part of an object's status that every kind has.
pub fn common_status(object: &DynamicObject) -> Status {
    Status::deserialize(&object.data["status"]).unwrap_or_default()
}

fn log(object: &DynamicObject, setback: &Setback) {
    if let Some(problem) = setback.problem() {
        tracing::warn!(resource = %ResourceId::of(object), "{problem}");
    }
}
