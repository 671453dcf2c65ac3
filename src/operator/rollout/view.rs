//! What the planner knows of a target: only what bears on flags, so that a pod takes little memory.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde::Deserialize;

use super::{Reading, Version, edit, read};
use crate::api::flag_rollout::{Flag, Target, TargetKind};

/// What a pod runs, or a template would.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    /// One for each of the spec's flags.
    pub readings: Vec<Reading>,
    /// None if it cannot be read.
    pub version: Option<Version>,
}

/// A pod that runs or may yet run.
#[derive(Clone, Debug, PartialEq)]
pub struct PodView {
    /// Its name.
    pub name: String,
    /// What it runs.
    pub build: Build,
    /// Why it does not count as ready, if it does not.
    pub unready: Option<&'static str>,
    /// Its address.
    pub ip: Option<String>,
    /// Changes when a container of it starts anew.
    pub incarnation: String,
}

/// A workload that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// What its next pod will run.
    pub template: Build,
    /// Why it may still make a pod from an older template, if it may.
    pub unsettled: Option<&'static str>,
    /// For each flag, why Weir cannot set it, if it cannot.
    pub unwritable: Vec<Option<&'static str>>,
}

/// One target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetView {
    /// None if it does not exist.
    pub workload: Option<Workload>,
    /// Its live pods, by name.
    pub pods: Vec<PodView>,
}

/// The index of the container that has the target's flags.
pub fn container_index(target: &Target, containers: &[Container]) -> Option<usize> {
    containers.iter().position(|it| target.container.as_ref().is_none_or(|name| it.name == *name))
}

pub fn template_of(workload: &DynamicObject) -> PodTemplateSpec {
    PodTemplateSpec::deserialize(&workload.data["spec"]["template"]).unwrap_or_default()
}

fn container<'a>(target: &Target, spec: Option<&'a PodSpec>) -> Option<&'a Container> {
    spec?.containers.get(container_index(target, &spec?.containers)?)
}

const NO_CONTAINER: &str = "has no such container";

impl Build {
    fn of(container: Option<&Container>, metadata: Option<&ObjectMeta>, flags: &[Flag]) -> Self {
        let label = metadata.and_then(|it| it.labels.as_ref()?.get("app.kubernetes.io/version"));
        let reading = |flag| container.map_or(Reading::Unknown(NO_CONTAINER), |it| read(flag, it));
        Self {
            readings: flags.iter().map(reading).collect(),
            version: container
                .and_then(|it| Version::of(it.image.as_deref()?, label.map(String::as_str))),
        }
    }
}

impl PodView {
    /// None if `pod` has ended, or belongs to another workload that its labels also fit.
    pub fn of(pod: &Pod, target: &Target, flags: &[Flag]) -> Option<Self> {
        let status = pod.status.as_ref();
        let phase = status.and_then(|it| it.phase.as_deref());
        let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let is_ours = owner.is_none_or(|owner| match target.kind {
            TargetKind::Deployment => {
                owner.kind == "ReplicaSet"
                    && owner.name.rsplit_once('-').is_some_and(|it| it.0 == target.name)
            }
            kind => owner.kind == format!("{kind:?}") && owner.name == target.name,
        });
        if !is_ours || matches!(phase, Some("Succeeded" | "Failed")) {
            return None;
        }
        let mut conditions = status.iter().flat_map(|it| it.conditions.iter().flatten());
        let containers = status.iter().flat_map(|it| it.container_statuses.iter().flatten());
        let restarts: i32 = containers.map(|it| it.restart_count).sum();
        let unready = match conditions.any(|it| it.type_ == "Ready" && it.status == "True") {
            _ if pod.metadata.deletion_timestamp.is_some() => Some("is terminating"),
            false if restarts > 1 => Some("keeps restarting"),
            false => Some("is not ready"),
            true => None,
        };
        Some(Self {
            name: pod.name_any(),
            build: Build::of(container(target, pod.spec.as_ref()), Some(&pod.metadata), flags),
            unready,
            ip: status.and_then(|it| it.pod_ip.clone()),
            incarnation: format!(
                "{} {restarts} {}",
                pod.uid().unwrap_or_default(),
                unready.is_none()
            ),
        })
    }
}

impl Workload {
    /// The view of `object`.
    pub fn of(object: &DynamicObject, target: &Target, flags: &[Flag]) -> Self {
        let template = template_of(object);
        let container = container(target, template.spec.as_ref());
        let unwritable = |flag| {
            container.map_or(Some(NO_CONTAINER), |it| edit::set(flag, true, &mut it.clone()).err())
        };

        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |field: &str| status[field].as_i64().unwrap_or(0);
        let (wanted, updated, all) = match target.kind {
            TargetKind::DaemonSet => (
                count("desiredNumberScheduled"),
                count("updatedNumberScheduled"),
                count("currentNumberScheduled"),
            ),
            _ => (
                spec["replicas"].as_i64().unwrap_or(1),
                count("updatedReplicas"),
                count("replicas"),
            ),
        };
        let is_rolled_out = Some(count("observedGeneration")) == object.metadata.generation
            && updated == wanted
            && all == wanted;
        let strategy = &spec["updateStrategy"];
        let unsettled = match is_rolled_out {
            _ if spec["paused"] == true => Some("is paused"),
            _ if object.metadata.deletion_timestamp.is_some() => Some("is being deleted"),
            true => None,
            false if strategy["type"] == "OnDelete" => {
                Some("updates OnDelete, and has pods to delete")
            }
            false if strategy["rollingUpdate"]["partition"].as_i64() > Some(0) => {
                Some("keeps old pods below its partition")
            }
            false => Some("has not finished its rollout"),
        };
        Self {
            template: Build::of(container, template.metadata.as_ref(), flags),
            unsettled,
            unwritable: flags.iter().map(unwritable).collect(),
        }
    }
}
