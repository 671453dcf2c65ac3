//! Workers as pods: one Deployment for each resource, with the objects that it needs.

mod build;
mod children;
mod diagnose;
mod drift;
mod template;

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    core::ApiResource,
    runtime::{
        reflector::{Store, store::Writer},
        watcher,
    },
};
use serde_json::{Value, json};

use self::{
    build::{NAME_LABEL, Owner, UID_ANNOTATION},
    children::{Child, Children},
};
use super::fleet::Observed;
use crate::{
    api::WorkerReport,
    engine::{Declared, Report, ResourceId},
    operator::{
        cache::{Change, Queue, Watches},
        setback::Setback,
    },
};

/// A pod without its spec, which is most of its size.
type WorkerPod = kube::api::Object<kube::api::NotUsed, PodStatus>;

/// What the operator's own flags say of worker pods.
#[derive(Clone)]
pub struct PodSettings {
    /// An image whose entry point is `weir`.
    pub image: String,
    /// When the kubelet pulls it.
    pub pull_policy: Option<String>,
    /// Secrets to pull it with.
    pub pull_secrets: Vec<String>,
    /// The value of `--log-format`.
    pub log_format: &'static str,
}

pub(super) struct Pods {
    client: Client,
    resource: ApiResource,
    settings: PodSettings,
    children: Children,
    pods: Store<WorkerPod>,
}

impl Pods {
    pub(super) fn new(
        client: &Client,
        resource: &ApiResource,
        settings: PodSettings,
        queue: &Queue,
        watches: &mut Watches,
    ) -> Self {
        let ours = watcher::Config::default().labels(&build::selector(resource));
        let kind = ApiResource::erase::<Pod>(&());
        let cache = Writer::new(kind.clone());
        let pods = cache.as_reader();
        watches.start(&kind, ours.clone(), slim, cache, wake_owner(queue));
        let children = Children::new(client, &ours, queue, watches);
        Self { client: client.clone(), resource: resource.clone(), settings, children, pods }
    }

    pub(super) async fn ensure(
        &self,
        object: &DynamicObject,
        declared: &Declared,
    ) -> Result<(), Setback> {
        let owner = Owner { service: declared.service, ..Owner::new(&self.resource, object) };
        // In this order, rights go only to an account that is ours, and pods find all they need.
        let wanted = [
            (Child::Report, json!({"spec": {}})),
            (Child::Account, json!({})),
            (Child::Role, build::role(&owner)),
            (Child::Binding, build::role_binding(&owner)),
            (Child::Deployment, build::deployment(&owner, declared, &self.settings)),
        ];
        let for_clients = declared.service.into_iter().flat_map(|service| {
            [
                (Child::Service, build::service(&owner, service.port)),
                (Child::DisruptionBudget, build::disruption_budget(&owner)),
            ]
        });
        for (child, content) in wanted.into_iter().chain(for_clients) {
            self.children.ensure(child, &owner, content).await?;
        }
        self.forget_departed(&owner).await
    }

    pub(super) fn observe(&self, object: &DynamicObject) -> Observed {
        let owner = Owner::new(&self.resource, object);
        let mut observed = Observed::default();
        if let Some(deployment) = self.children.cached(Child::Deployment, &owner) {
            observed.scaled_to_zero = deployment.data["spec"]["replicas"] == 0;
            observed.problems.extend(diagnose::deployment(&deployment));
        }
        let reports = self.reports(&owner);
        for pod in self.pods_of(&owner).iter().filter(|pod| diagnose::is_wanted(pod)) {
            let report = reports[pod.name_any()].as_str();
            let report: Option<Report> = report.and_then(|json| serde_json::from_str(json).ok());
            if diagnose::is_ready(pod) {
                observed.workers.push((pod.name_any(), report));
            } else if let Some(problem) = diagnose::pod(pod) {
                observed.problems.push(problem);
            } else if diagnose::is_running_pod(pod) && report.as_ref().is_some_and(|it| it.is_unfit)
            {
                // It keeps itself from being Ready, and its report says why.
                observed.workers.push((pod.name_any(), report));
            }
        }
        observed
    }

    pub(super) fn retain(&self, uids: &HashSet<String>) {
        self.children.retain(uids);
    }

    fn pods_of(&self, owner: &Owner) -> Vec<Arc<WorkerPod>> {
        let mut pods = self.pods.state_filter(|pod| {
            pod.annotations().get(UID_ANNOTATION) == Some(&owner.uid)
                && pod.metadata.namespace.as_ref() == Some(&owner.id.namespace)
        });
        pods.sort_by_key(|pod| pod.name_any());
        pods
    }

    /// Each pod's report as JSON, by the pod's name.
    fn reports(&self, owner: &Owner) -> Value {
        let object = self.children.cached(Child::Report, owner);
        object.map(|object| object.data["spec"]["reports"].clone()).unwrap_or_default()
    }

    /// Removes the reports of pods that are gone.
    async fn forget_departed(&self, owner: &Owner) -> Result<(), Setback> {
        let Value::Object(mut departed) = self.reports(owner) else { return Ok(()) };
        self.pods_of(owner).iter().for_each(|pod| drop(departed.remove(&pod.name_any())));
        if departed.is_empty() {
            return Ok(());
        }
        // A new pod's report can arrive before the pod does, so the cache is not proof.
        let failed = |error| Setback::of_request("remove the reports of old pods", error);
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), &owner.id.namespace);
        let labels = format!("{},{NAME_LABEL}={}", build::selector(&self.resource), owner.id.name);
        for pod in
            pods.list_metadata(&ListParams::default().labels(&labels)).await.map_err(failed)?
        {
            departed.remove(&pod.name_any());
        }
        if !departed.is_empty() {
            departed.values_mut().for_each(|report| *report = Value::Null);
            let patch = Patch::Merge(json!({"spec": {"reports": departed}}));
            let api: Api<WorkerReport> = Api::namespaced(self.client.clone(), &owner.id.namespace);
            api.patch(&owner.child_name, &PatchParams::default(), &patch).await.map_err(failed)?;
        }
        Ok(())
    }
}

/// Keeps what the pod's owner and its health are judged by.
fn slim(pod: &mut WorkerPod) {
    (pod.types, pod.metadata.labels, pod.metadata.owner_references) = (None, None, None);
    let conditions = pod.status.iter_mut().flat_map(|status| &mut status.conditions);
    conditions.for_each(|all| all.retain(|it| ["Ready", "PodScheduled"].contains(&&*it.type_)));
}

/// Queues the resource that a changed child or pod is labelled with, or is owned by.
fn wake_owner<K: Resource>(queue: &Queue) -> impl Fn(Change<K>) + Send + use<K> {
    let queue = queue.clone();
    move |change| match change {
        Change::Relisted => queue.push_all(),
        Change::Applied(child) | Change::Deleted(child) => {
            let owners = child
                .owner_references()
                .iter()
                .filter(|it| it.api_version.starts_with("weir.dev/"));
            for name in owners.map(|owner| &owner.name).chain(child.labels().get(NAME_LABEL)) {
                let namespace = child.namespace().unwrap_or_default();
                queue.push(&ResourceId { namespace, name: name.clone() });
            }
        }
    }
}
