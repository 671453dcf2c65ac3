//! A running worker: on standby, or active with a task for each cohort.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    census::{Census, table_of},
    context::Context,
    metrics::Metrics,
    refresh::Outcome,
    roster::{Roster, Round},
    source::Table,
    status::overview,
};
use crate::{
    api::{
        Problem, Reason, Role, Safety, annotation,
        cohort_sync::{CohortStatus, CohortSyncSpec},
    },
    engine::{Assignment, Edits, Host, Report, Reporter, Standing, Worker},
    store::Backoff,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// What a command asks of the worker that it runs beside.
pub enum Call {
    /// How each cohort is.
    Statuses(oneshot::Sender<Vec<CohortStatus>>),
    /// The command has run a job for the cohort with this id.
    Ran(String, Result<Outcome, Problem>),
}

/// Runs until the worker is stopped.
pub async fn run(
    context: Arc<Context>,
    calls: mpsc::UnboundedReceiver<Call>,
    worker: Worker<CohortSyncSpec>,
) {
    let Worker { mut edits, host, reporter, stop } = worker;
    let (standing, standings) = watch::channel(Standing::default());
    let election = context.config.election(&context.redis);
    // The lease is kept until every cohort's task has ended.
    let resign = CancellationToken::new();
    let observe = |new| drop(standing.send_replace(new));
    let campaign = election.campaign(&resign, observe, |_| std::future::pending());
    let assignment = edits.current();
    let mut supervisor = Supervisor {
        table: table_of(&assignment),
        assignment,
        standing: Standing::default(),
        roster: Roster::new(context.clone()),
        round: Round::default(),
        census_ended: None,
        retries: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
        metrics: Metrics::default(),
        context,
        host: &host,
    };
    let serve = async {
        stop.run_until_cancelled(supervisor.serve(edits, standings, calls, &reporter)).await;
        supervisor.roster.disband().await;
        resign.cancel();
    };
    tokio::join!(campaign, serve);
}

struct Supervisor<'a> {
    context: Arc<Context>,
    host: &'a Host,
    assignment: Assignment<CohortSyncSpec>,
    /// Kept over edits that leave it as it is, with its connections.
    table: Result<Option<Arc<Table>>, Problem>,
    standing: Standing,
    roster: Roster,
    /// The last census that succeeded.
    round: Round,
    /// How the last census of this assignment ended, if one has.
    census_ended: Option<Result<(), Problem>>,
    retries: Backoff,
    metrics: Metrics,
}

/// A census, and when it began.
type Counting = BoxFuture<'static, (Instant, Result<Census, Problem>)>;

impl Supervisor<'_> {
    async fn serve(
        &mut self,
        mut edits: Edits<CohortSyncSpec>,
        mut standings: watch::Receiver<Standing>,
        mut calls: mpsc::UnboundedReceiver<Call>,
        reporter: &Reporter,
    ) {
        let mut census = self.census_at(Instant::now());
        loop {
            reporter.publish(self.report());
            let active = self.is_active();
            tokio::select! {
                edited = edits.next() => {
                    self.take_edit(edited);
                    census = self.census_at(Instant::now());
                }
                Ok(()) = standings.changed() => {
                    self.standing = standings.borrow_and_update().clone();
                    if self.is_active() != active {
                        self.roster.disband().await;
                        (self.round, self.census_ended) = (Round::default(), None);
                        census = self.census_at(Instant::now());
                    }
                }
                (began, found) = &mut census, if active => {
                    let next = self.take_census(began, found);
                    census = self.census_at(next);
                }
                pruned = self.roster.hear() => {
                    self.round.census.unlisted.retain(|cohort| !pruned.contains(&cohort.id));
                    continue;
                }
                Some(call) = calls.recv() => {
                    self.answer(call);
                    continue;
                }
            }
            if self.is_active() {
                self.roster.follow(&self.assignment, &self.round, self.host, &self.standing);
            }
        }
    }

    fn is_active(&self) -> bool {
        self.standing.role == Role::Active
    }

    /// The table's cohorts go on until the next census. Nothing is pruned before that.
    fn take_edit(&mut self, edited: Assignment<CohortSyncSpec>) {
        let table = table_of(&edited);
        if table != self.table {
            (self.table, self.round) = (table, Round::default());
        }
        self.round.census.unlisted.clear();
        (self.assignment, self.census_ended) = (edited, None);
    }

    /// Returns when the next one is due.
    fn take_census(&mut self, began: Instant, found: Result<Census, Problem>) -> Instant {
        let interval = self.assignment.spec.interval.0;
        self.census_ended = Some(found.as_ref().map(drop).map_err(Problem::clone));
        match found {
            Ok(census) => {
                let sync = self.assignment.annotation(annotation::SYNC).map(Arc::from);
                self.round = Round { census, sync };
                self.retries.reset();
                began + interval
            }
            Err(_) => Instant::now() + self.retries.next_pause().min(interval),
        }
    }

    /// It runs as a task of its own, so that the lease is renewed while it goes through a long list.
    fn census_at(&self, due: Instant) -> Counting {
        let (context, assignment, table) =
            (self.context.clone(), self.assignment.clone(), self.table.clone());
        let count = async move {
            let census = Census::take(&context, &assignment, table?).await?;
            census.accept(&context, &CancellationToken::new()).await.map(|()| census)
        };
        let counting = sleep_until(due).then(|()| async {
            let (began, counted) =
                (Instant::now(), AbortOnDropHandle::new(tokio::spawn(count)).await);
            (began, counted.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
        });
        counting.boxed()
    }

    fn answer(&mut self, call: Call) {
        match call {
            Call::Statuses(reply) => {
                let _ = reply
                    .send(self.roster.health().map(|(id, health)| health.status(id)).collect());
            }
            Call::Ran(id, outcome) => self.roster.record(&id, outcome),
        }
    }

    fn report(&mut self) -> Report {
        let spec = &self.assignment.spec;
        let in_spec: HashSet<_> = spec.listed().iter().map(|cohort| cohort.id.as_str()).collect();
        let overview = overview(self.roster.health(), &in_spec);
        self.metrics.show(
            &self.assignment.id,
            spec,
            self.roster.health(),
            &overview.detail.cohort_counts,
        );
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
        let list_hold = self.round.census.hold.as_ref();
        let held = overview.detail.cohorts.iter().filter_map(|it| it.held_digest.clone());
        let worst = [overview.problem, self.census_problem()].into_iter().flatten();
        Report {
            problem: store_problem.or(worst.max_by_key(|problem| problem.reason.severity())),
            summary: overview.summary,
            is_syncing: self.is_syncing(),
            awaiting_approval: list_hold
                .map(|hold| hold.digest.to_string())
                .into_iter()
                .chain(held)
                .collect(),
            notice: self.roster.notice.clone(),
            ..report.with_detail(&overview.detail)
        }
    }

    fn census_problem(&self) -> Option<Problem> {
        let spec = &self.assignment.spec;
        let loading = |message| Some(Problem::new(Reason::Loading, message));
        match (&self.census_ended, &self.round.census.hold) {
            (Some(Err(problem)), _) => Some(problem.clone()),
            (_, Some(hold)) => Some(hold.problem.clone()),
            (None, _) if spec.cohorts_from.is_some() => loading("Reading the list of cohortsFrom."),
            (None, _) if spec.prune => loading("Looking for cohorts to prune."),
            _ => None,
        }
    }

    fn is_syncing(&self) -> bool {
        let Some(sync) = self.assignment.annotation(annotation::SYNC) else { return false };
        let has_table = self.assignment.spec.cohorts_from.is_some();
        (has_table && self.census_ended.is_none())
            || !self.roster.has_handled(sync, self.census_ended == Some(Ok(())))
    }
}
