//! What a gateway knows of its queues, as a report and as metrics.

use parking_lot::Mutex;

use super::exchange::Answer;
use crate::{
    api::{Problem, Reason, Role, queue_handoff::QueueHandoffDetail},
    engine::{
        PROGRESS_LIMIT, ProgressClock, Report, ResourceId, Standing,
        metrics::{Counter, Gauge, Gauges, Metric, Series},
    },
};

static WAITERS: Metric<Gauge> =
    Metric::new("handoff_waiters", "Clients of this worker that are blocked on the queue");
static DEPTH: Metric<Gauge> = Metric::new("handoff_queue_depth", "Elements in the queue");
static HELD: Metric<Gauge> =
    Metric::new("handoff_held_elements", "Elements held for consumers, by all workers");
static DEAD: Metric<Gauge> = Metric::new("handoff_dead_letters", "Elements in the dead letters");
static REDELIVERIES: Metric<Counter> = Metric::new(
    "handoff_redeliveries",
    "Elements that this worker took which had been delivered before",
);

static TAKES: Metric<Counter> =
    Metric::new("handoff_takes", "Elements that this worker took for consumers");

/// What one queue's task has found.
pub struct QueueStatus {
    id: ResourceId,
    queue: String,
    pub waiters: Series<Gauge>,
    takes: Series<Counter>,
    redeliveries: Series<Counter>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Findings {
    /// None until Redis has been asked.
    figures: Option<Result<Figures, Problem>>,
    gauges: Gauges,
    progress: ProgressClock<u64>,
}

#[derive(Clone, Copy)]
struct Figures {
    queued: i64,
    held: i64,
    dead: i64,
}

impl QueueStatus {
    pub fn new(id: &ResourceId, queue: &str) -> Self {
        let label = Some(("queue", queue));
        Self {
            id: id.clone(),
            queue: queue.into(),
            waiters: WAITERS.labelled(id, label),
            takes: TAKES.labelled(id, label),
            redeliveries: REDELIVERIES.labelled(id, label),
            findings: Mutex::default(),
        }
    }

    pub fn record(&self, outcome: Result<&Answer, &Problem>) {
        let mut findings = self.findings.lock();
        // A held element is being worked on, and ackTimeout bounds that.
        let unattended = outcome.ok().filter(|answer| answer.length > 0 && answer.held == 0);
        findings.progress.observe(unattended.map(|answer| answer.taken_at));
        match outcome {
            Ok(answer) => {
                self.takes.inc_by(answer.taken.len() as u64);
                self.redeliveries.inc_by(answer.redelivered);
                let (queued, held, dead) =
                    (answer.length as i64, answer.held as i64, answer.dead as i64);
                let gauges = [(&DEPTH, queued), (&HELD, held), (&DEAD, dead)];
                findings.gauges.show(&self.id, Some(("queue", &self.queue)), &gauges);
                findings.figures = Some(Ok(Figures { queued, held, dead }));
            }
            Err(problem) => {
                findings.gauges.hide();
                findings.figures = Some(Err(problem.clone()));
            }
        }
    }

    /// Says so if elements wait and no consumer comes for them.
    fn stall(&self) -> Option<Problem> {
        self.findings.lock().progress.has_stalled(PROGRESS_LIMIT).then(|| {
            let message = format!(
                "Queue {:?} has elements, and no consumer has taken one for a minute. Start its consumers, or read their logs.",
                self.queue
            );
            Problem::new(Reason::NoProgress, message)
        })
    }
}

/// The report of a gateway that listens on `port`. Every replica serves clients, so each is active.
pub fn report(
    queues: &[&QueueStatus],
    standing: &Standing,
    refused_edit: Option<Problem>,
    of_clients: Option<Problem>,
    port: u16,
) -> Report {
    let found: Option<Result<Vec<_>, _>> =
        queues.iter().map(|queue| queue.findings.lock().figures.clone()).collect();
    let Some(found) = found.filter(|_| standing.is_known()) else { return Report::starting() };
    let detail = found.as_ref().ok().map(|all| QueueHandoffDetail {
        queued: Some(all.iter().map(|it| it.queued).sum()),
        held: Some(all.iter().map(|it| it.held).sum()),
        dead_letters: Some(all.iter().map(|it| it.dead).sum()),
    });
    let noun = if queues.len() == 1 { "queue" } else { "queues" };
    let stall = queues.iter().find_map(|queue| queue.stall());
    let report = Report {
        role: Role::Active,
        leaves_commands: standing.role != Role::Active,
        // Once it has reached Redis it keeps its clients through an outage, and tells them of that.
        is_unfit: standing.lineage.is_empty(),
        problem: refused_edit.or(standing.problem()).or(found.err()).or(of_clients).or(stall),
        safety: standing.safety.clone(),
        summary: format!("Serving {} {noun} on port {port}.", queues.len()),
        ..Report::default()
    };
    report.with_detail(&detail)
}
