//! What to do for one cohort, and doing it once from start to end.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    activity::Activity,
    census::Listed,
    context::{Cohort, Context},
    guard::Limits,
    lanes::Lane,
    refresh::{Outcome, confirm, empty_out, refresh},
    rollback::roll_back,
    source::{Source, Table},
    sweep,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{CohortSpec, CohortSyncSpec, Publish},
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
    /// What to do with it.
    pub work: Work,
}

/// What can be done with a cohort.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// Bring it up to date with its source.
    Refresh(Goal),
    /// Take it out of Redis.
    Prune,
    /// Undo its last publication, in this way.
    RollBack(Publish),
}

/// What a listed cohort should hold, and how to get there.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    /// Where its members come from.
    pub source: Source,
    /// How a version reaches readers.
    pub publish: Publish,
    /// How much a version may change.
    pub limits: Limits,
    /// The resource, and the one that the cohort may be taken from.
    pub claimant: Claimant,
}

/// What one run of a job is given.
pub struct Turn<'a> {
    /// The digests that may be published whatever the limits.
    pub approved: &'a [String],
    /// What the table's list has just said of the cohort.
    pub listed: Listed,
    /// Whether to read the source even if it says that it is unchanged.
    pub must_read: bool,
    /// Called if the run goes on to a sweep, which takes as long as the reverse index is big.
    pub on_sweep: &'a (dyn Fn() + Sync),
    /// The pause between further refreshes while that sweep lasts. With none there are none.
    pub interval: Option<Duration>,
    /// Where its refreshes show how far they have got.
    pub activity: &'a Arc<Activity>,
}

impl<'a> Turn<'a> {
    /// The turn of a command, which nobody watches.
    pub fn once(approved: &'a [String], listed: Listed, activity: &'a Arc<Activity>) -> Self {
        Self { approved, listed, must_read: false, on_sweep: &|| {}, interval: None, activity }
    }
}

impl Job {
    /// The job for a cohort of `spec.cohorts`.
    pub fn listed(
        spec: &CohortSpec,
        assignment: &Assignment<CohortSyncSpec>,
        context: &Context,
        host: &Host,
    ) -> Result<Self, Problem> {
        Self::refreshing(
            spec,
            Source::resolve(spec, &assignment.secrets, host)?,
            assignment,
            context,
        )
    }

    /// The job for a cohort that `table` lists.
    pub fn in_table(
        table: &Arc<Table>,
        id: &str,
        assignment: &Assignment<CohortSyncSpec>,
        context: &Context,
    ) -> Result<Self, Problem> {
        let spec = CohortSpec { id: id.into(), ..CohortSpec::default() };
        Self::refreshing(&spec, Source::in_table(table, id), assignment, context)
    }

    fn refreshing(
        spec: &CohortSpec,
        source: Source,
        assignment: &Assignment<CohortSyncSpec>,
        context: &Context,
    ) -> Result<Self, Problem> {
        let limits = Limits {
            removal: spec.removal_limit.unwrap_or(assignment.spec.removal_limit),
            growth: spec.growth_limit.or(assignment.spec.growth_limit),
        };
        let goal = Goal {
            source,
            publish: assignment.spec.publish,
            limits,
            claimant: Claimant::of(assignment),
        };
        Ok(Self { cohort: context.cohort(&spec.id)?, work: Work::Refresh(goal) })
    }

    /// What the cohort should hold, if the job refreshes it.
    pub fn goal(&self) -> Option<&Goal> {
        match &self.work {
            Work::Refresh(goal) => Some(goal),
            Work::Prune | Work::RollBack(_) => None,
        }
    }

    /// Whether it refreshes a cohort that a table lists.
    pub fn is_in_table(&self) -> bool {
        self.goal().is_some_and(|goal| goal.source.is_in_table())
    }

    /// Does the work, and sweeps the cohort if that is due. A pruned cohort is then forgotten.
    ///
    /// `troubled` says whether the last run was slow or failed, and is set for the next.
    pub async fn run(
        &self,
        context: &Arc<Context>,
        turn: &Turn<'_>,
        troubled: &mut bool,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        if let Some(goal) = self.goal()
            && let Some(unchanged) = confirm(context, &self.cohort, goal, turn).await?
        {
            return Ok(unchanged);
        }
        // Thousands of cohorts wait in this function at once, so the large futures are boxed.
        let mut outcome = self.run_in_lane(context, turn, troubled, stop).await?;
        if outcome.sweep_due.is_some() {
            outcome = Box::pin(self.sweep(outcome, context, turn, troubled, stop)).await?;
        }
        if self.work == Work::Prune {
            let owner = &context.config.id.to_string();
            let disown = || {
                context.with_indexes(&self.cohort, stop, |it| async move { it.disown(owner).await })
            };
            context.lanes.glance(disown).await?;
        }
        Ok(outcome)
    }

    /// Does the sweep that `outcome` asks for. The cohort is still refreshed meanwhile.
    async fn sweep(
        &self,
        mut outcome: Outcome,
        context: &Arc<Context>,
        turn: &Turn<'_>,
        troubled: &mut bool,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        let (cohort, name) = (&self.cohort, &outcome.sweep_due.clone().unwrap_or_default());
        (turn.on_sweep)();
        let swept = CancellationToken::new();
        let sweep = async {
            let _ended = swept.drop_guard_ref();
            sweep::remove_stale(context, cohort, stop).await
        };
        let keep_up = async {
            while let Some(pause) = turn.interval.filter(|_| self.goal().is_some())
                && swept.run_until_cancelled(tokio::time::sleep(pause)).await.is_some()
            {
                let later = self.run_in_lane(context, turn, troubled, stop).await?;
                outcome = outcome.clone().followed_by(later);
            }
            Ok::<_, Problem>(())
        };
        let (sweep, kept_up) = tokio::join!(sweep, keep_up);
        sweep?;
        let mark =
            || context.with_indexes(cohort, stop, |it| async move { it.mark_swept(name).await });
        context.lanes.glance(mark).await?;
        kept_up.map(|()| outcome)
    }

    async fn run_in_lane(
        &self,
        context: &Arc<Context>,
        turn: &Turn<'_>,
        troubled: &mut bool,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        let (cohort, activity, was_troubled) = (&self.cohort, turn.activity, *troubled);
        activity.begin_waiting();
        let timed = |lane, reading| async move {
            let started = Instant::now();
            if self.goal().is_some() {
                activity.begin_reading(reading)
            } else {
                activity.end_reading()
            }
            (self.run_under_lease(context, turn, lane, stop).await, started.elapsed())
        };
        let (outcome, took) = context.lanes.run(was_troubled, self.is_in_table(), timed).await;
        activity.end_reading();
        *troubled = outcome.is_err() || took > SLOW;
        outcome.inspect_err(|problem| {
            // The snapshot is only a short cut, and may be what leaves no room.
            if problem.reason == Reason::ScratchFull && context.scratch.discard_snapshot(&cohort.id)
            {
                tracing::warn!(cohort = cohort.id, "dropped the snapshot to free scratch space");
            }
        })
    }

    async fn run_under_lease(
        &self,
        context: &Arc<Context>,
        turn: &Turn<'_>,
        mut lane: Lane<'_>,
        stop: &CancellationToken,
    ) -> Result<Outcome, Problem> {
        let (cohort, lane) = (&self.cohort, &mut lane);
        let work = context.with_indexes(cohort, stop, |indexes| async move {
            match &self.work {
                Work::Refresh(goal) => {
                    Box::pin(refresh(context, cohort, &indexes, goal, turn, lane)).await
                }
                Work::Prune => Box::pin(empty_out(context, cohort, &indexes)).await,
                Work::RollBack(how) => Box::pin(roll_back(context, cohort, &indexes, *how)).await,
            }
        });
        work.await
    }
}
