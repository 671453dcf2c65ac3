//! Each resource's conditions as metrics.

use crate::{
    api::{ConditionType, Reason, Status, Truth},
    engine::{
        ResourceId,
        metrics::{Gauge, Metric, Series},
    },
};

static CONDITION: Metric<Gauge> = Metric::new(
    "resource_condition",
    "1 if the condition is True, 0 if it is False or absent, and -1 if it is Unknown",
);

/// One resource's series, which go with this.
pub struct Conditions {
    by_type: Vec<(ConditionType, Series<Gauge>)>,
    suspended: Series<Gauge>,
}

impl Conditions {
    /// Series for the conditions that every kind has, and for the kind's `own`.
    pub fn new(kind: &str, id: &ResourceId, own: &[ConditionType]) -> Self {
        let series = |name: &str| CONDITION.labelled(id, [("kind", kind), ("type", name)]);
        let types = [ConditionType::Ready, ConditionType::Safe, ConditionType::Stalled];
        let by_type = types.iter().chain(own).map(|it| (*it, series(&format!("{it:?}"))));
        Self { by_type: by_type.collect(), suspended: series("Suspended") }
    }

    pub fn show(&self, status: &Status) {
        for (type_, series) in &self.by_type {
            series.set(match status.condition(*type_).map(|it| it.status) {
                Some(Truth::True) => 1,
                Some(Truth::Unknown) => -1,
                Some(Truth::False) | None => 0,
            });
        }
        let ready = status.condition(ConditionType::Ready);
        self.suspended
            .set(ready.is_some_and(|it| it.reason == Reason::Suspended.to_string()).into());
    }
}
