//! One reconcile of one resource, of any kind.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use kube::{
    Client, ResourceExt,
    api::DynamicObject,
    runtime::{
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};
use parking_lot::Mutex;

use super::{fleet::Fleet, judge::judge};
use crate::{
    api::Status,
    engine::{Kind, Resource, ResourceId},
    operator::{
        cache::Change,
        metrics::Conditions,
        setback::{Setback, in_time},
        status_writer::{StatusWriter, common_status},
    },
    store::Backoff,
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Driver {
    pub kind: &'static dyn Kind,
    pub resources: Store<DynamicObject>,
    fleet: Fleet,
    status_writer: StatusWriter,
    /// By uid, for the resources whose last reconcile had a setback.
    retries: Mutex<HashMap<String, Backoff>>,
    conditions: Mutex<HashMap<String, Conditions>>,
}

impl Driver {
    pub(super) fn new(
        client: Client,
        kind: &'static dyn Kind,
        resources: Store<DynamicObject>,
        fleet: Fleet,
    ) -> Self {
        Self {
            kind,
            resources,
            fleet,
            status_writer: StatusWriter { client, kind: kind.api_resource() },
            retries: Mutex::default(),
            conditions: Mutex::default(),
        }
    }

    pub(super) async fn reconcile(&self, object: &DynamicObject) -> Action {
        // The garbage collector is removing the children, and must not find new ones.
        if object.metadata.deletion_timestamp.is_some() {
            return Action::await_change();
        }
        let resource = Resource::of(object);
        let ensured = match self.kind.declared(&resource) {
            Ok(declared) => in_time(self.fleet.ensure(object, &declared)).await,
            Err(problem) => Err(Setback::Failed(problem)),
        };

        let mut observed = self.fleet.observe(object);
        observed.problems.splice(..0, ensured.as_ref().err().and_then(Setback::problem).cloned());

        let previous = common_status(object);
        let verdict = judge(resource.generation, &observed, &previous, Timestamp::now());

        self.show(object, &verdict.status);
        let written = self.status_writer.write(object, verdict.to_json()).await;

        let retry = self.retry_after(object, written.and(ensured).err());
        let soonest = retry.into_iter().chain(verdict.stalls_in).min();
        soonest.map_or_else(Action::await_change, Action::requeue)
    }

    /// Keeps what the driver holds for each resource in step with the cache.
    pub(super) fn follow(&self, change: &Change<DynamicObject>) {
        match change {
            Change::Applied(object) => return self.fleet.notice(object),
            Change::Relisted => self.resources.state().iter().for_each(|it| self.fleet.notice(it)),
            Change::Deleted(_) => {}
        }
        let uids: HashSet<_> = self.resources.state().iter().filter_map(|it| it.uid()).collect();
        self.fleet.retain(&uids);
        self.retries.lock().retain(|uid, _| uids.contains(uid));
        self.conditions.lock().retain(|uid, _| uids.contains(uid));
    }

    fn show(&self, object: &DynamicObject, status: &Status) {
        let (kind, mut all) = (self.kind.api_resource(), self.conditions.lock());
        // A resource that went during its reconcile must not leave series behind.
        let cached = self.resources.get(&ObjectRef::from_obj_with(object, kind.clone()));
        if let Some(uid) =
            cached.and_then(|it| it.uid()).filter(|uid| object.metadata.uid.as_ref() == Some(uid))
        {
            all.entry(uid)
                .or_insert_with(|| Conditions::new(&kind.kind, &ResourceId::of(object), &[]))
                .show(status);
        }
    }

    /// Stops the workers that cannot outlive the operator, and waits for them.
    pub async fn stop(&self) {
        self.fleet.stop().await;
    }

    fn retry_after(&self, object: &DynamicObject, setback: Option<Setback>) -> Option<Duration> {
        let (uid, mut retries) = (object.uid()?, self.retries.lock());
        let Some(setback) = setback else {
            retries.remove(&uid);
            return None;
        };
        let backoff =
            retries.entry(uid).or_insert_with(|| Backoff::new(FIRST_RETRY, LONGEST_RETRY));
        Some(setback.pause(backoff))
    }
}
