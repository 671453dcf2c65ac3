//! A child as Weir wants it, and which parts of the live one belong to others.

use kube::{ResourceExt, api::DynamicObject, core::ApiResource};
use serde_json::{Value, json};

use super::build::Owner;

/// The digest of the content last written. It shows a field that is no longer wanted.
const DIGEST_ANNOTATION: &str = "weir.dev/content";

/// The name under which the API server records the fields that Weir wrote.
pub(super) const MANAGER: &str = "weir";

pub(super) struct Wanted {
    pub object: DynamicObject,
    pub digest: String,
}

impl Wanted {
    pub(super) fn new(resource: &ApiResource, name: &str, owner: &Owner, content: Value) -> Self {
        let digest = blake3::hash(content.to_string().as_bytes()).to_hex()[..16].to_owned();
        let mut object =
            DynamicObject::new(name, resource).within(&owner.id.namespace).data(content);
        object.metadata.labels = Some(owner.labels());
        object.metadata.owner_references = Some(vec![owner.reference()]);
        object.annotations_mut().insert(DIGEST_ANNOTATION.into(), digest.clone());
        Self { object, digest }
    }

    /// Whether `live` has everything that is wanted of it, and nobody else has written to its content.
    pub(super) fn is_met_by(&self, live: &DynamicObject) -> bool {
        let parts = |it: &DynamicObject| json!([it.labels(), it.annotations(), it.data]);
        let others = live.managed_fields().iter().filter(|entry| {
            entry.manager.as_deref() != Some(MANAGER) && entry.subresource.is_none()
        });
        let mut fields =
            others.filter_map(|entry| entry.fields_v1.as_ref()?.0.as_object()).flatten();
        covers(&parts(live), &parts(&self.object)) && fields.all(|(name, _)| name == "f:metadata")
    }

    /// The update that puts `live` right. It keeps others' labels and annotations, such as the one
    /// that `kubectl rollout restart` sets, and a replica count that the spec leaves open.
    pub(super) fn laid_over(&self, live: &DynamicObject) -> DynamicObject {
        let mut update = DynamicObject { metadata: live.metadata.clone(), ..self.object.clone() };
        update.labels_mut().extend(self.object.labels().clone());
        update.annotations_mut().extend(self.object.annotations().clone());
        let template = ["/spec/template/metadata/labels", "/spec/template/metadata/annotations"];
        for path in template {
            if let Some(Value::Object(ours)) = update.data.pointer_mut(path)
                && let Some(Value::Object(theirs)) = live.data.pointer(path)
            {
                for (key, value) in theirs {
                    ours.entry(key).or_insert_with(|| value.clone());
                }
            }
        }
        if let Some(replicas) = live.data.pointer("/spec/replicas")
            && let Some(Value::Object(spec)) = update.data.get_mut("spec")
        {
            spec.entry("replicas").or_insert_with(|| replicas.clone());
        }
        update
    }
}

/// Whether `live` holds all of `wanted`. The API server adds defaults, and drops what is empty.
fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, field)| covers(&live[name], field)),
        Value::Array(items) => {
            let live = live.as_array().map_or(&[][..], Vec::as_slice);
            live.len() == items.len() && live.iter().zip(items).all(|(a, b)| covers(a, b))
        }
        scalar => live == scalar,
    }
}
