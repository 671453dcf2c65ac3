//! Running one cohort's job again and again.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    activity::{Activity, STEP},
    census::Listed,
    context::Context,
    job::{Job, Turn, Work},
    refresh::{Action, Outcome},
};
use crate::{
    api::{self, Problem, Reason},
    engine::{PROGRESS_LIMIT, ProgressClock},
    store::Backoff,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// What decides when a job runs. A change to these lets a running refresh finish.
#[derive(Clone, Debug, PartialEq)]
pub struct Cues {
    /// From the start of one refresh to the start of the next.
    pub interval: Duration,
    /// The digests that may be published whatever the limits.
    pub approved: Arc<[String]>,
    /// The value of `weir.dev/sync`. A new one starts a refresh.
    pub sync: Option<Arc<str>>,
    /// Whether a version of the cohort is held. A new approval then starts a refresh.
    pub is_held: bool,
    /// For a table's cohort, what the last list said of it. Each new list starts a refresh.
    pub listed: Listed,
    /// Whether Redis passed its last survey. When it does again, a failed job need not wait.
    pub redis_is_well: bool,
    /// That of Redis's masters. A new one may have lost writes, and starts a refresh.
    pub lineage: Arc<str>,
}

/// News of one task.
#[derive(Debug)]
pub struct News {
    /// The job, whose address tells this task from an earlier one for the same cohort.
    pub job: Arc<Job>,
    /// What happened.
    pub event: Event,
}

/// What happened to a task.
#[derive(Debug)]
pub enum Event {
    /// It is waiting for a sweep.
    Sweeping,
    /// Its refresh stands still, or with None has moved again.
    Stalled(Option<Problem>),
    /// A run ended. It had seen this value of `weir.dev/sync`.
    Ended(Result<Outcome, Problem>, Option<Arc<str>>),
}

/// Runs `job` on its cues until `stop`, or until it has pruned its cohort.
pub async fn repeat(
    context: Arc<Context>,
    job: Arc<Job>,
    mut cues: watch::Receiver<Cues>,
    news: mpsc::UnboundedSender<News>,
    stop: CancellationToken,
) {
    let tell = |event| drop(news.send(News { job: job.clone(), event }));
    let mut retries = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    let mut troubled = false;
    loop {
        // The first survey may still be under way.
        let surveyed =
            async { cues.wait_for(|cues| !cues.lineage.is_empty()).await.map(|it| it.clone()) };
        let Some(Ok(seen)) = stop.run_until_cancelled(surveyed).await else { return };
        let (started, activity) = (Instant::now(), Arc::default());
        let turn = Turn {
            on_sweep: &|| tell(Event::Sweeping),
            // The version of a table's cohort would be out of date by then.
            interval: Some(seen.interval).filter(|_| seen.listed.version.is_none()),
            ..Turn::once(&seen.approved, seen.listed, &activity)
        };
        let run = async {
            tokio::select! {
                outcome = job.run(&context, &turn, &mut troubled, &stop) => outcome,
                never = watch_progress(&context, &job, &activity, |stall| tell(Event::Stalled(stall))) => never,
            }
        };
        let outcome = Box::pin(run).await;
        if stop.is_cancelled() {
            return;
        }
        log(&context, &job, &outcome, started.elapsed());
        let retry = outcome.is_err().then(|| (Instant::now(), retries.next_pause()));
        if retry.is_none() {
            retries.reset();
        }
        let held = outcome.as_ref().is_ok_and(|outcome| outcome.hold().is_some());
        tell(Event::Ended(outcome, seen.sync.clone()));
        if job.work == Work::Prune && retry.is_none() {
            return;
        }

        let mut redis_was_well = seen.redis_is_well;
        loop {
            let now = cues.borrow_and_update().clone();
            let recovered = retry.is_some() && now.redis_is_well && !redis_was_well;
            let may_have_lost_writes = now.lineage != seen.lineage;
            if now.sync != seen.sync
                || may_have_lost_writes
                || recovered
                || now.listed != seen.listed
                || ((held || now.is_held) && now.approved != seen.approved)
            {
                break;
            }
            redis_was_well = now.redis_is_well;
            let due = retry
                .map_or(started + now.interval, |(failed, pause)| failed + pause.min(now.interval));
            tokio::select! {
                () = sleep_until(due), if retry.is_some() || !job.is_in_table() => break,
                Ok(()) = cues.changed() => {}
                () = stop.cancelled() => return,
            }
        }
    }
}

/// Tells when a run begins or ceases to stand still.
async fn watch_progress<Never>(
    context: &Context,
    job: &Job,
    activity: &Activity,
    tell: impl Fn(Option<Problem>),
) -> Never {
    let limit = job.goal().map_or(PROGRESS_LIMIT, |goal| goal.source.patience());
    let (mut clock, mut was_stalled) = (ProgressClock::default(), false);
    loop {
        clock.observe(activity.mark(&context.lanes));
        let is_stalled = clock.has_stalled(limit);
        if is_stalled != was_stalled {
            let message = format!(
                "Its refresh has read fewer than {STEP} members in {}. Check its source, and that nothing else runs this resource. If it waits behind other cohorts, raise diff.memory.",
                api::Duration(limit)
            );
            tell(is_stalled.then(|| Problem::new(Reason::NoProgress, message)));
        }
        was_stalled = is_stalled;
        sleep(Duration::from_secs(1)).await;
    }
}

fn log(context: &Context, job: &Job, outcome: &Result<Outcome, Problem>, took: Duration) {
    let (resource, cohort) = (&context.config.id.to_string(), &job.cohort.id);
    match outcome {
        Ok(outcome) => match &outcome.action {
            Action::Unchanged => tracing::debug!(resource, cohort, ?took, "unchanged"),
            Action::Held(hold) | Action::RolledBack { hold, .. } => {
                tracing::warn!(resource, cohort, "{}", hold.problem)
            }
            Action::Published { added, removed, repaired } => {
                let repaired = repaired.map(|damage| damage.name());
                tracing::info!(
                    resource,
                    cohort,
                    added,
                    removed,
                    members = outcome.members,
                    repaired,
                    ?took,
                    "published"
                );
            }
        },
        Err(problem) => tracing::warn!(resource, cohort, "{problem}"),
    }
}
