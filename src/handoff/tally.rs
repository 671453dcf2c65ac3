//! One queue's figures, for metrics and for status.

use parking_lot::Mutex;

use super::exchange::Answer;
use crate::{
    api::{Problem, Reason},
    worker::{
        PROGRESS_LIMIT, ProgressClock, ResourceId,
        metrics::{Counter, Gauge, Metric, Series},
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

pub struct Tally {
    takes: Series<Counter>,
    id: ResourceId,
    queue: String,
    pub waiters: Series<Gauge>,
    redeliveries: Series<Counter>,
    /// Depth, held and dead, or why Redis cannot say. None until it has been asked.
    found: Mutex<Option<Result<[Series<Gauge>; 3], Problem>>>,
    progress: Mutex<ProgressClock<u64>>,
}

impl Tally {
    pub fn new(id: &ResourceId, queue: &str) -> Self {
        let label = Some(("queue", queue));
        let (waiters, redeliveries) =
            (WAITERS.labelled(id, label), REDELIVERIES.labelled(id, label));
        Self {
            id: id.clone(),
            queue: queue.into(),
            waiters,
            redeliveries,
            takes: TAKES.labelled(id, label),
            found: None.into(),
            progress: Mutex::default(),
        }
    }

    pub fn record(&self, outcome: Result<&Answer, &Problem>) {
        // A held element is being worked on, and ackTimeout bounds that.
        let unattended = outcome.ok().filter(|answer| answer.length > 0 && answer.held == 0);
        self.progress.lock().observe(unattended.map(|answer| answer.taken_at));
        let mut found = self.found.lock();
        let gauges = || {
            [&DEPTH, &HELD, &DEAD]
                .map(|metric| metric.labelled(&self.id, Some(("queue", &*self.queue))))
        };
        *found = Some(outcome.map_err(Problem::clone).map(|answer| {
            let gauges = found.take().and_then(Result::ok).unwrap_or_else(gauges);
            for (gauge, value) in gauges.iter().zip([answer.length, answer.held, answer.dead]) {
                gauge.set(value as i64);
            }
            self.takes.inc_by(answer.taken.len() as u64);
            self.redeliveries.inc_by(answer.redelivered);
            gauges
        }));
    }

    /// Says so if elements wait and no consumer comes for them.
    pub fn stall(&self) -> Option<Problem> {
        self.progress.lock().has_stalled(PROGRESS_LIMIT).then(|| {
            let message = format!(
                "Queue {:?} has elements, and no consumer has taken one for a minute. Start its consumers, or read their logs.",
                self.queue
            );
            Problem::new(Reason::NoProgress, message)
        })
    }

    pub fn read(&self) -> Option<Result<[i64; 3], Problem>> {
        Some(
            self.found
                .lock()
                .as_ref()?
                .as_ref()
                .map(|all| all.each_ref().map(|it| it.get()))
                .map_err(Problem::clone),
        )
    }
}
