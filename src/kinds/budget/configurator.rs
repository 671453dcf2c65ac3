//! Putting the spec in force in the database, and keeping it so.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};

use super::{
    config::Plan,
    limits::LimitQuery,
    queue::{Queue, nullable},
    schema,
    status::Status,
    survey::Survey,
};
use crate::{
    api::{Problem, Reason, sink_budget::SinkBudgetSpec},
    engine::Edits,
    store::postgres::literal,
};

const TICK: Duration = Duration::from_secs(2);
const QUERY_PAUSE: Duration = Duration::from_secs(60);
const QUERY_RETRY: Duration = Duration::from_secs(5);

/// The plan that a claimer may go by. There is none until the database has its limits.
pub type InForce = Option<Arc<Plan>>;

pub struct Configurator<'a> {
    queue: &'a Queue,
    status: &'a Status,
    /// This worker's name among the queue's.
    name: String,
    migrated: bool,
}

impl<'a> Configurator<'a> {
    pub fn new(queue: &'a Queue, status: &'a Status) -> Self {
        Self { queue, status, name: uuid::Uuid::new_v4().to_string(), migrated: false }
    }

    /// Follows `edits`, and offers each plan that is in force to `plans`. It never returns.
    pub async fn serve(
        &mut self,
        mut edits: Edits<SinkBudgetSpec>,
        plans: &watch::Sender<InForce>,
    ) {
        let status = self.status;
        loop {
            let plan = Plan::of(&edits.current()).map(Arc::new);
            status.begin(format!("Queue {:?} is open.", self.queue.name), plan.as_ref().ok());
            let (limits, fresh) = watch::channel(None);
            let keep = async {
                match &plan {
                    Ok(plan) => {
                        tokio::join!(
                            self.keep(plan, fresh, plans),
                            poll(&plan.limit_query, status, limits)
                        );
                    }
                    Err(problem) => {
                        plans.send_replace(None);
                        status.cannot_begin(problem.clone());
                    }
                }
                std::future::pending().await
            };
            tokio::select! {
                _ = edits.next() => {}
                never = keep => never,
            }
        }
    }

    async fn keep(
        &mut self,
        plan: &Arc<Plan>,
        mut fresh: watch::Receiver<Option<String>>,
        plans: &watch::Sender<InForce>,
    ) {
        let mut limits = None;
        loop {
            let kept = self.configure(plan, limits.as_deref()).await;
            match &kept {
                Ok(_) => {
                    limits = None;
                    if plans.borrow().as_ref().is_none_or(|old| !Arc::ptr_eq(old, plan)) {
                        plans.send_replace(Some(plan.clone()));
                    }
                }
                Err(problem) if problem.reason == Reason::OwnedElsewhere => {
                    drop(plans.send_replace(None))
                }
                Err(_) => {}
            }
            self.status.configured(match kept {
                Ok(true) => self.survey().await.map(Some),
                other => other.map(|_| None),
            });
            tokio::select! {
                () = sleep(TICK) => {}
                Ok(()) = fresh.changed() => limits = fresh.borrow_and_update().clone(),
            }
        }
    }

    /// Stores `plan` and any fresh `limits`. Returns whether this worker is the queue's leader.
    pub async fn configure(&mut self, plan: &Plan, limits: Option<&str>) -> Result<bool, Problem> {
        // After any failure the server may be another, or restored from before the schema.
        if !std::mem::take(&mut self.migrated) {
            schema::migrate(self.queue).await?;
        }
        let (queue, generation) = (&self.queue.quoted, plan.generation);
        let [owner, spec, worker] =
            [&plan.claimant.name, &plan.stored.to_string(), &self.name].map(|it| literal(it));
        let [take_over, limits] = [plan.claimant.take_over.as_deref(), limits].map(nullable);
        let call = format!(
            "select * from weir.configure({queue}, {owner}, {take_over}, {generation}, {spec}, {limits}, {worker})"
        );
        let (owner, in_force, is_leader): (String, bool, bool) = self.queue.one(call).await?;
        self.migrated = true;
        if owner != plan.claimant.name {
            return Err(self.queue.refusal(&plan.claimant, &owner));
        }
        let message = "A worker with a later generation has the queue. Waiting for that to stop.";
        in_force.then_some(is_leader).ok_or_else(|| Problem::new(Reason::WaitingForLease, message))
    }

    pub async fn survey(&self) -> Result<Survey, Problem> {
        let queue = &self.queue.quoted;
        self.queue.run(format!("select weir.claim({queue}, 0)")).await?;
        let (json,): (String,) =
            self.queue.one(format!("select weir.survey({queue})::text")).await?;
        serde_json::from_str(&json)
            .map_err(|error| Problem::new(Reason::PostgresFailed, error.to_string()))
    }

    /// Lets another worker be leader at once.
    pub async fn resign(&self) {
        let resign = format!(
            "update weir.heartbeats set leader_until = null where leader = {}",
            literal(&self.name)
        );
        // If this fails, the term runs out by itself.
        let _ = self.queue.transact(resign, Duration::from_secs(1)).await;
    }
}

async fn poll(query: &Option<LimitQuery>, status: &Status, limits: watch::Sender<Option<String>>) {
    let Some(query) = query else { return };
    loop {
        let outcome = query.run().await.map(|fresh| drop(limits.send_replace(Some(fresh))));
        status.queried(outcome.clone().err());
        sleep(if outcome.is_ok() { QUERY_PAUSE } else { QUERY_RETRY }).await;
    }
}
