//! Creates a resource's children and repairs their drift, with no request while they are right.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1 as rbac,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, PostParams},
    core::ApiResource,
    runtime::{
        reflector::{ObjectRef, Store, store::Writer},
        watcher,
    },
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    build::Owner,
    drift::{MANAGER, Wanted},
    wake_owner,
};
use crate::{
    api::{Problem, Reason, WorkerReport},
    operator::{
        cache::{Queue, Watches},
        setback::Setback,
    },
};

/// The objects that each resource has one of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Child {
    Report,
    Account,
    Role,
    Binding,
    Deployment,
    /// These two are only for workers that take clients.
    Service,
    DisruptionBudget,
}

impl Child {
    const ALL: [Self; 7] = [
        Self::Report,
        Self::Account,
        Self::Role,
        Self::Binding,
        Self::Deployment,
        Self::Service,
        Self::DisruptionBudget,
    ];

    fn resource(self) -> ApiResource {
        match self {
            Self::Report => ApiResource::erase::<WorkerReport>(&()),
            Self::Account => ApiResource::erase::<ServiceAccount>(&()),
            Self::Role => ApiResource::erase::<rbac::Role>(&()),
            Self::Binding => ApiResource::erase::<rbac::RoleBinding>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::DisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
        }
    }

    fn name(self, owner: &Owner) -> String {
        match owner.service {
            Some(service) if self == Self::Service => {
                format!("{}-{}", owner.id.name, service.suffix)
            }
            _ => owner.child_name.clone(),
        }
    }

    /// The others need only exist: their content is for others to write.
    fn can_drift(self) -> bool {
        !matches!(self, Self::Report | Self::Account)
    }
}

pub(super) struct Children {
    client: Client,
    caches: HashMap<Child, Store<DynamicObject>>,
    /// The state in which each child was last known to be right, by its owner's uid.
    settled: Mutex<HashMap<(String, Child), blake3::Hash>>,
}

impl Children {
    pub(super) fn new(
        client: &Client,
        ours: &watcher::Config,
        queue: &Queue,
        watches: &mut Watches,
    ) -> Self {
        let caches = Child::ALL.map(|child| {
            let resource = child.resource();
            let cache = Writer::new(resource.clone());
            let reader = cache.as_reader();
            watches.start(&resource, ours.clone(), slim, cache, wake_owner(queue));
            (child, reader)
        });
        Self { client: client.clone(), caches: caches.into(), settled: Mutex::default() }
    }

    /// The owner's child as the cache has it.
    pub(super) fn cached(&self, child: Child, owner: &Owner) -> Option<Arc<DynamicObject>> {
        let key = ObjectRef::new_with(&child.name(owner), child.resource());
        self.caches[&child].get(&key.within(&owner.id.namespace)).filter(|live| owner.owns(live))
    }

    /// Makes the owner's child hold `content`, unless its name belongs to something else.
    pub(super) async fn ensure(
        &self,
        child: Child,
        owner: &Owner,
        content: Value,
    ) -> Result<(), Setback> {
        let (resource, name) = (child.resource(), &child.name(owner));
        let api = Api::namespaced_with(self.client.clone(), &owner.id.namespace, &resource);
        let title = format!("{} {name}", resource.kind);
        let failed = |verb, error| refusal(&format!("{verb} {title}"), error);
        let (wanted, key) =
            (Wanted::new(&resource, name, owner, content), (owner.uid.clone(), child));
        let is_settled = |cached: Arc<DynamicObject>| {
            !child.can_drift() || self.settled.lock().get(&key) == Some(&state(&wanted, &cached))
        };
        if self.cached(child, owner).is_some_and(is_settled) {
            return Ok(());
        }
        // The cache holds only parts of what has our labels, so its silence does not prove the name free.
        let live = api.get_opt(name).await.map_err(|error| failed("read", error))?;
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let right = match live {
            None => api.create(&params, &wanted.object).await.map_err(|it| failed("create", it))?,
            Some(live) if !owner.owns(&live) => return Err(taken(&title, owner, &live)),
            Some(_) if !child.can_drift() => return Ok(()),
            Some(live) if self.is_right(&key, &wanted, &live) => live,
            Some(live) => {
                let update = wanted.laid_over(&live);
                api.replace(name, &params, &update).await.map_err(|it| failed("update", it))?
            }
        };
        self.settled.lock().insert(key, state(&wanted, &right));
        Ok(())
    }

    pub(super) fn retain(&self, uids: &HashSet<String>) {
        self.settled.lock().retain(|(uid, _), _| uids.contains(uid));
    }

    /// Defaults and webhooks change what is written, so a comparison could ask for the same write
    /// for ever. It serves only after a restart, when there is no memory to go by.
    fn is_right(&self, key: &(String, Child), wanted: &Wanted, live: &DynamicObject) -> bool {
        match self.settled.lock().get(key) {
            Some(settled) => *settled == state(wanted, live),
            None => wanted.is_met_by(live),
        }
    }
}

/// Changes whenever a child may need a write. A Deployment's status is left out by its generation.
fn state(wanted: &Wanted, live: &DynamicObject) -> blake3::Hash {
    let version = match live.metadata.generation {
        Some(generation) => json!([generation, live.labels()]),
        None => json!(live.resource_version()),
    };
    blake3::hash(json!([wanted.digest, live.uid(), version]).to_string().as_bytes())
}

/// Keeps what status is judged by: reports, replicas, and the conditions that say why there are none.
fn slim(child: &mut DynamicObject) {
    let (spec, conditions) = (&child.data["spec"], child.data["status"]["conditions"].as_array());
    let failures: Vec<_> =
        conditions.into_iter().flatten().filter(|it| it["type"] == "ReplicaFailure").collect();
    child.data = match (&spec["reports"], &spec["replicas"]) {
        (Value::Null, Value::Null) => Value::Null,
        (Value::Null, replicas) => {
            json!({"spec": {"replicas": replicas}, "status": {"conditions": failures}})
        }
        (reports, _) => json!({"spec": {"reports": reports}}),
    };
    (child.types, child.metadata.annotations) = (None, None);
    // Without a generation, `state` goes by the resourceVersion alone.
    child.metadata.labels.take_if(|_| child.metadata.generation.is_none());
}

fn taken(title: &str, owner: &Owner, live: &DynamicObject) -> Setback {
    Setback::Failed(if owner.is_named_by(live) {
        let message = format!(
            "{title} belongs to an earlier resource of this name. Waiting for the garbage \
             collector to remove it."
        );
        Problem::new(Reason::WorkerStarting, message)
    } else {
        let message = format!(
            "{title} exists and does not belong to this resource. Delete it, or give this \
             resource another name."
        );
        Problem::new(Reason::NameTaken, message)
    })
}

fn refusal(action: &str, error: kube::Error) -> Setback {
    match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
            let message = format!(
                "Cannot {action}. Correct spec.workers, or the quota, policy or RBAC that \
                 refuses it: {}",
                status.message
            );
            Setback::Failed(Problem::new(Reason::WorkerRefused, message))
        }
        error => Setback::of_request(action, error),
    }
}
