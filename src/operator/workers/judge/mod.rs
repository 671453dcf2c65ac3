//! From what was observed to status. It is pure, and the same facts give the same status.

#[cfg(test)]
mod tests;

use std::{cmp::Reverse, time::Duration};

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::fleet::Observed;
use crate::{
    api::{
        Answer, ConditionType, Notice, Problem, Reason, Role, Safety, Status, Truth, WorkerStatus,
    },
    engine::Report,
    operator::conditions::Stamp,
};

pub(super) struct Verdict {
    pub status: Status,
    /// The kind's own status fields.
    pub detail: Map<String, Value>,
    /// When the same facts will call for `Stalled`.
    pub stalls_in: Option<Duration>,
}

impl Verdict {
    pub(super) fn to_json(&self) -> Value {
        let mut fields = self.detail.clone();
        if let Ok(Value::Object(common)) = serde_json::to_value(&self.status) {
            fields.extend(common);
        }
        fields.into()
    }
}

pub(super) fn judge(
    generation: i64,
    observed: &Observed,
    previous: &Status,
    now: Timestamp,
) -> Verdict {
    let stamp = Stamp { generation, previous, now };
    let (ready, cause) = readiness(generation, observed);
    let (safe, safety) = safety(generation, observed);
    let (progress, stalls_in) = stamp.progress(&cause);
    let conditions = [
        stamp.condition(ConditionType::Ready, ready, &cause),
        stamp.condition(ConditionType::Safe, safe, &safety),
    ];

    let active = reports(observed).filter(|report| report.role == Role::Active);
    let active = active.max_by_key(|report| (report.generation, !report.detail.is_empty()));
    let handled_sync = active.and_then(|report| report.handled_sync.clone());
    let status = Status {
        observed_generation: generation,
        conditions: conditions.into_iter().chain(progress).collect(),
        workers: observed.workers.iter().filter_map(worker_status).collect(),
        awaiting_approval: active.map(|it| it.awaiting_approval.clone()).unwrap_or_default(),
        statements: cause.statements,
        last_handled_sync: handled_sync.or_else(|| previous.last_handled_sync.clone()),
        last_notice: latest_notice(observed, previous),
        last_answer: latest_answer(observed, previous),
    };
    let detail = active.map(|report| report.detail.clone()).unwrap_or_default();
    Verdict { status, detail, stalls_in }
}

fn reports(observed: &Observed) -> impl Iterator<Item = &Report> {
    observed.workers.iter().filter_map(|(_, report)| report.as_ref())
}

fn readiness(generation: i64, observed: &Observed) -> (Truth, Problem) {
    let mut current: Vec<_> = reports(observed).filter(|it| it.generation == generation).collect();
    current.sort_by_key(|report| report.role != Role::Active);
    let absent = if observed.workers.is_empty() && observed.scaled_to_zero {
        let message = "There are no workers. Set spec.workers.replicas to 1 or more.";
        Some(Problem::new(Reason::ScaledToZero, message))
    } else if observed.workers.is_empty() || current.len() < observed.workers.len() {
        let message = "Waiting for the workers to run this generation. If this lasts, look at \
                       their pods' events and logs.";
        Some(Problem::new(Reason::WorkerStarting, message))
    } else {
        None
    };

    let reported = current.iter().filter_map(|report| report.problem.as_ref());
    // The first among equals wins, and any cause says more than that a worker is starting.
    let worst = observed.problems.iter().chain(reported).chain(&absent).min_by_key(|problem| {
        (Reverse(problem.reason.severity()), problem.reason == Reason::WorkerStarting)
    });
    match (worst, current.first().filter(|report| report.role == Role::Active)) {
        (Some(problem), _) => (Truth::False, problem.clone()),
        (None, Some(active)) => (Truth::True, Problem::new(Reason::Working, &active.summary)),
        (None, None) => {
            let message = "Every worker is on standby. One takes over when the lease runs out. \
                           If this lasts, stop whatever else runs this resource.";
            (Truth::False, Problem::new(Reason::WaitingForLease, message))
        }
    }
}

fn safety(generation: i64, observed: &Observed) -> (Truth, Problem) {
    let current = reports(observed).filter(|report| report.generation == generation);
    // A worker that cannot read the stores takes nothing from one that can.
    let verdicts = current.map(|report| report.safety.clone()).filter(|it| *it != Safety::Unknown);
    match verdicts.reduce(Safety::and).unwrap_or_default() {
        Safety::Unsafe(problem) => (Truth::False, problem),
        Safety::Unverified(problem) => (Truth::Unknown, problem),
        Safety::Unknown => {
            (Truth::Unknown, Problem::new(Reason::NotChecked, "No worker has checked the stores."))
        }
        Safety::Safe => {
            let message = "The stores' settings support the promise.";
            (Truth::True, Problem::new(Reason::StoresChecked, message))
        }
    }
}

fn worker_status((pod, report): &(String, Option<Report>)) -> Option<WorkerStatus> {
    let Report { generation, role, .. } = *report.as_ref()?;
    Some(WorkerStatus { pod: pod.clone(), generation, role })
}

/// Status never goes back to an older notice, which would be announced a second time.
fn latest_notice(observed: &Observed, previous: &Status) -> Option<Notice> {
    let reported = reports(observed).filter_map(|report| report.notice.as_ref());
    previous.last_notice.iter().chain(reported).max_by_key(|notice| notice.time.0).cloned()
}

/// A worker drops its answer when a new command comes, so any that is reported is the latest.
fn latest_answer(observed: &Observed, previous: &Status) -> Option<Answer> {
    reports(observed)
        .find_map(|report| report.answer.clone())
        .or_else(|| previous.last_answer.clone())
}
