//! Why pods do not run. A message stays the same while the kubelet cycles through its states.

use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition};
use kube::{ResourceExt, api::DynamicObject};

use super::{WorkerPod, template::CONTAINER};
use crate::api::{Problem, Reason};

/// Whether the pod is neither finished nor on its way out.
pub(super) fn is_wanted(pod: &WorkerPod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase(pod), "Succeeded" | "Failed")
}

pub(super) fn is_running_pod(pod: &WorkerPod) -> bool {
    phase(pod) == "Running"
}

/// Whether the pod's word that it works counts.
pub(super) fn is_ready(pod: &WorkerPod) -> bool {
    is_running_pod(pod) && condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// Why the Deployment's pods cannot be created.
pub(super) fn deployment(deployment: &DynamicObject) -> Option<Problem> {
    let mut conditions = deployment.data["status"]["conditions"].as_array()?.iter();
    let failure = conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")?;
    let message = format!(
        "Deployment {} cannot create pods. Correct spec.workers, or the quota or policy that \
         refuses them: {}",
        deployment.name_any(),
        failure["message"].as_str().unwrap_or_default(),
    );
    Some(Problem::new(Reason::WorkerRefused, message))
}

/// Why a pod that is not ready will not be. One that is only starting has no problem.
pub(super) fn pod(pod: &WorkerPod) -> Option<Problem> {
    let name = pod.name_any();
    if let Some(scheduled) = condition(pod, "PodScheduled").filter(|it| it.status == "False") {
        let message = format!(
            "No node takes pod {name}. Add capacity, or change the requests, nodeSelector, \
             tolerations or scratch in spec.workers: {}",
            scheduled.message.as_deref().unwrap_or("it is not scheduled"),
        );
        return Some(Problem::new(Reason::WorkerUnschedulable, message));
    }
    let mut containers = pod.status.as_ref()?.container_statuses.iter().flatten();
    let container = containers.find(|container| container.name == CONTAINER)?;
    let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
    match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
            let message = format!(
                "Cannot pull the worker image {}. Push it where the nodes can reach it, or \
                 correct the operator's --worker-image and --worker-image-pull-secret.",
                container.image,
            );
            Some(Problem::new(Reason::ImageUnavailable, message))
        }
        Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
            Some(cannot_start(&name))
        }
        reason => crash(&name, container, reason == Some("CrashLoopBackOff")),
    }
}

fn crash(pod: &str, container: &ContainerStatus, backing_off: bool) -> Option<Problem> {
    let states = [&container.state, &container.last_state];
    let exit = states.into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    let message = match exit.reason.as_deref() {
        Some("OOMKilled") => format!(
            "Pod {pod} ran out of memory (OOMKilled). Raise the memory limit in \
             spec.workers.resources, or lower the memory that the spec lets it use."
        ),
        Some("StartError" | "ContainerCannotRun") => return Some(cannot_start(pod)),
        // One exit may be no more than a node's restart.
        _ if !backing_off && container.restart_count == 0 => return None,
        _ if !backing_off && container.restart_count == 1 && is_running(container) => return None,
        _ => format!(
            "Pod {pod} keeps exiting with code {}. `kubectl logs --previous {pod}` says why.",
            exit.exit_code
        ),
    };
    Some(Problem::new(Reason::WorkerCrashing, message))
}

fn cannot_start(pod: &str) -> Problem {
    let message = format!(
        "The container of pod {pod} cannot start. Check that the operator's --worker-image is a \
         Weir image; `kubectl describe pod {pod}` has the cause."
    );
    Problem::new(Reason::WorkerCrashing, message)
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn phase(pod: &WorkerPod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn condition<'a>(pod: &'a WorkerPod, type_: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == type_)
}
