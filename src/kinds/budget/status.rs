//! What a worker knows of its queue, as a report and as metrics.

use std::{sync::Arc, time::Duration};

use super::{
    census::Census,
    config::Plan,
    deliver::Outcome,
    survey::{Survey, VacuumHolder},
};
use crate::{
    api::{Notice, Problem, Reason, Role, Safety, sink_budget::SinkBudgetDetail},
    engine::{
        PROGRESS_LIMIT, ProgressClock, Report, Reporter, ResourceId, State, StatusCell,
        metrics::{Counter, Gauge, Gauges, Metric, Series},
    },
};

static RUNNING: Metric<Gauge> = Metric::new("budget_running_groups", "Groups that are leased");
static SLOTS: Metric<Gauge> =
    Metric::new("budget_slots", "Leases that were taken with weir.acquire");
static DEMAND: Metric<Gauge> =
    Metric::new("budget_demand", "Groups that are leased, or that a free worker could claim");
static AT_BUDGET: Metric<Gauge> =
    Metric::new("budget_orgs_at_budget", "Orgs that have a group ready and no slot for it");
static DEAD: Metric<Gauge> = Metric::new("budget_dead_letters", "Jobs that used up their attempts");
static LAG: Metric<Gauge> = Metric::new(
    "budget_feed_lag_seconds",
    "The age of the oldest record that any consumer has not acknowledged",
);
static BACKLOG: Metric<Gauge> = Metric::new("budget_backlog_jobs", "Jobs that are not done");
static OLDEST: Metric<Gauge> =
    Metric::new("budget_oldest_job_age_seconds", "How long the oldest job has waited");
static DELIVERIES: Metric<Counter> =
    Metric::new("budget_deliveries", "This worker's deliveries, by outcome");

/// How long one session must hold vacuum back before status names it.
const VACUUM_PATIENCE: Duration = Duration::from_secs(15);

/// Something for each way in which a delivery ends.
pub struct Deliveries<T> {
    pub done: T,
    pub failed: T,
    pub sink_down: T,
    pub aborted: T,
}

/// Collects what the configurator and the claimer find.
pub struct Status {
    cell: StatusCell<Findings>,
    deliveries: Deliveries<Series<Counter>>,
}

struct Findings {
    id: ResourceId,
    summary: String,
    max_lag: Option<Duration>,
    phase: Phase,
    query_failure: Option<Problem>,
    claim_failure: Option<Problem>,
    gauges: Gauges,
    progress: ProgressClock<i64>,
    census: Option<Census>,
    backlog_gauges: Gauges,
    vacuum: ProgressClock<VacuumHolder>,
    vacuum_held_by: Option<String>,
    notice: Option<Notice>,
}

/// How far the spec is in force.
enum Phase {
    Starting,
    /// No plan can be made of it.
    Unusable(Problem),
    /// The database has not taken it.
    Refused(Problem),
    /// Only the leader has a survey.
    InForce(Option<Survey>),
}

impl Status {
    pub fn new(id: &ResourceId, reporter: Reporter) -> Self {
        let series = |outcome| DELIVERIES.labelled(id, Some(("outcome", outcome)));
        let deliveries = Deliveries {
            done: series("done"),
            failed: series("failed"),
            sink_down: series("sink_down"),
            aborted: series("aborted"),
        };
        let findings = Findings {
            id: id.clone(),
            summary: String::new(),
            max_lag: None,
            phase: Phase::Starting,
            query_failure: None,
            claim_failure: None,
            gauges: Gauges::default(),
            progress: ProgressClock::default(),
            census: None,
            backlog_gauges: Gauges::default(),
            vacuum: ProgressClock::default(),
            vacuum_held_by: None,
            notice: None,
        };
        Self { cell: StatusCell::new(findings, reporter), deliveries }
    }

    /// Forgets what was found under the last assignment.
    pub fn begin(&self, summary: String, plan: Option<&Arc<Plan>>) {
        let has_query = plan.is_some_and(|plan| plan.limit_query.is_some());
        self.cell.change(|findings| {
            findings.summary = summary;
            findings.max_lag = plan.and_then(|plan| plan.max_lag);
            findings.phase = Phase::Starting;
            findings.query_failure = Report::starting().problem.filter(|_| has_query);
        });
    }

    /// Records why no plan can be made of the assignment.
    pub fn cannot_begin(&self, problem: Problem) {
        self.cell.change(|findings| findings.phase = Phase::Unusable(problem));
    }

    /// Records what came of putting the plan in force.
    pub fn configured(&self, outcome: Result<Option<Survey>, Problem>) {
        self.cell.change(|findings| {
            findings.phase = outcome.map_or_else(Phase::Refused, Phase::InForce);
            let claimable = findings.phase.survey().filter(|survey| !survey.recovering);
            findings.progress.observe(claimable.and_then(|survey| survey.last_claim));
            findings.watch_vacuum();
            if findings.phase.survey().is_none() {
                findings.census = None;
            }
        });
    }

    /// Records the backlog, or that it could not be counted.
    pub fn counted(&self, census: Option<Census>) {
        if self.cell.with(|findings| findings.census != census) {
            self.cell.change(|findings| findings.census = census);
        }
    }

    pub fn queried(&self, problem: Option<Problem>) {
        self.cell.change(|findings| findings.query_failure = problem);
    }

    pub fn claimed(&self, problem: Option<Problem>) {
        if self.cell.with(|findings| findings.claim_failure != problem) {
            self.cell.change(|findings| findings.claim_failure = problem);
        }
    }

    pub fn delivered(&self, outcome: &Outcome) {
        let series = match outcome {
            Outcome::Done => &self.deliveries.done,
            Outcome::Failed(_) | Outcome::FailedForGood(_) => &self.deliveries.failed,
            Outcome::SinkDown { .. } => &self.deliveries.sink_down,
            Outcome::Aborted => &self.deliveries.aborted,
        };
        series.inc();
    }

    /// How many deliveries have ended in each way.
    pub fn deliveries(&self) -> Deliveries<u64> {
        let Deliveries { done, failed, sink_down, aborted } = &self.deliveries;
        Deliveries {
            done: done.get(),
            failed: failed.get(),
            sink_down: sink_down.get(),
            aborted: aborted.get(),
        }
    }

    /// A number that grows while the queue is in use. Only the leader has one.
    pub fn activity(&self) -> Option<i64> {
        self.cell.with(|findings| findings.phase.survey().map(|survey| survey.activity))
    }
}

impl Phase {
    fn survey(&self) -> Option<&Survey> {
        match self {
            Self::InForce(survey) => survey.as_ref(),
            _ => None,
        }
    }
}

impl State for Findings {
    fn report(&mut self) -> Report {
        self.show_gauges();
        let survey = match &self.phase {
            Phase::Starting => return Report::starting(),
            Phase::Unusable(problem) => return Report::unfit(problem.clone()),
            Phase::Refused(problem) => return Report::idle(problem.clone()),
            Phase::InForce(survey) => survey.as_ref(),
        };
        let report = Report {
            role: Role::Active,
            leaves_commands: survey.is_none(),
            problem: (self.claim_failure.clone().or(self.query_failure.clone()))
                .or_else(|| survey?.problem(self.max_lag))
                .or_else(|| self.stall()),
            safety: Safety::Safe,
            summary: self.summary.clone(),
            notice: self.notice.clone(),
            ..Report::default()
        };
        report.with_detail(&survey.map(|survey| self.detail(survey)))
    }
}

impl Findings {
    fn show_gauges(&mut self) {
        match self.census.as_ref().filter(|_| self.phase.survey().is_some()) {
            Some(census) => {
                let figures = [(&BACKLOG, census.backlog), (&OLDEST, census.oldest_age())];
                self.backlog_gauges.show(&self.id, None, &figures);
            }
            None => self.backlog_gauges.hide(),
        }
        let Some(survey) = self.phase.survey() else { return self.gauges.hide() };
        let figures = [
            (&RUNNING, survey.running),
            (&SLOTS, survey.slots),
            (&DEMAND, survey.running + survey.claimable),
            (&AT_BUDGET, survey.at_budget),
            (&DEAD, survey.dead),
            (&LAG, survey.worst_lag()),
        ];
        self.gauges.show(&self.id, None, &figures);
    }

    fn detail(&self, survey: &Survey) -> SinkBudgetDetail {
        let mut detail =
            SinkBudgetDetail { vacuum_held_by: self.vacuum_held_by.clone(), ..survey.detail() };
        if let Some(census) = &self.census {
            census.add_to(&mut detail);
        }
        detail
    }

    fn watch_vacuum(&mut self) {
        let holder = self.phase.survey().and_then(|survey| survey.vacuum_holder.clone());
        self.vacuum.observe(holder.clone());
        let name = holder.filter(|_| self.vacuum.has_stalled(VACUUM_PATIENCE)).map(|it| it.name);
        if let Some(name) = name.as_ref().filter(|_| name != self.vacuum_held_by) {
            let message = format!(
                "Postgres cannot vacuum the queue because of {name}. Its tables grow until that ends."
            );
            self.notice = Some(Notice::now("VacuumHeldBack", message));
        }
        self.vacuum_held_by = name;
    }

    fn stall(&self) -> Option<Problem> {
        let message = "Groups are ready and their orgs have room, but no worker has claimed one for a minute. Start your own workers, or set deliver.";
        self.progress.has_stalled(PROGRESS_LIMIT).then(|| Problem::new(Reason::NoProgress, message))
    }
}
