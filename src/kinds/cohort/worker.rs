//! A running worker: on standby, or active with a task for each cohort.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    context::{Cohort, Context},
    job::unlisted,
    roster::Roster,
    status::overview,
};
use crate::{
    api::{Problem, Reason, Role, Safety, annotation, cohort_sync::CohortSyncSpec},
    engine::{Assignment, Edits, Host, Report, Reporter, Standing, Worker},
};

const CENSUS_RETRY: Duration = Duration::from_secs(1);

type Census = Result<Vec<Cohort>, Problem>;

/// Runs until the worker is stopped.
pub async fn run(context: Arc<Context>, worker: Worker<CohortSyncSpec>) {
    let Worker { mut edits, host, reporter, stop } = worker;
    let (standing, standings) = watch::channel(Standing::default());
    let election = context.config.election(&context.redis);
    // The lease is kept until every cohort's task has ended.
    let resign = CancellationToken::new();
    let observe = |new| drop(standing.send_replace(new));
    let campaign = election.campaign(&resign, observe, |_| std::future::pending());
    let mut supervisor = Supervisor {
        assignment: edits.current(),
        standing: Standing::default(),
        roster: Roster::new(context.clone()),
        unlisted: None,
        context,
        host: &host,
    };
    let serve = async {
        stop.run_until_cancelled(supervisor.serve(edits, standings, &reporter)).await;
        supervisor.roster.disband().await;
        resign.cancel();
    };
    tokio::join!(campaign, serve);
}

struct Supervisor<'a> {
    context: Arc<Context>,
    host: &'a Host,
    assignment: Assignment<CohortSyncSpec>,
    standing: Standing,
    roster: Roster,
    /// The cohorts in Redis that are off this assignment's list. None until they have been looked for.
    unlisted: Option<Census>,
}

impl Supervisor<'_> {
    async fn serve(
        &mut self,
        mut edits: Edits<CohortSyncSpec>,
        mut standings: watch::Receiver<Standing>,
        reporter: &Reporter,
    ) {
        let mut census = self.census_after(Duration::ZERO);
        loop {
            reporter.publish(self.report());
            let active = self.is_active();
            tokio::select! {
                edited = edits.next() => {
                    self.assignment = edited;
                    (self.unlisted, census) = (None, self.census_after(Duration::ZERO));
                }
                Ok(()) = standings.changed() => {
                    self.standing = standings.borrow_and_update().clone();
                    if self.is_active() != active {
                        self.roster.disband().await;
                        (self.unlisted, census) = (None, self.census_after(Duration::ZERO));
                    }
                }
                found = &mut census, if active => {
                    census = self.census_after(if found.is_ok() { self.assignment.spec.interval.0 } else { CENSUS_RETRY });
                    self.unlisted = Some(found);
                }
                pruned = self.roster.hear() => {
                    if let Some(Ok(unlisted)) = &mut self.unlisted {
                        unlisted.retain(|cohort| !pruned.contains(&cohort.id));
                    }
                    continue;
                }
            }
            if self.is_active() {
                let unlisted = self.unlisted.as_ref().and_then(|census| census.as_deref().ok());
                self.roster.follow(
                    &self.assignment,
                    unlisted.unwrap_or_default(),
                    self.host,
                    &self.standing,
                );
            }
        }
    }

    fn is_active(&self) -> bool {
        self.standing.role == Role::Active
    }

    fn census_after(&self, pause: Duration) -> BoxFuture<'static, Census> {
        let (context, spec) = (self.context.clone(), self.assignment.spec.clone());
        tokio::time::sleep(pause).then(|()| async move { unlisted(&context, &spec).await }).boxed()
    }

    fn report(&self) -> Report {
        if !self.standing.is_known() {
            return Report::starting();
        }
        let (role, safety) = (self.standing.role, self.standing.safety.clone());
        let store_problem = self.standing.problem().or_else(|| match &safety {
            Safety::Unsafe(problem) => Some(problem.clone()),
            Safety::Safe | Safety::Unverified(_) | Safety::Unknown => None,
        });
        let report = Report { role, safety, is_syncing: true, ..Report::default() };
        if !self.is_active() {
            return Report { problem: store_problem, ..report };
        }
        let sync = self.assignment.annotation(annotation::SYNC);
        let overview = overview(self.roster.health());
        let census_problem = match &self.unlisted {
            None if self.assignment.spec.prune => {
                Some(Problem::new(Reason::Loading, "Looking for cohorts to prune."))
            }
            Some(Err(problem)) => Some(problem.clone()),
            _ => None,
        };
        Report {
            problem: store_problem.or(overview.problem).or(census_problem),
            summary: overview.summary,
            is_syncing: sync.is_some_and(|sync| !self.roster.has_handled(sync)),
            awaiting_approval: overview
                .detail
                .cohorts
                .iter()
                .filter_map(|it| it.held_digest.clone())
                .collect(),
            notice: self.roster.notice.clone(),
            ..report.with_detail(&overview.detail)
        }
    }
}
