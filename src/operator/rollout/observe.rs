//! Reading targets and their pods: by watch to learn of changes, and afresh before acting on one.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures::StreamExt;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind, ListParams},
    core::{ApiResource, Selector},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{PodView, TargetView, Workload, view::template_of};
use crate::{
    api::{
        WatchPauses,
        flag_rollout::{FlagRolloutSpec, Target},
    },
    operator::vital,
};

const PAGE: u32 = 250;

/// One target of one spec.
#[derive(Clone)]
pub struct Subject {
    pub workloads: Api<DynamicObject>,
    pods: Api<Pod>,
    spec: Arc<FlagRolloutSpec>,
    target: Target,
}

/// What the watches of one target have seen. Each part is None until it has been listed.
#[derive(Default)]
struct Seen {
    workload: Option<Option<Workload>>,
    pods: Option<BTreeMap<String, PodView>>,
}

/// The watches of one target, which end with this.
pub struct Watched {
    seen: Arc<Mutex<Seen>>,
    _task: AbortOnDropHandle<()>,
}

impl Watched {
    /// None until both watches have listed.
    pub fn view(&self) -> Option<TargetView> {
        let seen = self.seen.lock();
        Some(TargetView {
            workload: seen.workload.clone()?,
            pods: seen.pods.as_ref()?.values().cloned().collect(),
        })
    }
}

impl Subject {
    pub fn all(client: &Client, namespace: &str, spec: &Arc<FlagRolloutSpec>) -> Vec<Self> {
        let subject = |target: &Target| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
                "apps",
                "v1",
                &format!("{:?}", target.kind),
            ));
            let workloads = Api::namespaced_with(client.clone(), namespace, &resource);
            Self {
                workloads,
                pods: Api::namespaced(client.clone(), namespace),
                spec: spec.clone(),
                target: target.clone(),
            }
        };
        spec.targets.iter().map(subject).collect()
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// This with its container named. A pod's first container may be a sidecar that was injected.
    fn pinned(&self, workload: &DynamicObject) -> Self {
        let mut pinned = self.clone();
        let first = template_of(workload).spec.unwrap_or_default().containers.into_iter().next();
        pinned.target.container = pinned.target.container.or(first.map(|container| container.name));
        pinned
    }

    /// The workload as the API server has it now, and then its pods.
    pub async fn read(&self) -> kube::Result<(Option<DynamicObject>, TargetView)> {
        let Some(object) = self.workloads.get_opt(&self.target().name).await? else {
            return Ok(Default::default());
        };
        let pinned = self.pinned(&object);
        let (mut pods, mut page) =
            (Vec::new(), ListParams::default().labels(&selector(&object)).limit(PAGE));
        loop {
            let listed = self.pods.list(&page).await?;
            pods.extend(listed.iter().filter_map(|pod| pinned.pod_view(pod)));
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                let workload = Some(Workload::of(&object, self.target(), &self.spec.flags));
                return Ok((Some(object), TargetView { workload, pods }));
            }
        }
    }

    /// Watches this workload by name, and only the pods that it selects.
    pub fn watch(&self, changed: Arc<Notify>) -> Watched {
        let (subject, seen) = (self.clone(), Arc::<Mutex<Seen>>::default());
        let shared = seen.clone();
        let task = vital::spawn(async move {
            let objects = watcher::watch_object(subject.workloads.clone(), &subject.target().name);
            let (mut objects, mut selected, mut _pods) =
                (pin!(objects.backoff(WatchPauses::default())), None, None);
            while let Some(object) = objects.next().await {
                let Ok(object) =
                    object.inspect_err(|error| tracing::warn!("cannot watch a target: {error}"))
                else {
                    continue;
                };
                let pinned = object.as_ref().map_or(subject.clone(), |it| subject.pinned(it));
                let (mut seen, selector) = (
                    shared.lock(),
                    object.as_ref().map(|it| (selector(it), pinned.target.container.clone())),
                );
                seen.workload =
                    Some(object.map(|it| Workload::of(&it, subject.target(), &subject.spec.flags)));
                if selected.as_ref() != Some(&selector) {
                    seen.pods = selector.is_none().then(BTreeMap::new);
                    let watch = |(labels, _)| {
                        pinned.clone().watch_pods(labels, shared.clone(), changed.clone())
                    };
                    _pods = selector.clone().map(|labels| vital::spawn(watch(labels)));
                    selected = Some(selector);
                }
                changed.notify_one();
            }
        });
        Watched { seen, _task: task }
    }

    async fn watch_pods(self, labels: String, seen: Arc<Mutex<Seen>>, changed: Arc<Notify>) {
        let config = watcher::Config::default().labels(&labels).page_size(PAGE);
        let (mut events, mut listing) = (
            pin!(watcher::watcher(self.pods.clone(), config).backoff(WatchPauses::default())),
            BTreeMap::new(),
        );
        while let Some(event) = events.next().await {
            let pods = &mut seen.lock().pods;
            match event {
                Err(error) => tracing::warn!("cannot watch a target's pods: {error}"),
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(pod)) => {
                    listing.extend(self.pod_view(&pod).map(|view| (pod.name_any(), view)))
                }
                Ok(Event::InitDone) => *pods = Some(std::mem::take(&mut listing)),
                Ok(Event::Delete(pod)) => {
                    drop(pods.as_mut().map(|pods| pods.remove(&pod.name_any())))
                }
                Ok(Event::Apply(pod)) => {
                    drop(pods.as_mut().map(|pods| match self.pod_view(&pod) {
                        Some(view) => pods.insert(pod.name_any(), view),
                        None => pods.remove(&pod.name_any()),
                    }))
                }
            }
            changed.notify_one();
        }
    }

    fn pod_view(&self, pod: &Pod) -> Option<PodView> {
        PodView::of(pod, self.target(), &self.spec.flags)
    }
}

fn selector(workload: &DynamicObject) -> String {
    let selector =
        LabelSelector::deserialize(&workload.data["spec"]["selector"]).unwrap_or_default();
    Selector::try_from(selector).unwrap_or_default().to_string()
}
