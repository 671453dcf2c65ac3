//! What a worker knows of its queue, as a report and as metrics.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;

use super::{deliver::Outcome, plan::Plan};
use crate::{
    api::{Problem, Reason, Role, sink_budget::SinkBudgetDetail},
    worker::{
        PROGRESS_LIMIT, ProgressClock, Report, ResourceId, Safety,
        metrics::{Counter, Gauge, Metric, Series},
    },
};

static RUNNING: Metric<Gauge> = Metric::new("budget_running_groups", "Groups that are leased");
static DEMAND: Metric<Gauge> =
    Metric::new("budget_demand", "Groups that are leased, or that a free worker could claim");
static AT_BUDGET: Metric<Gauge> =
    Metric::new("budget_orgs_at_budget", "Orgs that have a group ready and no slot for it");
static DEAD: Metric<Gauge> = Metric::new("budget_dead_letters", "Jobs that used up their attempts");
static LAG: Metric<Gauge> = Metric::new(
    "budget_feed_lag_seconds",
    "The age of the oldest record that any consumer has not acknowledged",
);
static DELIVERIES: Metric<Counter> =
    Metric::new("budget_deliveries", "This worker's deliveries, by outcome");

/// The answer of `weir.survey`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    running: i64,
    claimable: i64,
    /// The orgs with room whose group has been ready for over a second.
    overdue: i64,
    at_budget: i64,
    dead: i64,
    /// Grows with each job and each lease.
    activity: i64,
    /// Whether claims wait for leases that a crash or a failover may have lost.
    recovering: bool,
    /// When a group was last claimed. It is given only while some can be, and none is running.
    last_claim: Option<i64>,
    /// Groups that their sink has turned away for over a minute.
    turned_away: Vec<String>,
    blocked: Vec<String>,
    /// Orgs, and what their sinks last said.
    down: Vec<(String, String)>,
    /// Consumers, and how many seconds each is behind.
    lag: Vec<(String, i64)>,
}

impl Survey {
    /// What in the queue needs a person, if anything.
    pub fn problem(&self, max_lag: Option<Duration>) -> Option<Problem> {
        let lags = |seconds: i64| max_lag.is_some_and(|most| seconds > most.as_secs() as i64);
        let lagging: Vec<_> = self.lag.iter().filter(|it| lags(it.1)).map(|it| &it.0).collect();
        let (reason, message) = if !self.blocked.is_empty() {
            let fix = "See weir dead-letters list, and requeue or discard it";
            (
                Reason::GroupBlocked,
                format!("A job has used up its attempts in each of {:?}. {fix}.", self.blocked),
            )
        } else if let Some((_, cause)) = self.down.first() {
            let orgs: Vec<_> = self.down.iter().map(|it| &it.0).collect();
            (
                Reason::SinkUnreachable,
                format!("The sinks of {orgs:?} are down: {cause}. Their jobs wait at no cost."),
            )
        } else if !lagging.is_empty() {
            let fix = "Start them, or take them off feed.consumers";
            (
                Reason::FeedLagging,
                format!(
                    "The consumers {lagging:?} are past feed.maxLag, and the feed grows. {fix}."
                ),
            )
        } else if self.recovering {
            let message = "Postgres crashed or failed over, and may have lost leases that are still in use. Claims go on after one leaseDuration.";
            (Reason::PostgresRecovering, message.into())
        } else if !self.turned_away.is_empty() {
            let fix = "Find out from the sink's log what it has against their first jobs";
            (
                Reason::NoProgress,
                format!(
                    "The sink takes other groups, and has turned {:?} away for over a minute. {fix}.",
                    self.turned_away
                ),
            )
        } else {
            return None;
        };
        Some(Problem::new(reason, message))
    }

    fn detail(&self) -> SinkBudgetDetail {
        let limited = match (self.overdue, self.at_budget) {
            (0, 0) => "No",
            (0, _) => "BudgetLimited",
            _ => "PodLimited",
        };
        SinkBudgetDetail {
            running: Some(self.running),
            demand: Some(self.running + self.claimable),
            orgs_at_budget: Some(self.at_budget),
            dead_letters: Some(self.dead),
            limited: Some(limited.into()),
        }
    }
}

pub struct Board {
    id: ResourceId,
    reports: watch::Sender<Report>,
    deliveries: [Series<Counter>; 4],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    summary: String,
    max_lag: Option<Duration>,
    /// What came of putting the spec in force. Only the steward has a survey.
    kept: Option<Result<Option<Survey>, Problem>>,
    query: Option<Problem>,
    claims: Option<Problem>,
    gauges: Option<[Series<Gauge>; 5]>,
    progress: ProgressClock<i64>,
}

impl Board {
    pub fn new(id: &ResourceId, reports: watch::Sender<Report>) -> Self {
        let deliveries =
            Outcome::NAMES.map(|name| DELIVERIES.labelled(id, Some(("outcome", name))));
        Self { id: id.clone(), reports, deliveries, state: Mutex::default() }
    }

    /// Forgets what was found under the last order.
    pub fn begin(&self, summary: String, plan: Option<&Arc<Plan>>) {
        let max_lag = plan.and_then(|plan| plan.max_lag);
        let unanswered =
            plan.filter(|plan| plan.limit_query.is_some()).and(Report::starting(0).problem);
        self.change(|state| {
            (state.summary, state.max_lag, state.kept, state.query) =
                (summary, max_lag, None, unanswered)
        });
    }

    pub fn kept(&self, kept: Result<Option<Survey>, Problem>) {
        self.change(|state| {
            state.kept = Some(kept);
            let claimable = state.survey().filter(|survey| !survey.recovering);
            state.progress.observe(claimable.and_then(|survey| survey.last_claim));
        });
    }

    pub fn queried(&self, problem: Option<Problem>) {
        self.change(|state| state.query = problem);
    }

    pub fn claimed(&self, problem: Option<Problem>) {
        if self.state.lock().claims != problem {
            self.change(|state| state.claims = problem);
        }
    }

    pub fn delivered(&self, outcome: &Outcome) {
        self.deliveries[outcome.index()].inc();
    }

    /// How many deliveries have had each of [`Outcome::NAMES`].
    pub fn deliveries(&self) -> [u64; 4] {
        self.deliveries.each_ref().map(|series| series.get())
    }

    /// A number that grows while the queue is in use. Only the steward has one.
    pub fn activity(&self) -> Option<i64> {
        self.state.lock().survey().map(|survey| survey.activity)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let survey = state.survey().cloned();
        match &survey {
            None => state.gauges = None,
            Some(it) => {
                let all = || {
                    [&RUNNING, &DEMAND, &AT_BUDGET, &DEAD, &LAG].map(|metric| metric.of(&self.id))
                };
                let lag = it.lag.iter().map(|it| it.1).max().unwrap_or(0);
                let values = [it.running, it.running + it.claimable, it.at_budget, it.dead, lag];
                for (gauge, value) in state.gauges.get_or_insert_with(all).iter().zip(values) {
                    gauge.set(value);
                }
            }
        }
        let report = match &state.kept {
            None => Report::starting(0),
            Some(Err(problem)) => Report::idle(0, problem.clone()),
            Some(Ok(_)) => Report {
                role: Role::Active,
                leaves_commands: survey.is_none(),
                problem: (state.claims.clone().or(state.query.clone()))
                    .or_else(|| survey.as_ref()?.problem(state.max_lag))
                    .or_else(|| state.stall()),
                safety: Safety::Safe,
                summary: state.summary.clone(),
                ..Report::default()
            },
        };
        report.with_detail(&survey.as_ref().map(Survey::detail)).publish(&self.reports);
    }
}

impl State {
    fn stall(&self) -> Option<Problem> {
        let message = "Groups are ready and their orgs have room, but no worker has claimed one for a minute. Start your own workers, or set deliver.";
        self.progress.has_stalled(PROGRESS_LIMIT).then(|| Problem::new(Reason::NoProgress, message))
    }

    fn survey(&self) -> Option<&Survey> {
        self.kept.as_ref()?.as_ref().ok()?.as_ref()
    }
}
