//! What a worker knows of itself, as a report and as metrics.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio::time::Instant;

use super::{buffer::Look, ledger::Ledger, worker::Inspection};
use crate::{
    api::{Notice, Problem, Reason, Role, Safety, buffer_flush::BufferFlushDetail},
    engine::{
        PROGRESS_LIMIT, ProgressClock, Report, Reporter, ResourceId, Standing, State, StatusCell,
        metrics::{Counter, Gauge, Gauges, Metric, Series},
    },
};

static BACKLOG: Metric<Gauge> = Metric::new("flush_backlog_rows", "Rows that wait in Redis");
static OLDEST: Metric<Gauge> =
    Metric::new("flush_oldest_row_age_seconds", "How long the oldest row has waited");
static DEAD: Metric<Gauge> = Metric::new("flush_dead_letters", "Rows in the dead letters");
static COMMITTED: Metric<Counter> =
    Metric::new("flush_committed_rows", "Rows that the sink has confirmed to this worker");
static UNSENT: Metric<Counter> =
    Metric::new("flush_failed_notifications", "Batches whose messages could not be published");

/// The least time between two Events about dead letters.
const NOTICE_GAP: Duration = Duration::from_secs(30);

/// Collects what the flusher and the inspections find.
pub struct Status {
    cell: StatusCell<Findings>,
    /// None for a one-off command.
    counters: Option<Counters>,
}

struct Counters {
    committed: Series<Counter>,
    unsent: Series<Counter>,
}

#[derive(Default)]
struct Findings {
    /// The resource, if it has metrics.
    id: Option<ResourceId>,
    gauges: Gauges,
    standing: Standing,
    summary: String,
    inspection: Option<Inspection>,
    /// What stops the flusher.
    problem: Option<Problem>,
    notice: Option<Notice>,
    /// When the list was last known to be empty, or else first seen.
    unsealed_since: Option<Timestamp>,
    /// How many dead letters a person has been told of.
    dead_letters_told: u64,
    last_told: Option<Instant>,
    most_committed: Commits,
    /// How many batches this worker has settled.
    settled_batches: u64,
    progress: ProgressClock<Position>,
    /// How long a row may wait for others before it is due.
    max_delay: Duration,
}

/// How many rows a buffer's ledger has been seen to call committed.
#[derive(Default)]
struct Commits {
    stream: String,
    rows: u64,
}

/// How far a segment has been flushed.
#[derive(PartialEq)]
struct Position {
    segment: String,
    start: u64,
    backlog: u64,
}

impl Commits {
    fn of(ledger: &Ledger) -> Self {
        Self { stream: ledger.stream.clone(), rows: ledger.committed }
    }
}

impl Status {
    /// The status of a running worker.
    pub fn new(id: &ResourceId, reporter: Reporter) -> Self {
        let findings = Findings { id: Some(id.clone()), ..Findings::default() };
        let counters = Counters { committed: COMMITTED.of(id), unsent: UNSENT.of(id) };
        Self { cell: StatusCell::new(findings, reporter), counters: Some(counters) }
    }

    /// A status that nobody reads, and that has no metrics.
    pub fn unseen() -> Self {
        Self { cell: StatusCell::new(Findings::default(), Reporter::default()), counters: None }
    }

    /// Forgets what was found under the last config.
    pub fn begin(&self, summary: String, max_delay: Duration) {
        self.cell.change(|findings| {
            findings.summary = summary;
            findings.max_delay = max_delay;
            findings.standing = Standing::default();
            findings.inspection = None;
            findings.problem = None;
        });
    }

    /// Reports the same findings for the edit that was taken last.
    pub fn report_again(&self) {
        self.cell.change(|_| {});
    }

    /// Records where the worker stands with Redis.
    pub fn set_standing(&self, standing: Standing) {
        self.cell.change(|findings| {
            if standing.role != findings.standing.role {
                findings.problem = None;
            }
            findings.standing = standing;
        });
    }

    /// Records what stops the flusher, or that nothing does.
    pub fn set_problem(&self, problem: Option<Problem>) {
        if self.cell.with(|findings| findings.problem != problem) {
            self.cell.change(|findings| findings.problem = problem);
        }
    }

    /// Records a commit.
    pub fn committed(&self, rows: u64) {
        if let Some(counters) = &self.counters {
            counters.committed.inc_by(rows);
        }
        self.cell.with(|findings| findings.settled_batches += 1);
        if rows > 0 {
            self.set_problem(None);
        }
    }

    /// A number that grows with each batch that this worker gets done.
    pub fn settled_batches(&self) -> u64 {
        self.cell.with(|findings| findings.settled_batches)
    }

    /// Remembers how many rows `ledger` says are committed.
    pub fn note_commits(&self, ledger: &Ledger) {
        self.cell.with(|findings| findings.note_commits(ledger));
    }

    /// Tells a person if Redis has gone back to before batches that are in the sink. Their rows
    /// carry no id, so nothing can tell them from new ones.
    pub fn check_for_lost_commits(&self, ledger: &Ledger) {
        let now = Commits::of(ledger);
        let most = self.cell.with(|findings| std::mem::replace(&mut findings.most_committed, now));
        let forgotten = most.rows.saturating_sub(ledger.committed_or_sent());
        if most.stream == ledger.stream && forgotten > 0 {
            let message = format!(
                "Redis has gone back to before the last {forgotten} rows were committed, after a restart from an older file or the promotion of a replica that was cut off. Those of them that it still has are flushed again. Against restarts, set appendonly yes and appendfsync always."
            );
            self.notice("RedisWentBack", message);
        }
    }

    /// Records that a commit's messages were not published.
    pub fn notification_failed(&self, cause: &str) {
        let earlier = self.counters.as_ref().map_or(0, |counters| counters.unsent.inc());
        if (earlier + 1).is_power_of_two() {
            tracing::warn!("A notification was not published. {cause}");
        }
    }

    /// Tells a person of something that the flusher has dealt with.
    pub fn notice(&self, reason: &str, message: String) {
        if self.counters.is_none() {
            tracing::warn!(reason, "{message}");
        }
        self.cell.change(|findings| findings.notice = Some(Notice::now(reason, message)));
    }

    /// Records that every row now in the list came after this moment.
    pub fn list_was_empty(&self) {
        self.cell.with(|findings| findings.unsealed_since = Some(Timestamp::now()));
    }

    /// Since when the list's oldest row has waited, in Unix milliseconds.
    pub fn unsealed_since(&self) -> i64 {
        let since = self.cell.with(|findings| findings.unsealed_since);
        since.unwrap_or_else(Timestamp::now).as_millisecond()
    }

    /// Takes in what the stores say.
    pub fn inspected(&self, inspection: Inspection) {
        self.cell.change(|findings| {
            if let Ok(Look { ledger, unsealed, dead, .. }) = &inspection.buffer {
                let since = findings.unsealed_since.filter(|_| *unsealed > 0);
                findings.unsealed_since = since.or(Some(Timestamp::now()));
                findings.tell_of_dead_letters(*dead);
                findings.note_commits(ledger);
                let backlog = ledger.backlog();
                let position =
                    Position { segment: ledger.segment.clone(), start: ledger.start, backlog };
                findings.progress.observe((backlog + unsealed > 0).then_some(position));
            }
            findings.inspection = Some(inspection);
        });
    }
}

impl State for Findings {
    fn report(&mut self) -> Report {
        let detail = self.detail();
        self.show_gauges(detail.as_ref());
        let inspection = self.inspection.as_ref().filter(|_| self.standing.is_known());
        let Some(Inspection { buffer, sink }) = inspection else { return Report::starting() };

        let of_election = self.standing.problem();
        let problems = [
            of_election.as_ref(),
            buffer.as_ref().err(),
            sink.as_ref().err(),
            self.problem.as_ref(),
        ];
        let mut problems = problems.into_iter().flatten();
        let refusal = problems.clone().find(|it| it.reason == Reason::SinkCannotDeduplicate);
        let of_sink =
            refusal.cloned().map(Safety::Unsafe).or(sink.clone().ok()).unwrap_or_default();
        let report = Report {
            role: self.standing.role,
            problem: problems.next().cloned().or_else(|| self.stall()),
            awaiting_approval: self.problem.iter().flat_map(|it| it.approvals.clone()).collect(),
            safety: of_sink.and(self.standing.safety.clone()),
            summary: self.summary.clone(),
            notice: self.notice.clone(),
            ..Report::default()
        };
        report.with_detail(&detail)
    }
}

impl Findings {
    fn is_active(&self) -> bool {
        self.standing.role == Role::Active
    }

    fn show_gauges(&mut self, detail: Option<&BufferFlushDetail>) {
        let (Some(id), Some(detail), true) = (&self.id, detail, self.is_active()) else {
            return self.gauges.hide();
        };
        let now = Timestamp::now().as_second();
        let age = detail.oldest_row_time.as_ref().map(|since| now - since.0.as_second());
        let figures = [(&BACKLOG, detail.backlog), (&OLDEST, age), (&DEAD, detail.dead_letters)];
        self.gauges.show(id, None, &figures.map(|(metric, figure)| (metric, figure.unwrap_or(0))));
    }

    fn note_commits(&mut self, ledger: &Ledger) {
        let most = &self.most_committed;
        if most.stream != ledger.stream || most.rows < ledger.committed {
            self.most_committed = Commits::of(ledger);
        }
    }

    fn stall(&self) -> Option<Problem> {
        let message = "Rows are due, and no batch has been committed for a minute. Look in the sink for an insert that is slow, or waits for a lock or a standby.";
        let has_stalled = self.progress.has_stalled(PROGRESS_LIMIT + self.max_delay);
        (has_stalled && self.is_active()).then(|| Problem::new(Reason::NoProgress, message))
    }

    fn tell_of_dead_letters(&mut self, dead: u64) {
        if dead <= self.dead_letters_told {
            self.dead_letters_told = dead;
        } else if self.is_active() && self.last_told.is_none_or(|at| at.elapsed() >= NOTICE_GAP) {
            let message = format!("The dead letters hold {dead} rows. See weir dead-letters list.");
            self.notice = Some(Notice::now("DeadLettered", message));
            self.dead_letters_told = dead;
            self.last_told = Some(Instant::now());
        }
    }

    fn detail(&self) -> Option<BufferFlushDetail> {
        let Look { ledger, unsealed, dead, .. } = self.inspection.as_ref()?.buffer.as_ref().ok()?;
        let since = match ledger.backlog() {
            0 => self.unsealed_since.filter(|_| *unsealed > 0).map(Timestamp::as_second),
            _ => Some(ledger.since / 1000),
        };
        Some(BufferFlushDetail {
            backlog: Some((ledger.backlog() + unsealed) as i64),
            oldest_row_time: since.and_then(|second| Timestamp::from_second(second).ok()).map(Time),
            committed_rows: Some(ledger.committed as i64),
            dead_letters: Some(*dead as i64),
        })
    }
}
