//! Each resource's conditions as metrics.

use crate::{
    api::{ConditionType, Reason, Status, Truth},
    worker::{
        ResourceId,
        metrics::{Gauge, Metric, Series},
    },
};

static CONDITION: Metric<Gauge> = Metric::new(
    "resource_condition",
    "1 if the condition is True, 0 if it is False or absent, and -1 if it is Unknown",
);

/// One resource's series, which go with this.
pub(crate) struct Conditions(Vec<(Option<ConditionType>, Series<Gauge>)>);

impl Conditions {
    pub(crate) fn new(kind: &str, id: &ResourceId) -> Self {
        use ConditionType::{Enforced, Ready, Safe, Stalled};
        let types =
            [Ready, Safe, Stalled].into_iter().chain((kind == "FlagRollout").then_some(Enforced));
        let series = types.map(Some).chain([None]).map(|type_| {
            let name = type_.map_or("Suspended".into(), |it| format!("{it:?}"));
            (type_, CONDITION.labelled(id, [("kind", kind), ("type", &name)]))
        });
        Self(series.collect())
    }

    pub(crate) fn show(&self, status: &Status) {
        let is_suspended = status
            .condition(ConditionType::Ready)
            .is_some_and(|it| it.reason == Reason::Suspended.to_string());
        for (type_, series) in &self.0 {
            series.set(match type_.map(|type_| status.condition(type_).map(|it| it.status)) {
                None => is_suspended.into(),
                Some(Some(Truth::True)) => 1,
                Some(Some(Truth::Unknown)) => -1,
                Some(_) => 0,
            });
        }
    }
}
