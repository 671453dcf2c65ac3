//! The one-off commands: `weir run --once`, `weir verify` and `weir check --connect`.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    config::Config,
    context::Context,
    job::{Job, Turn, unlisted},
    refresh::{Action, Outcome},
    source::Source,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{CohortSpec, CohortSyncSpec},
    },
    engine::{Assignment, Finding, Host},
    store::{
        Backoff,
        redis::{Script, WhenFull},
    },
};

const ATTEMPTS: usize = 4;
const SOURCES_CHECKED_AT_ONCE: usize = 16;

type Jobs = Vec<(String, Result<Job, Problem>)>;

/// Runs each cohort's job once. It needs only the cohorts' leases, so it can run beside a worker.
pub async fn run(
    assignment: &Assignment<CohortSyncSpec>,
    host: &Host,
    stop: &CancellationToken,
) -> Result<Vec<Finding>, Problem> {
    let (context, mut jobs) = prepare(assignment, host).await?;
    let mut orphans = Vec::new();
    for cohort in unlisted(&context, &assignment.spec).await? {
        let id = cohort.id.clone();
        match assignment.spec.prune {
            true => jobs.push((id, Ok(Job { cohort, goal: None }))),
            false => {
                orphans.push(Ok(format!("cohort {id:?}: orphaned; set prune: true to remove it")))
            }
        }
    }
    let findings = side_by_side(jobs, |job| {
        let (context, approved, stop) = (context.clone(), assignment.approvals(), stop.clone());
        async move { run_job(&job, &context, &approved, &stop).await }
    });
    Ok(findings.await.into_iter().chain(orphans).collect())
}

/// Verifies each listed cohort, and with `repair` rebuilds those that differ.
pub async fn verify(
    assignment: &Assignment<CohortSyncSpec>,
    host: &Host,
    repair: bool,
    stop: &CancellationToken,
) -> Result<Vec<Finding>, Problem> {
    let (context, jobs) = prepare(assignment, host).await?;
    let findings = side_by_side(jobs, |job| {
        let (context, approved, stop) = (context.clone(), assignment.approvals(), stop.clone());
        async move { super::verify::verify(&job, &context, repair, &approved, &stop).await }
    });
    Ok(findings.await)
}

async fn prepare(
    assignment: &Assignment<CohortSyncSpec>,
    host: &Host,
) -> Result<(Arc<Context>, Jobs), Problem> {
    let context = Context::new(Config::of(assignment)?, host)?;
    match check_redis(&context.config).await {
        Err(doubt) if doubt.reason == Reason::StoreUnverified => tracing::warn!("{doubt}"),
        checked => checked?,
    }
    let job =
        |spec: &CohortSpec| (spec.id.clone(), Job::listed(spec, assignment, &context.config, host));
    let jobs = assignment.spec.cohorts.iter().map(job).collect();
    Ok((context, jobs))
}

/// Runs `work` on each job in a task of its own, and names the cohort in each finding.
async fn side_by_side<F: Future<Output = Finding> + Send + 'static>(
    jobs: Jobs,
    work: impl Fn(Job) -> F,
) -> Vec<Finding> {
    let tasks = jobs.into_iter().map(|(id, job)| {
        let work = job.map(&work);
        AbortOnDropHandle::new(tokio::spawn(async move {
            let told = async { work?.await }.await.map(|told| format!("cohort {id:?}: {told}"));
            told.map_err(|problem| problem.about(format_args!("Cohort {id:?}")))
        }))
    });
    let ended = join_all(tasks).await.into_iter();
    ended
        .map(|task| task.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
        .collect()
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
            .run(
                context,
                Turn {
                    approved,
                    troubled: &mut false,
                    on_sweep: &|| {},
                    interval: None,
                    activity: &Default::default(),
                },
                stop,
            )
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
pub async fn check(assignment: &Assignment<CohortSyncSpec>, host: &Host) -> Vec<Problem> {
    let config = Config::of(assignment);
    let redis = async { check_redis(&config.clone()?).await }.await;
    let checks = assignment.spec.cohorts.iter().map(|spec| {
        let config = config.as_ref().ok();
        async move {
            let checked = async {
                config
                    .map(|config| config.keys.cohort(config.keys.set_of(&spec.id)))
                    .transpose()?;
                Source::resolve(spec, &assignment.secrets, host)?.check().await
            };
            checked.await.map_err(|problem| problem.about(format_args!("Cohort {:?}", spec.id)))
        }
    });
    let checks: Vec<_> = checks.collect();
    let cohorts: Vec<_> = stream::iter(checks).buffered(SOURCES_CHECKED_AT_ONCE).collect().await;
    [redis].into_iter().chain(cohorts).filter_map(Result::err).collect()
}

async fn check_redis(config: &Config) -> Result<(), Problem> {
    /// A refresh writes to many slots at once, which a sharding proxy refuses.
    static ACROSS_SLOTS: Script = Script::new(WhenFull::Run, "", "return 1");
    let redis = config.redis();
    let safety = config.election(&redis).survey().await?.safety();
    if !redis.is_cluster() {
        ACROSS_SLOTS.run::<()>(&redis, &[b"weir:{a}", b"weir:{b}"], None::<u8>).await?;
    }
    safety.problem().cloned().map_or(Ok(()), Err)
}
