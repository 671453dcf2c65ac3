//! Follows every change to a namespace's pods, and notes any moment at which their flags are out of order.

use std::{collections::HashMap, pin::pin, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::Node;

/// A pod's version, and whether it has `META` and `CLEAN` on.
type Flags = (u8, bool, bool);

#[derive(Default)]
struct Record {
    /// Each mix of flags, when a pod first had it.
    appeared: Vec<Flags>,
    faults: Vec<String>,
}

pub struct Observer(
    Arc<Mutex<Record>>,
    #[expect(dead_code, reason = "it is held for its drop")] AbortOnDropHandle<()>,
);

impl Observer {
    pub async fn start(node: &Node) -> Self {
        let (pods, record) = (
            Api::<Pod>::namespaced(node.client().await, node.namespace()),
            Arc::<Mutex<Record>>::default(),
        );
        let shared = record.clone();
        let task = tokio::spawn(async move {
            let (mut events, mut live) = (
                pin!(watcher(pods, watcher::Config::default().labels("app")).default_backoff()),
                HashMap::new(),
            );
            let mut metadata_exists = false;
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                        live.insert(pod.uid(), live_flags(&pod))
                    }
                    Ok(watcher::Event::Delete(pod)) => live.remove(&pod.uid()),
                    Ok(watcher::Event::Init) => {
                        live.clear();
                        continue;
                    }
                    _ => continue,
                };
                let (now, mut record) =
                    (Vec::from_iter(live.values().flatten().copied()), shared.lock());
                metadata_exists |= now.iter().any(|pod| pod.1);
                let cleans_early = now.iter().any(|pod| pod.2) && now.iter().any(|pod| !pod.1);
                if cleans_early || (metadata_exists && now.iter().any(|pod| pod.0 < 2)) {
                    record.faults.push(format!("{now:?}"));
                }
                let new = now.iter().find(|pod| !record.appeared.contains(pod));
                record.appeared.extend(new);
            }
        });
        Self(record, AbortOnDropHandle::new(task))
    }

    /// The moments that were out of order, and how many mixes of flags there have been.
    pub fn faults(&self) -> (Vec<String>, usize) {
        let record = self.0.lock();
        (record.faults.clone(), record.appeared.len())
    }

    /// Asserts that pods went from old, to new, to metadata, to cleanup, and were never out of order.
    pub fn assert_in_order(&self) {
        let record = self.0.lock();
        assert_eq!(record.faults, [""; 0]);
        assert_eq!(
            record.appeared,
            [(1, false, false), (2, false, false), (2, true, false), (2, true, true)]
        );
    }
}

/// None if the pod has ended.
pub fn live_flags(pod: &Pod) -> Option<Flags> {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let container = &pod.spec.as_ref().unwrap().containers[0];
    let is_on = |name| {
        container
            .env
            .iter()
            .flatten()
            .any(|it| it.name == name && it.value.as_deref() == Some("true"))
    };
    let version = container.image.as_ref().unwrap().rsplit(':').next().unwrap().parse().unwrap();
    (!matches!(phase, Some("Succeeded" | "Failed")))
        .then(|| (version, is_on("META"), is_on("CLEAN")))
}
