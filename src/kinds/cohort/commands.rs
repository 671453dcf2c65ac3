//! The one-off commands: `weir run --once`, and those on a resource's cohorts.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    census::{Census, Listed, table_of},
    check::check_redis,
    config::Config,
    context::Context,
    job::{Job, Turn, Work},
    preview,
    refresh::{Action, Outcome},
    verify::verify,
    worker::Call,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{CohortStatus, CohortSyncSpec},
    },
    engine::{Assignment, Command, Finding, Host},
    store::Backoff,
};

const ATTEMPTS: usize = 4;
/// A page of them fits an answer in status, whatever their ids.
const STATUSES_AT_ONCE: usize = 1000;

/// A worker in this process. Commands share its memory, its snapshots and its bounds.
#[derive(Clone)]
pub struct Running {
    pub context: Arc<Context>,
    pub calls: mpsc::UnboundedSender<Call>,
}

/// One cohort's job, or why it has none.
pub struct Order {
    pub id: String,
    pub job: Result<Job, Problem>,
    pub listed: Listed,
}

/// One command under way.
#[derive(Clone)]
pub struct Session {
    pub context: Arc<Context>,
    pub assignment: Assignment<CohortSyncSpec>,
    pub approved: Arc<[String]>,
    pub stop: CancellationToken,
    host: Arc<Host>,
    calls: Option<mpsc::UnboundedSender<Call>>,
}

impl Session {
    /// A command beside the `running` worker, if that has the same settings.
    pub fn new(
        assignment: Assignment<CohortSyncSpec>,
        host: Host,
        running: Option<Running>,
        stop: CancellationToken,
    ) -> Result<Self, Problem> {
        let config = Config::of(&assignment)?;
        let (context, calls) = match running.filter(|it| it.context.config == config) {
            Some(Running { context, calls }) => (context, Some(calls)),
            None => (Context::new(config, &host)?, None),
        };
        let approved = assignment.approvals().into();
        Ok(Self { context, assignment, approved, stop, host: host.into(), calls })
    }

    /// Runs each cohort's job once. It needs only the cohorts' leases, so it can run beside a worker.
    pub async fn run_once(&self) -> Result<Vec<Finding>, Problem> {
        self.check_redis().await?;
        let accepted = async {
            let census = self.census().await?;
            census.accept(&self.context, &self.stop).await.map(|()| census)
        };
        let (census, mut rest) = split(accepted.await);
        let mut orders = self.orders(&census, None)?;
        rest.extend(census.hold.map(|hold| Err(hold.problem)));
        for cohort in census.unlisted {
            let id = cohort.id.clone();
            match self.assignment.spec.prune {
                true => orders.push(Order {
                    id,
                    job: Ok(Job { cohort, work: Work::Prune }),
                    listed: Listed::default(),
                }),
                false => {
                    rest.push(Ok(format!("cohort {id:?}: orphaned; set prune: true to remove it")))
                }
            }
        }
        let findings = self.side_by_side(orders, |it, job, listed| async move {
            it.run(&job, listed, false).await
        });
        Ok(findings.await.into_iter().map(name_cohort).chain(rest).collect())
    }

    /// Runs a command of the command line.
    pub async fn command(self, command: Command) -> Result<Vec<Finding>, Problem> {
        match command {
            Command::Verify { repair, cohort } => {
                self.check_redis().await?;
                let (census, rest) = split(self.census_for(cohort.as_deref()).await);
                let orders = self
                    .orders(&census, cohort.as_deref())
                    .map_err(|unknown| first_problem(&rest).unwrap_or(unknown))?;
                let findings = self.side_by_side(orders, |it, job, listed| async move {
                    verify(&it, &job, listed, repair).await
                });
                Ok(findings.await.into_iter().map(name_cohort).chain(rest).collect())
            }
            Command::Diff { cohort } => preview::diff(&self, cohort.as_deref()).await,
            Command::Sync { cohort } => self.sync(cohort).await,
            Command::Approve { cohort, digest } => {
                let status = self.statuses(Some(&cohort)).await?.pop();
                let held = status
                    .and_then(|it| it.held_digest)
                    .filter(|it| digest.as_ref().is_none_or(|given| given == it));
                let held = held.ok_or_else(|| refusal(format!("Cohort {cohort:?} has no such version waiting. weir status shows what is held.")))?;
                Self { approved: [held].into(), ..self }.sync(cohort).await
            }
            Command::RollBack { cohort: id } => {
                self.check_redis().await?;
                let job = Job {
                    cohort: self.context.cohort(&id)?,
                    work: Work::RollBack(self.assignment.spec.publish),
                };
                Ok(vec![name_cohort((id, self.run(&job, Listed::default(), false).await))])
            }
            Command::ListCohorts { cohort, after } => {
                let statuses = self.statuses(cohort.as_deref()).await?.into_iter();
                let page = statuses.filter(|it| after.as_ref().is_none_or(|after| it.id > *after));
                // A message may have a kilobyte.
                let page = page.map(|it| CohortStatus {
                    message: it.message.filter(|_| cohort.is_some()),
                    digest: None,
                    ..it
                });
                Ok(page
                    .take(STATUSES_AT_ONCE)
                    .map(|it| Ok(serde_json::json!(it).to_string()))
                    .collect())
            }
            _ => Ok(Command::unsupported()),
        }
    }

    async fn sync(&self, id: String) -> Result<Vec<Finding>, Problem> {
        self.check_redis().await?;
        let orders = self.orders(&self.census_for(Some(&id)).await?, Some(&id))?;
        let findings =
            self.side_by_side(
                orders,
                |it, job, listed| async move { it.run(&job, listed, true).await },
            );
        Ok(findings.await.into_iter().map(name_cohort).collect())
    }

    /// How the running worker's cohorts are, or `only` one of them.
    async fn statuses(&self, only: Option<&str>) -> Result<Vec<CohortStatus>, Problem> {
        let (reply, replied) = oneshot::channel();
        // With no worker, or one that has stopped, `reply` is dropped here.
        let _ = self.calls.as_ref().is_some_and(|calls| calls.send(Call::Statuses(reply)).is_ok());
        let mut statuses = replied.await.map_err(|_| {
            refusal("Only a worker that is at work can tell. Name the resource as cohortsync/NAME, with no -f, and resume it if it is suspended.")
        })?;
        statuses.retain(|status| only.is_none_or(|id| status.id == id));
        only.filter(|_| statuses.is_empty()).map_or(Ok(statuses), |id| Err(unknown(id)))
    }

    async fn check_redis(&self) -> Result<(), Problem> {
        match check_redis(&self.context.config).await {
            Err(doubt) if doubt.reason == Reason::StoreUnverified => tracing::warn!("{doubt}"),
            checked => checked?,
        }
        Ok(())
    }

    async fn census(&self) -> Result<Census, Problem> {
        Census::take(&self.context, &self.assignment, table_of(&self.assignment)?).await
    }

    /// As much of a census as it takes to find `only` one cohort, or else all.
    pub async fn census_for(&self, only: Option<&str>) -> Result<Census, Problem> {
        match only.is_some_and(|id| self.assignment.spec.listed().iter().any(|it| it.id == id)) {
            true => Ok(Census::default()),
            false => self.census().await,
        }
    }

    /// The cohorts of the spec and of the table, or `only` one of them.
    pub fn orders(&self, census: &Census, only: Option<&str>) -> Result<Vec<Order>, Problem> {
        let (assignment, context) = (&self.assignment, &self.context);
        let in_spec = assignment.spec.listed().iter();
        let in_spec = in_spec.map(|it| {
            (&it.id, Job::listed(it, assignment, context, &self.host), Listed::default())
        });
        let chosen = in_spec
            .chain(census.jobs(assignment, context))
            .filter(|(id, ..)| only.is_none_or(|only| *id == only));
        let orders: Vec<_> =
            chosen.map(|(id, job, listed)| Order { id: id.clone(), job, listed }).collect();
        match only.filter(|_| orders.is_empty()) {
            Some(id) => Err(census.hold.clone().map_or(unknown(id), |hold| hold.problem)),
            None => Ok(orders),
        }
    }

    /// Runs `work` on each job in a task of its own. Returns each cohort's id with what came of it.
    pub async fn side_by_side<
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    >(
        &self,
        orders: Vec<Order>,
        work: impl Fn(Arc<Self>, Job, Listed) -> F,
    ) -> Vec<(String, Result<T, Problem>)> {
        let session = Arc::new(self.clone());
        let tasks = orders.into_iter().map(|Order { id, job, listed }| {
            let work = job.map(|job| Box::pin(work(session.clone(), job, listed)));
            AbortOnDropHandle::new(tokio::spawn(async move { (id, async { work?.await }.await) }))
        });
        let ended = join_all(Vec::from_iter(tasks)).await.into_iter();
        ended
            .map(|task| task.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
            .collect()
    }

    /// Runs `job`, and tells the running worker how the cohort stands then.
    pub async fn run(&self, job: &Job, listed: Listed, must_read: bool) -> Finding {
        let activity = Arc::default();
        let turn = &Turn { must_read, ..Turn::once(&self.approved, listed, &activity) };
        let run = || async move { job.run(&self.context, turn, &mut false, &self.stop).await };
        let outcome = self.again_if_disturbed(job, run).await;
        if let Some(calls) = self.calls.as_ref().filter(|_| outcome.is_ok() || job.goal().is_some())
        {
            let _ = calls.send(Call::Ran(job.cohort.id.clone(), outcome.clone()));
        }
        describe(job, outcome?)
    }

    /// Makes `attempt`, and again a few times if Redis changes under it.
    pub async fn again_if_disturbed<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        job: &Job,
        attempt: impl Fn() -> F,
    ) -> Result<T, Problem> {
        let mut pauses = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        let mut attempts = 1..ATTEMPTS;
        loop {
            match attempt().await {
                Err(problem)
                    if problem.reason == Reason::RefreshDisturbed && attempts.next().is_some() =>
                {
                    tracing::warn!(cohort = job.cohort.id, "{problem}");
                    if !pauses.wait(&self.stop).await {
                        return Err(problem);
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

/// A census that failed is a finding, and the spec's own cohorts still have their turn.
pub fn split(census: Result<Census, Problem>) -> (Census, Vec<Finding>) {
    census.map_or_else(
        |problem| (Census::default(), vec![Err(problem)]),
        |census| (census, Vec::new()),
    )
}

pub fn first_problem(findings: &[Finding]) -> Option<Problem> {
    findings.iter().find_map(|finding| finding.clone().err())
}

pub fn name_cohort((id, finding): (String, Finding)) -> Finding {
    finding
        .map(|told| format!("cohort {id:?}: {told}"))
        .map_err(|problem| problem.about(format_args!("Cohort {id:?}")))
}

fn refusal(message: impl Into<String>) -> Problem {
    Problem::new(Reason::CommandRefused, message)
}

fn unknown(id: &str) -> Problem {
    refusal(format!("No cohort has the id {id:?}. weir status with --cohorts lists them."))
}

fn describe(job: &Job, Outcome { action, members, .. }: Outcome) -> Finding {
    Ok(match action {
        Action::Held(hold) => return Err(hold.problem),
        Action::Unchanged => format!("{members} members, unchanged"),
        Action::Published { removed, .. } if job.work == Work::Prune => {
            format!("pruned, {removed} members removed")
        }
        Action::Published { added, removed, repaired } => {
            let repair =
                repaired.map(|damage| format!("; {}: {}", damage.name(), damage.describe()));
            format!(
                "{members} members, {added} added, {removed} removed{}",
                repair.unwrap_or_default()
            )
        }
        Action::RolledBack { added, removed, hold } => {
            let done = match added + removed {
                0 => format!("already rolled back, to {members} members"),
                _ => format!("rolled back to {members} members, {added} added, {removed} removed"),
            };
            format!(
                "{done}. The undone version is held until the source gives another, or you approve {}",
                hold.digest
            )
        }
    })
}
