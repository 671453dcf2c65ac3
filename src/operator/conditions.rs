//! Conditions, as every kind has them. It is pure.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::{Condition, ConditionType, Problem, Severity, Status, Truth};

/// How long a problem that may pass by itself is given to do so.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Makes conditions, and keeps the time of each one that has not changed.
pub struct Stamp<'a> {
    pub generation: i64,
    pub previous: &'a Status,
    pub now: Timestamp,
}

impl Stamp<'_> {
    pub fn condition(&self, type_: ConditionType, status: Truth, cause: &Problem) -> Condition {
        let reason = cause.reason.to_string();
        // The time of Reconciling is the clock for Stalled, so each reason starts it again.
        let unchanged = self.previous.condition(type_).filter(|before| {
            before.status == status
                && (type_ != ConditionType::Reconciling || before.reason == reason)
        });
        let now = Timestamp::from_second(self.now.as_second()).unwrap_or(self.now);
        Condition {
            type_,
            status,
            reason,
            message: cause.message.clone(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(now), |it| it.last_transition_time.clone()),
        }
    }

    /// `Reconciling` and `Stalled` as far as they hold, and the time left until `Stalled` will.
    pub fn progress(&self, cause: &Problem) -> (Vec<Condition>, Option<Duration>) {
        let reconciling = self.condition(ConditionType::Reconciling, Truth::True, cause);
        let stalled = self.condition(ConditionType::Stalled, Truth::True, cause);
        let lasted = self.now.duration_since(reconciling.last_transition_time.0);
        let left = PATIENCE.saturating_sub(lasted.try_into().unwrap_or_default());
        match cause.reason.severity() {
            Severity::Settled => (vec![], None),
            Severity::Progressing => (vec![reconciling], None),
            // kstatus goes by the first of the two that it meets.
            Severity::Retrying if left.is_zero() => (vec![stalled, reconciling], None),
            Severity::Retrying => (vec![reconciling], Some(left)),
            Severity::Blocked => (vec![stalled], None),
        }
    }
}
