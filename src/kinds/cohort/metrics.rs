//! The active worker's metrics. Their number does not grow with the table.

use std::collections::{BTreeMap, HashMap};

use super::status::Health;
use crate::{
    api::cohort_sync::{CohortState, CohortSyncSpec},
    engine::{
        ResourceId,
        metrics::{Gauge, Metric, Series},
    },
};

static MEMBERS: Metric<Gauge> = Metric::new("cohort_members", "Members in the cohort's set");
static SYNCED: Metric<Gauge> = Metric::new(
    "cohort_synced_timestamp_seconds",
    "When this worker last found the cohort equal to its source, or else when it began on it",
);
static INTERVAL: Metric<Gauge> =
    Metric::new("cohort_interval_seconds", "How often the cohort is refreshed");
static COHORTS: Metric<Gauge> = Metric::new("cohorts", "Cohorts in each state");

/// Stands for all cohorts that `spec.cohorts` does not name.
const OTHERS: &str = "(cohortsFrom)";

/// The series that exist now.
#[derive(Default)]
pub struct Metrics(Vec<Series<Gauge>>);

struct Figures {
    members: Option<u64>,
    synced_at: i64,
    interval: u64,
}

impl Metrics {
    /// Replaces the series with those of `cohorts`. The table's have one, with the sum of their
    /// members and the oldest of their times.
    pub fn show<'a>(
        &mut self,
        id: &ResourceId,
        spec: &CohortSyncSpec,
        cohorts: impl Iterator<Item = (&'a str, &'a Health)>,
        counts: &BTreeMap<CohortState, i64>,
    ) {
        let intervals: HashMap<_, _> =
            spec.listed().iter().map(|it| (it.id.as_str(), it.interval)).collect();
        let mut by_label = BTreeMap::<&str, Figures>::new();
        for (cohort, health) in cohorts {
            let (label, interval) = match (intervals.get(cohort), health.state()) {
                (Some(interval), _) => (cohort, *interval),
                (None, CohortState::Orphaned | CohortState::Pruning) => continue,
                (None, _) if spec.cohorts_from.is_none() => continue,
                (None, _) => (OTHERS, None),
            };
            let interval = interval.unwrap_or(spec.interval).0.as_secs();
            let figures = by_label.entry(label).or_insert(Figures {
                members: None,
                synced_at: i64::MAX,
                interval,
            });
            figures.members =
                figures.members.into_iter().chain(health.members).reduce(u64::saturating_add);
            figures.synced_at = figures.synced_at.min(health.synced_at);
        }
        let mut series = Vec::new();
        let mut show = |metric: &Metric<Gauge>, label: (&'static str, &str), figure: i64| {
            let one = metric.labelled(id, [label]);
            one.set(figure);
            series.push(one);
        };
        for (cohort, Figures { members, synced_at, interval }) in by_label {
            members
                .into_iter()
                .for_each(|members| show(&MEMBERS, ("cohort", cohort), members as i64));
            show(&SYNCED, ("cohort", cohort), synced_at);
            show(&INTERVAL, ("cohort", cohort), interval as i64);
        }
        counts
            .iter()
            .for_each(|(state, count)| show(&COHORTS, ("state", &format!("{state:?}")), *count));
        self.0 = series;
    }
}
