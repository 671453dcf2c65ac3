//! How each cohort is doing, and what that adds up to for the resource.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{
    indexes::Damage,
    list::Digest,
    refresh::{Action, Outcome},
};
use crate::api::{
    Problem, Reason,
    cohort_sync::{CohortState, CohortStatus, CohortSyncDetail},
};

/// Keeps status small when hundreds of cohorts fail alike.
const MESSAGES_LISTED: usize = 50;
/// How many cohorts status lists beside those of `spec.cohorts`.
const OTHERS_LISTED: usize = 50;

/// How one cohort is doing.
#[derive(Clone, Debug)]
pub struct Health {
    state: CohortState,
    problem: Option<Problem>,
    /// The size of its set, once that is known.
    pub members: Option<u64>,
    /// When it was last found equal to its source, or else when work on it began, in Unix seconds.
    pub synced_at: i64,
    digest: Option<Digest>,
    held_digest: Option<Digest>,
    /// The value of `weir.dev/sync` that its last run had seen.
    pub handled_sync: Option<Arc<str>>,
    /// Set while its refresh stands still.
    pub stall: Option<Problem>,
}

impl Health {
    /// A cohort of which nothing is known but its state.
    pub fn new(state: CohortState) -> Self {
        Self {
            state,
            problem: None,
            members: None,
            synced_at: jiff::Timestamp::now().as_second(),
            digest: None,
            held_digest: None,
            handled_sync: None,
            stall: None,
        }
    }

    /// A cohort that cannot be run.
    pub fn failed(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::new(CohortState::Failed) }
    }

    /// Notes that a sweep has begun. A failure stands until a run succeeds.
    pub fn sweeping(&mut self) {
        if self.state != CohortState::Failed {
            (self.state, self.problem, self.held_digest) = (CohortState::Repairing, None, None);
        }
    }

    /// Takes in how a run ended, and returns what it repaired.
    pub fn record(&mut self, outcome: Result<Outcome, Problem>) -> Option<Damage> {
        (self.held_digest, self.stall) = (None, None);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(problem) => {
                (self.state, self.problem) = (CohortState::Failed, Some(problem));
                return None;
            }
        };
        if let Some(hold) = outcome.hold().cloned() {
            (self.state, self.problem) = (CohortState::Held, Some(hold.problem));
            self.held_digest = Some(hold.digest);
        } else {
            (self.state, self.problem) = (CohortState::Synced, None);
            self.synced_at = jiff::Timestamp::now().as_second();
        }
        (self.members, self.digest) = (Some(outcome.members), outcome.digest);
        if let Action::Published { repaired, .. } = outcome.action { repaired } else { None }
    }

    /// The digest that releases its held version, if it has one.
    pub fn held_digest(&self) -> Option<&Digest> {
        self.held_digest.as_ref()
    }

    /// A refresh that stands still counts as failed, whatever came of the one before.
    pub fn state(&self) -> CohortState {
        if self.stall.is_some() { CohortState::Failed } else { self.state }
    }

    /// The reason and the message, unless all is well.
    fn trouble(&self) -> Option<(Reason, &str)> {
        match self.state() {
            CohortState::Loading => Some((Reason::Loading, "It is being loaded.")),
            CohortState::Pruning => Some((Reason::Loading, "It is being pruned.")),
            CohortState::Repairing => {
                Some((Reason::Repairing, "Its reverse index is being swept."))
            }
            _ => self
                .stall
                .as_ref()
                .or(self.problem.as_ref())
                .map(|it| (it.reason, it.message.as_str())),
        }
    }

    /// Its entry in `status.cohorts`.
    pub fn status(&self, id: &str) -> CohortStatus {
        let advice = "It is off the list but still in Redis. Set spec.prune to true to remove it.";
        let advice = (self.state() == CohortState::Orphaned).then_some(advice);
        CohortStatus {
            id: id.into(),
            state: self.state(),
            reason: self.trouble().map(|(reason, _)| reason.to_string()),
            message: self.trouble().map(|(_, message)| message).or(advice).map(str::to_owned),
            members: self.members.map(|members| members as i64),
            digest: self.digest.as_ref().map(Digest::to_string),
            held_digest: self.held_digest.as_ref().map(Digest::to_string),
        }
    }
}

/// What the cohorts add up to.
pub struct Overview {
    /// The worst cohort's problem.
    pub problem: Option<Problem>,
    /// What to say if there is none.
    pub summary: String,
    /// The kind's own status fields.
    pub detail: CohortSyncDetail,
}

/// Sums up `cohorts`, which come in order of id. Status lists all that are `in_spec`.
pub fn overview<'a>(
    cohorts: impl Iterator<Item = (&'a str, &'a Health)>,
    in_spec: &HashSet<&str>,
) -> Overview {
    let mut cohorts: Vec<_> = cohorts.collect();
    cohorts.sort_by_cached_key(|(_, it)| {
        (Reverse(it.trouble().map(|(reason, _)| reason.severity())), it.state())
    });
    let mut counts = BTreeMap::new();
    cohorts.iter().for_each(|(_, health)| *counts.entry(health.state()).or_default() += 1);
    let count = |state| counts.get(&state).copied().unwrap_or(0);
    let (synced, orphaned) = (count(CohortState::Synced), count(CohortState::Orphaned));
    let troubled: i64 = count(CohortState::Failed) + count(CohortState::Held);

    let problem = cohorts.first().and_then(|(id, health)| {
        let (reason, message) = health.trouble()?;
        Some(match (troubled, count(health.state())) {
            // A message that named one would change many times a second, each time with a write.
            (0, 2..) => Problem::new(
                reason,
                format!(
                    "Several cohorts are {:?}: status.cohortCounts has their number.",
                    health.state()
                ),
            ),
            (0 | 1, _) => Problem::new(reason, message).about(format_args!("Cohort {id:?}")),
            _ => Problem::new(reason, message)
                .about(format_args!("Cohort {id:?} (and {} more in status.cohorts)", troubled - 1)),
        })
    });
    let mut summary =
        format!("{synced} {} in sync", if synced == 1 { "cohort is" } else { "cohorts are" });
    if orphaned > 0 {
        summary += &format!(", and {orphaned} orphaned");
    }
    let listed = cohorts.iter().filter(|(_, health)| health.state() != CohortState::Orphaned);
    let members = listed.map(|(_, health)| health.members.map(|members| members as i64)).sum();

    let mut others = 0..OTHERS_LISTED;
    let shown = cohorts.iter().filter(|(id, _)| in_spec.contains(id) || others.next().is_some());
    let mut statuses: Vec<_> = shown.map(|(id, health)| health.status(id)).collect();
    statuses.iter_mut().skip(MESSAGES_LISTED).for_each(|status| status.message = None);
    Overview {
        problem,
        summary,
        detail: CohortSyncDetail { members, cohort_counts: counts, cohorts: statuses },
    }
}
