//! The one-off commands: `weir run --once` and `weir check --connect`.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use tokio_util::sync::CancellationToken;

use super::{
    context::{Context, Setup},
    job::{Job, Turn, approvals, unlisted},
    refresh::{Action, Outcome},
    source::Source,
};
use crate::{
    api::{Problem, Reason, cohort_sync::CohortSyncSpec},
    store::{Backoff, lease::Standing},
    worker::{Finding, Host, Order, Safety},
};

const ATTEMPTS: usize = 4;
const SOURCES_CHECKED_AT_ONCE: usize = 16;

/// Runs each cohort's job once. It needs only the cohorts' leases, so it can run beside a worker.
pub async fn run(
    order: &Order<CohortSyncSpec>,
    host: &Host,
    stop: &CancellationToken,
) -> Result<Vec<Finding>, Problem> {
    let context = Context::new(Setup::of(order)?, host)?;
    check_redis(&context.setup).await?;
    let approved = approvals(order);
    let mut jobs = Vec::new();
    let mut orphans = Vec::new();
    for spec in &order.spec.cohorts {
        jobs.push((spec.id.clone(), Job::listed(spec, order, &context.setup, host)));
    }
    for cohort in unlisted(&context, &order.spec).await? {
        match order.spec.prune {
            true => jobs.push((cohort.id.clone(), Ok(Job { cohort, goal: None }))),
            false => orphans.push(Ok(format!(
                "cohort {:?}: orphaned; set prune: true to remove it",
                cohort.id
            ))),
        }
    }
    let runs = jobs.into_iter().map(|(id, job)| {
        let (context, approved, stop) = (context.clone(), approved.clone(), stop.clone());
        tokio::spawn(async move {
            let told = async { run_job(&job?, &context, &approved, &stop).await }.await;
            told.map(|told| format!("cohort {id:?}: {told}"))
                .map_err(|problem| problem.about(format_args!("Cohort {id:?}")))
        })
    });
    let findings = join_all(runs).await.into_iter();
    Ok(findings
        .map(|run| run.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
        .chain(orphans)
        .collect())
}

/// Runs `job`, and again a few times if Redis changes under it.
pub async fn run_job(
    job: &Job,
    context: &Arc<Context>,
    approved: &[String],
    stop: &CancellationToken,
) -> Finding {
    let mut pauses = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
    let mut attempts = 1..ATTEMPTS;
    loop {
        match job
            .run(context, Turn { approved, troubled: &mut false, on_sweep: &|| {} }, stop)
            .await
        {
            Err(problem)
                if problem.reason == Reason::RefreshDisturbed && attempts.next().is_some() =>
            {
                tracing::warn!(cohort = job.cohort.id, "{problem}");
                if !pauses.wait(stop).await {
                    return Err(problem);
                }
            }
            outcome => return describe(job, outcome?),
        }
    }
}

fn describe(job: &Job, Outcome { action, members, .. }: Outcome) -> Finding {
    match action {
        Action::Held(hold) => Err(hold.problem),
        Action::Unchanged => Ok(format!("{members} members, unchanged")),
        Action::Published { removed, .. } if job.goal.is_none() => {
            Ok(format!("pruned, {removed} members removed"))
        }
        Action::Published { added, removed, repaired } => {
            let repair =
                repaired.map(|damage| format!("; {}: {}", damage.name(), damage.describe()));
            Ok(format!(
                "{members} members, {added} added, {removed} removed{}",
                repair.unwrap_or_default()
            ))
        }
    }
}

/// Checks Redis, the keys and every source.
pub async fn check(order: &Order<CohortSyncSpec>, host: &Host) -> Vec<Problem> {
    let setup = Setup::of(order);
    let redis = async { check_redis(&setup.clone()?).await }.await;
    let checks = order.spec.cohorts.iter().map(|spec| {
        let setup = setup.as_ref().ok();
        async move {
            let checked = async {
                setup.map(|setup| setup.keys.cohort(setup.keys.set_of(&spec.id))).transpose()?;
                Source::resolve(spec, &order.secrets, host)?.check().await
            };
            checked.await.map_err(|problem| problem.about(format_args!("Cohort {:?}", spec.id)))
        }
    });
    let checks: Vec<_> = checks.collect();
    let cohorts: Vec<_> = stream::iter(checks).buffered(SOURCES_CHECKED_AT_ONCE).collect().await;
    [redis].into_iter().chain(cohorts).filter_map(Result::err).collect()
}

async fn check_redis(setup: &Setup) -> Result<(), Problem> {
    match Standing::survey(&setup.redis(), &setup.keys.election).await? {
        Safety::Unsafe(problem) => Err(problem),
        Safety::Safe | Safety::Unknown => Ok(()),
    }
}
