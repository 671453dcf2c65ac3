//! What to do for one cohort, and doing it once from start to end.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    activity::Activity,
    config::Config,
    context::{Cohort, Context},
    indexes::{Record, registered_to},
    refresh::{Outcome, empty_out, refresh},
    source::Source,
    sweep,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{CohortSpec, CohortSyncSpec, Publish, RemovalLimit},
    },
    engine::{Assignment, Claimant, Host},
};

/// A refresh that takes longer than this makes its cohort one of the troubled. See [`super::lanes`].
const SLOW: Duration = Duration::from_secs(5);

/// What to do for one cohort. A change to it stops a refresh that is under way.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The cohort.
    pub cohort: Cohort,
    /// What it should hold. With none, the cohort is pruned.
    pub goal: Option<Goal>,
}

/// What a listed cohort should hold, and how to get there.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    /// Where its members come from.
    pub source: Source,
    /// How a version reaches readers.
    pub publish: Publish,
    /// How much a version may remove.
    pub removal_limit: RemovalLimit,
    /// The resource, and the one that the cohort may be taken from.
    pub claimant: Claimant,
}

/// What one run of a job is given.
pub struct Turn<'a> {
    /// The digests that may be published whatever they remove.
    pub approved: &'a [String],
    /// Whether the last run was slow or failed. This run sets it for the next.
    pub troubled: &'a mut bool,
    /// Called if the run goes on to a sweep, which takes as long as the reverse index is big.
    pub on_sweep: &'a (dyn Fn() + Sync),
    /// The pause between further refreshes while that sweep lasts. With none there are none.
    pub interval: Option<Duration>,
    /// Where its refreshes show how far they have got.
    pub activity: &'a Arc<Activity>,
}

impl Job {
    /// The job for a cohort on the list.
    pub fn listed(
        spec: &CohortSpec,
        assignment: &Assignment<CohortSyncSpec>,
        config: &Config,
        host: &Host,
    ) -> Result<Self, Problem> {
        let goal = Goal {
            source: Source::resolve(spec, &assignment.secrets, host)?,
            publish: assignment.spec.publish,
            removal_limit: spec.removal_limit.unwrap_or(assignment.spec.removal_limit),
            claimant: Claimant::of(assignment),
        };
        let keys = config.keys.cohort(config.keys.set_of(&spec.id))?;
        Ok(Self { cohort: Cohort { id: spec.id.clone(), keys }, goal: Some(goal) })
    }

    /// Refreshes the cohort and sweeps it if that is due. A pruned cohort is then forgotten.
    pub async fn run(
        &self,
        context: &Arc<Context>,
        turn: Turn<'_>,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        let (Turn { approved, troubled, on_sweep, interval, activity }, cohort) =
            (turn, &self.cohort);
        let mut outcome = self.refresh(context, approved, troubled, activity, stop).await?;
        if let Some(name) = &outcome.sweep_due.clone() {
            on_sweep();
            let swept = CancellationToken::new();
            let sweep = async {
                let _ended = swept.drop_guard_ref();
                sweep::remove_stale(context, cohort, stop).await
            };
            let keep_up = async {
                while let Some(pause) = interval.filter(|_| self.goal.is_some())
                    && swept.run_until_cancelled(tokio::time::sleep(pause)).await.is_some()
                {
                    let later = self.refresh(context, approved, troubled, activity, stop).await?;
                    outcome = outcome.clone().followed_by(later);
                }
                Ok::<_, Problem>(())
            };
            let (sweep, kept_up) = tokio::join!(sweep, keep_up);
            sweep?;
            context
                .with_indexes(cohort, stop, |indexes| async move { indexes.mark_swept(name).await })
                .await?;
            kept_up?;
        }
        if self.goal.is_none() {
            let owner = &context.config.id.to_string();
            context
                .with_indexes(cohort, stop, |indexes| async move { indexes.disown(owner).await })
                .await?;
        }
        Ok(outcome)
    }

    async fn refresh(
        &self,
        context: &Context,
        approved: &[String],
        troubled: &mut bool,
        activity: &Arc<Activity>,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        let cohort = &self.cohort;
        let timed = |mut lane| async move {
            let started = Instant::now();
            let lane = &mut lane;
            let outcome = context.with_indexes(cohort, stop, |indexes| async move {
                match &self.goal {
                    Some(goal) => {
                        refresh(context, cohort, &indexes, goal, approved, lane, activity).await
                    }
                    None => empty_out(context, cohort, &indexes).await,
                }
            });
            (outcome.await, started.elapsed())
        };
        activity.set_waiting(self.goal.is_some());
        let (outcome, took) = context.lanes.run(*troubled, timed).await;
        activity.set_waiting(false);
        *troubled = outcome.is_err() || took > SLOW;
        outcome.inspect_err(|problem| {
            // The snapshot is only a short cut, and may be what leaves no room.
            if problem.reason == Reason::ScratchFull && context.scratch.discard(&cohort.id) {
                tracing::warn!(cohort = cohort.id, "dropped the snapshot to free scratch space");
            }
        })
    }
}

/// The cohorts in Redis that belong to the resource and are not on its list.
pub async fn unlisted(context: &Context, spec: &CohortSyncSpec) -> Result<Vec<Cohort>, Problem> {
    let (keys, owner) = (&context.config.keys, &context.config.id.to_string());
    let mut found = Vec::new();
    for (id, entry) in registered_to(&context.redis, &keys.registry, owner).await? {
        if spec.cohorts.iter().all(|listed| listed.id != id) {
            let cohort = Cohort { id, keys: keys.cohort(entry.set)? };
            if Record::read(&context.redis, &cohort.keys)
                .await?
                .owner()
                .is_none_or(|other| other == owner)
            {
                found.push(cohort);
            }
        }
    }
    Ok(found)
}
