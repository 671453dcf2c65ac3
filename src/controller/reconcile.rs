//! One reconcile of one resource, of any kind.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, PostParams},
    runtime::{
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    cache::Change,
    events,
    fleet::{Fleet, Setback},
    judge::{Verdict, judge},
    metrics::Conditions,
};
use crate::{
    api::{Problem, Reason, Status},
    host::{id_of, resource_of},
    store::Backoff,
    worker::Kind,
};

/// For each stage that makes requests, so that one that hangs still leaves time to write status.
const STAGE_DEADLINE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Driver {
    pub kind: &'static dyn Kind,
    pub resources: Store<DynamicObject>,
    pub fleet: Fleet,
    client: Client,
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
            client,
            retries: Mutex::default(),
            conditions: Mutex::default(),
        }
    }

    pub(super) async fn reconcile(&self, object: &DynamicObject) -> Action {
        // The garbage collector is removing the children, and must not find new ones.
        if object.metadata.deletion_timestamp.is_some() {
            return Action::await_change();
        }
        let resource = resource_of(object);
        let ensured = match self.kind.declared(&resource) {
            Ok(declared) => in_time(self.fleet.ensure(object, &declared)).await,
            Err(problem) => Err(Setback::Failed(problem)),
        };

        let mut observed = self.fleet.observe(object);
        observed.problems.splice(..0, ensured.as_ref().err().and_then(Setback::problem).cloned());

        let previous = Status::deserialize(&object.data["status"]).unwrap_or_default();
        let verdict = judge(resource.generation, &observed, &previous, Timestamp::now());

        self.show(object, &verdict.status);
        let written = in_time(self.write_status(object, &verdict)).await;
        match &written {
            Ok(()) => self.announce(object, &previous, &verdict.status).await,
            Err(Setback::Failed(problem)) => tracing::warn!(resource = %resource.id, "{problem}"),
            Err(Setback::Stale) => {}
        }

        let retry = self.retry_after(object, ensured.and(written).is_err());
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
                .or_insert_with(|| Conditions::new(&kind.kind, &id_of(object)))
                .show(status);
        }
    }

    async fn write_status(&self, object: &DynamicObject, verdict: &Verdict) -> Result<(), Setback> {
        let status = verdict.to_json();
        if object.data["status"] == status {
            return Ok(());
        }
        // It keeps its resourceVersion, so a verdict on an outdated resource is refused.
        let mut updated = object.clone();
        updated.data["status"] = status;
        let id = id_of(object);
        let api =
            Api::namespaced_with(self.client.clone(), &id.namespace, &self.kind.api_resource());
        match api.replace_status(&id.name, &PostParams::default(), &updated).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Setback::Stale),
            Err(error) => Err(Setback::of_request("write the status", error)),
        }
    }

    /// Events are best effort: status already holds what they say.
    async fn announce(&self, object: &DynamicObject, previous: &Status, current: &Status) {
        let regarding = object.object_ref(&self.kind.api_resource());
        for event in events::between(previous, current) {
            let outcome = in_time(event.publish(&self.client, &regarding)).await;
            if let Err(Setback::Failed(problem)) = outcome {
                return tracing::warn!(resource = %id_of(object), "{problem}");
            }
        }
    }

    fn retry_after(&self, object: &DynamicObject, setback: bool) -> Option<Duration> {
        let (uid, mut retries) = (object.uid()?, self.retries.lock());
        if !setback {
            retries.remove(&uid);
            return None;
        }
        let backoff =
            retries.entry(uid).or_insert_with(|| Backoff::new(FIRST_RETRY, LONGEST_RETRY));
        Some(backoff.next_pause())
    }
}

async fn in_time(stage: impl Future<Output = Result<(), Setback>>) -> Result<(), Setback> {
    tokio::time::timeout(STAGE_DEADLINE, stage).await.unwrap_or_else(|_| {
        let message = format!(
            "The API server did not answer within {STAGE_DEADLINE:?}. Check it and its admission \
             webhooks; Weir tries again."
        );
        Err(Setback::Failed(Problem::new(Reason::ApiRequestFailed, message)))
    })
}
