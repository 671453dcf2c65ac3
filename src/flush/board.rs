//! What a worker knows of itself, as a report and as metrics.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::{buffer::Look, ledger::Ledger, session::Inspection};
use crate::{
    api::{Notice, Problem, Reason, Role, buffer_flush::BufferFlushDetail},
    worker::{
        PROGRESS_LIMIT, ProgressClock, Report, ResourceId, Safety,
        metrics::{Counter, Gauge, Metric, Series},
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
pub struct Board {
    reports: watch::Sender<Report>,
    state: Mutex<State>,
    metrics: Option<Metrics>,
}

struct Metrics {
    id: ResourceId,
    committed: Series<Counter>,
    unsent: Series<Counter>,
    /// Backlog, age and dead letters. They are absent while Redis cannot be read.
    gauges: Mutex<Option<[Series<Gauge>; 3]>>,
}

#[derive(Default)]
struct State {
    role: Role,
    summary: String,
    inspection: Option<Inspection>,
    /// What stops the flusher.
    problem: Option<Problem>,
    notice: Option<Notice>,
    /// When the list was last known to be empty, or else first seen.
    unsealed_since: Option<Timestamp>,
    /// How many dead letters a person has been told of, and when.
    told: (u64, Option<Instant>),
    /// The buffer's name, and the most committed rows that its ledger has been seen with.
    most_committed: (String, u64),
    /// How many batches this worker has settled.
    settled_batches: u64,
    /// It goes by the segment, its first row and its backlog.
    progress: ProgressClock<(String, u64, u64)>,
    /// How long a row may wait for others before it is due.
    max_delay: Duration,
}

impl Board {
    /// The board of a running worker.
    pub fn new(id: &ResourceId, reports: watch::Sender<Report>) -> Self {
        let (committed, unsent) = (COMMITTED.of(id), UNSENT.of(id));
        let metrics = Metrics { id: id.clone(), committed, unsent, gauges: None.into() };
        Self { metrics: Some(metrics), ..Self::unseen(reports) }
    }

    /// A board with no metrics.
    pub fn unseen(reports: watch::Sender<Report>) -> Self {
        Self { reports, state: Mutex::default(), metrics: None }
    }

    /// Forgets what was found under the last spec.
    pub fn begin(&self, summary: String, max_delay: Duration) {
        self.change(|state| {
            state.max_delay = max_delay;
            (state.summary, state.inspection, state.problem) = (summary, None, None)
        });
    }

    /// Records whether the worker has the lease.
    pub fn set_role(&self, role: Role) {
        self.change(|state| (state.role, state.problem) = (role, None));
    }

    /// Records what stops the flusher, or that nothing does.
    pub fn set_problem(&self, problem: Option<Problem>) {
        if self.state.lock().problem != problem {
            self.change(|state| state.problem = problem);
        }
    }

    /// Records a commit.
    pub fn committed(&self, rows: u64) {
        self.metrics.as_ref().map(|metrics| metrics.committed.inc_by(rows));
        self.state.lock().settled_batches += 1;
        if rows > 0 {
            self.set_problem(None);
        }
    }

    /// A number that grows with each batch that this worker gets done.
    pub fn settled_batches(&self) -> u64 {
        self.state.lock().settled_batches
    }

    /// Remembers how many rows `ledger` says are committed.
    pub fn note_commits(&self, ledger: &Ledger) {
        self.state.lock().note_commits(ledger);
    }

    /// Tells a person if Redis has gone back to before batches that are in the sink. Their rows
    /// carry no id, so nothing can tell them from new ones.
    pub fn check_for_lost_commits(&self, ledger: &Ledger) {
        let now = (ledger.stream.clone(), ledger.committed);
        let (stream, committed) = std::mem::replace(&mut self.state.lock().most_committed, now);
        let forgotten = committed.saturating_sub(ledger.committed_or_sent());
        if stream == ledger.stream && forgotten > 0 {
            let message = format!(
                "Redis has gone back to before the last {forgotten} rows were committed, after a restart from an older file or the promotion of a replica that was cut off. Those of them that it still has are flushed again. Against restarts, set appendonly yes and appendfsync always."
            );
            self.notice("RedisWentBack", message);
        }
    }

    /// Records that a commit's messages were not published.
    pub fn notification_failed(&self, cause: &str) {
        let earlier = self.metrics.as_ref().map_or(0, |metrics| metrics.unsent.inc());
        if (earlier + 1).is_power_of_two() {
            tracing::warn!("A notification was not published. {cause}");
        }
    }

    /// Tells a person of something that the flusher has dealt with.
    pub fn notice(&self, reason: &str, message: String) {
        if self.metrics.is_none() {
            tracing::warn!(reason, "{message}");
        }
        self.change(|state| state.notice = Some(Notice::now(reason, message)));
    }

    /// Records that every row now in the list came after this moment.
    pub fn list_was_empty(&self) {
        self.state.lock().unsealed_since = Some(Timestamp::now());
    }

    /// Since when the list's oldest row has waited, in Unix milliseconds.
    pub fn unsealed_since(&self) -> i64 {
        self.state.lock().unsealed_since.unwrap_or_else(Timestamp::now).as_millisecond()
    }

    /// Takes in what the stores say.
    pub fn inspected(&self, inspection: Inspection) {
        self.change(|state| {
            if let Ok((_, look)) = &inspection.redis {
                let unsealed = state.unsealed_since.filter(|_| look.unsealed > 0);
                state.unsealed_since = unsealed.or(Some(Timestamp::now()));
                state.tell_of_dead_letters(look.dead);
                state.note_commits(&look.ledger);
                let Ledger { segment, start, .. } = &look.ledger;
                let backlog = look.ledger.backlog();
                let is_due = backlog + look.unsealed > 0;
                state.progress.observe(is_due.then(|| (segment.clone(), *start, backlog)));
            }
            state.inspection = Some(inspection);
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let detail = state.detail();
        if let Some(metrics) = &self.metrics {
            metrics.show(detail.as_ref().filter(|_| state.role == Role::Active));
        }
        state.report().with_detail(&detail).publish(&self.reports);
    }
}

impl Metrics {
    fn show(&self, detail: Option<&BufferFlushDetail>) {
        let mut gauges = self.gauges.lock();
        let Some(detail) = detail else { return *gauges = None };
        let now = Timestamp::now().as_second();
        let age = detail.oldest_row_time.as_ref().map(|since| now - since.0.as_second());
        let gauges =
            gauges.get_or_insert_with(|| [&BACKLOG, &OLDEST, &DEAD].map(|it| it.of(&self.id)));
        for (gauge, value) in gauges.iter().zip([detail.backlog, age, detail.dead_letters]) {
            gauge.set(value.unwrap_or(0));
        }
    }
}

impl State {
    fn note_commits(&mut self, ledger: &Ledger) {
        let (stream, committed) = &self.most_committed;
        if *stream != ledger.stream || *committed < ledger.committed {
            self.most_committed = (ledger.stream.clone(), ledger.committed);
        }
    }

    fn stall(&self) -> Option<Problem> {
        let message = "Rows are due, and no batch has been committed for a minute. Look in the sink for an insert that is slow, or waits for a lock or a standby.";
        let has_stalled = self.progress.has_stalled(PROGRESS_LIMIT + self.max_delay);
        (has_stalled && self.role == Role::Active)
            .then(|| Problem::new(Reason::NoProgress, message))
    }

    fn tell_of_dead_letters(&mut self, dead: u64) {
        let (told, at) = self.told;
        if dead <= told {
            self.told.0 = dead;
        } else if self.role == Role::Active && at.is_none_or(|at| at.elapsed() >= NOTICE_GAP) {
            let message = format!("The dead letters hold {dead} rows. See weir dead-letters list.");
            self.notice = Some(Notice::now("DeadLettered", message));
            self.told = (dead, Some(Instant::now()));
        }
    }

    fn report(&self) -> Report {
        let Some(Inspection { redis, sink }) = &self.inspection else { return Report::starting(0) };
        let problems = [redis.as_ref().err(), sink.as_ref().err(), self.problem.as_ref()];
        let mut problems = problems.into_iter().flatten();
        let refusal = problems.clone().find(|it| it.reason == Reason::SinkCannotDeduplicate);
        let of_redis = redis.as_ref().map_or(Safety::Unknown, |(safety, _)| safety.clone());
        let of_sink =
            refusal.cloned().map(Safety::Unsafe).or(sink.clone().ok()).unwrap_or_default();
        Report {
            role: self.role,
            problem: problems.next().cloned().or_else(|| self.stall()),
            safety: of_sink.and(of_redis),
            summary: self.summary.clone(),
            notice: self.notice.clone(),
            ..Report::default()
        }
    }

    fn detail(&self) -> Option<BufferFlushDetail> {
        let (_, Look { ledger, unsealed, dead, .. }) =
            self.inspection.as_ref()?.redis.as_ref().ok()?;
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
