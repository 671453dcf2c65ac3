//! Workers as tasks of the operator, one for each resource.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use kube::{Client, ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::fleet::Observed;
use crate::{
    engine::{Kind, Resource},
    host::InProcessWorker,
    operator::cache::Queue,
};

pub(super) struct InProcess {
    client: Client,
    kind: &'static dyn Kind,
    queue: Queue,
    tasks: TaskTracker,
    /// By the resource's uid.
    workers: Mutex<HashMap<String, InProcessWorker>>,
}

impl InProcess {
    pub(super) fn new(client: Client, kind: &'static dyn Kind, queue: Queue) -> Self {
        Self { client, kind, queue, tasks: TaskTracker::new(), workers: Mutex::default() }
    }

    /// Starts, updates or stops the resource's worker.
    pub(super) fn feed(&self, object: &DynamicObject) {
        let resource = Resource::of(object);
        let wanted = !self.is_scaled_to_zero(&resource);
        match self.workers.lock().entry(object.uid().unwrap_or_default()) {
            Entry::Occupied(worker) if wanted => worker.get().update(resource),
            Entry::Occupied(worker) => drop(worker.remove()),
            Entry::Vacant(place) if wanted => {
                let (client, queue) = (self.client.clone(), self.queue.clone());
                let id = resource.id.clone();
                let wake = move || queue.push(&id);
                place.insert(InProcessWorker::start(
                    self.kind,
                    client,
                    resource,
                    &self.tasks,
                    wake,
                ));
            }
            Entry::Vacant(_) => {}
        }
    }

    pub(super) fn retain(&self, uids: &HashSet<String>) {
        self.workers.lock().retain(|uid, _| uids.contains(uid));
    }

    pub(super) fn observe(&self, object: &DynamicObject) -> Observed {
        let uid = object.uid().unwrap_or_default();
        let Some(view) = self.workers.lock().get(&uid).map(InProcessWorker::view) else {
            let scaled_to_zero = self.is_scaled_to_zero(&Resource::of(object));
            return Observed { scaled_to_zero, ..Observed::default() };
        };
        Observed {
            workers: vec![("in-process".into(), view.report)],
            problems: view.obstacle.into_iter().collect(),
            scaled_to_zero: false,
        }
    }

    pub(super) async fn stop(&self) {
        self.workers.lock().clear();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn is_scaled_to_zero(&self, resource: &Resource) -> bool {
        let workers = self.kind.declared(resource).ok().and_then(|it| it.common.workers);
        workers.is_some_and(|workers| workers.replicas == Some(0))
    }
}
