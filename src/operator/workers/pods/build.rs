//! The content of the objects that a resource's workers need. Nothing here makes a request.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::DynamicObject, core::ApiResource};
use serde_json::{Value, json};

use super::{PodSettings, template::template};
use crate::{
    api::Service,
    engine::{Declared, ResourceId},
    host::{PodShape, child_name},
};

const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
const KIND_LABEL: &str = "weir.dev/kind";
pub(super) const NAME_LABEL: &str = "weir.dev/name";
/// On a pod, the uid of its resource. Labels cannot tell it from an earlier one of the same name.
pub(super) const UID_ANNOTATION: &str = "weir.dev/uid";

/// Selects the children and pods of every resource of one kind.
pub(super) fn selector(resource: &ApiResource) -> String {
    format!("{MANAGER_LABEL}=weir,{KIND_LABEL}={}", resource.kind.to_lowercase())
}

/// The resource that children are made for.
pub(super) struct Owner {
    pub resource: ApiResource,
    pub id: ResourceId,
    pub uid: String,
    pub child_name: String,
    /// Known only where the spec has been decoded.
    pub service: Option<Service>,
}

impl Owner {
    pub(super) fn new(resource: &ApiResource, object: &DynamicObject) -> Self {
        let id = ResourceId::of(object);
        let child_name = child_name(&resource.kind, &id.name);
        Self {
            resource: resource.clone(),
            id,
            uid: object.uid().unwrap_or_default(),
            child_name,
            service: None,
        }
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (MANAGER_LABEL.into(), "weir".into()),
            (KIND_LABEL.into(), self.resource.kind.to_lowercase()),
            (NAME_LABEL.into(), self.id.name.clone()),
        ])
    }

    /// It does not block the owner's deletion, which would take a right on its finalizers.
    pub(super) fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.resource.api_version.clone(),
            kind: self.resource.kind.clone(),
            name: self.id.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    pub(super) fn owns(&self, child: &DynamicObject) -> bool {
        child.owner_references().iter().any(|owner| owner.uid == self.uid)
    }

    /// Whether `child` was made for a resource of this kind and name, under whatever uid.
    pub(super) fn is_named_by(&self, child: &DynamicObject) -> bool {
        child.owner_references().iter().any(|owner| {
            owner.api_version.split('/').next() == Some(&self.resource.group)
                && (&owner.kind, &owner.name) == (&self.resource.kind, &self.id.name)
        })
    }
}

/// The operator holds each of these rights itself, so granting them needs no `escalate`.
pub(super) fn role(owner: &Owner) -> Value {
    json!({"rules": [
        {
            "apiGroups": [owner.resource.group],
            "resources": [owner.resource.plural],
            "resourceNames": [owner.id.name],
            "verbs": ["get", "list", "watch"],
        },
        {
            "apiGroups": [owner.resource.group],
            "resources": ["workerreports"],
            "resourceNames": [owner.child_name],
            "verbs": ["patch"],
        },
    ]})
}

pub(super) fn role_binding(owner: &Owner) -> Value {
    let (name, namespace) = (&owner.child_name, &owner.id.namespace);
    json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    })
}

pub(super) fn deployment(owner: &Owner, declared: &Declared, settings: &PodSettings) -> Value {
    let mut spec = json!({
        "selector": {"matchLabels": owner.labels()},
        "revisionHistoryLimit": 2,
        "template": template(owner, &PodShape::of(declared), settings),
    });
    if let Some(replicas) = declared.common.workers.as_ref().and_then(|workers| workers.replicas) {
        spec["replicas"] = replicas.into();
    }
    json!({"spec": spec})
}

pub(super) fn service(owner: &Owner, port: u16) -> Value {
    json!({"spec": {"selector": owner.labels(), "ports": [{"name": "redis", "port": port, "targetPort": port}]}})
}

/// A drain takes one pod at a time, and never waits for one that does not work.
pub(super) fn disruption_budget(owner: &Owner) -> Value {
    let selector = json!({"matchLabels": owner.labels()});
    json!({"spec": {"selector": selector, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}})
}
