//! How each cohort is doing, and what that adds up to for the resource.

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

/// How one cohort is doing.
#[derive(Clone, Debug)]
pub struct Health {
    state: CohortState,
    problem: Option<Problem>,
    members: Option<u64>,
    digest: Option<Digest>,
    held_digest: Option<Digest>,
    /// The value of `weir.dev/sync` that its last run had seen.
    pub handled_sync: Option<String>,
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
    pub fn record(
        &mut self,
        outcome: Result<Outcome, Problem>,
        sync: Option<String>,
    ) -> Option<Damage> {
        self.state = CohortState::Synced;
        self.handled_sync = sync;
        (self.problem, self.held_digest, self.stall) = (None, None, None);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(problem) => {
                self.state = CohortState::Failed;
                self.problem = Some(problem);
                return None;
            }
        };
        (self.members, self.digest) = (Some(outcome.members), outcome.digest);
        match outcome.action {
            Action::Published { repaired, .. } => return repaired,
            Action::Held(hold) => {
                (self.state, self.problem, self.held_digest) =
                    (CohortState::Held, Some(hold.problem), Some(hold.digest));
            }
            Action::Unchanged => {}
        }
        None
    }

    /// A refresh that stands still counts as failed, whatever came of the one before.
    fn state(&self) -> CohortState {
        if self.stall.is_some() { CohortState::Failed } else { self.state }
    }

    fn problem(&self) -> Option<Problem> {
        let (reason, message) = match self.state() {
            CohortState::Loading => (Reason::Loading, "It is being loaded."),
            CohortState::Pruning => (Reason::Loading, "It is being pruned."),
            CohortState::Repairing => (Reason::Repairing, "Its reverse index is being swept."),
            _ => return self.stall.clone().or(self.problem.clone()),
        };
        Some(Problem::new(reason, message))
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

/// Sums up `cohorts`, which come in order of id.
pub fn overview<'a>(cohorts: impl Iterator<Item = (&'a str, &'a Health)>) -> Overview {
    let mut cohorts: Vec<_> = cohorts.map(|(id, health)| (id, health, health.problem())).collect();
    cohorts.sort_by_key(|(_, health, problem)| {
        (
            std::cmp::Reverse(problem.as_ref().map(|problem| problem.reason.severity())),
            health.state(),
        )
    });
    let count = |state| cohorts.iter().filter(|(_, health, _)| health.state() == state).count();
    let (synced, orphaned) = (count(CohortState::Synced), count(CohortState::Orphaned));
    let troubled = count(CohortState::Failed) + count(CohortState::Held);

    let problem = cohorts.first().and_then(|(id, _, problem)| {
        let others = if troubled > 1 {
            format!(" (and {} more in status.cohorts)", troubled - 1)
        } else {
            String::new()
        };
        Some(problem.clone()?.about(format_args!("Cohort {id:?}{others}")))
    });
    let mut summary =
        format!("{synced} {} in sync", if synced == 1 { "cohort is" } else { "cohorts are" });
    if orphaned > 0 {
        summary += &format!(", and {orphaned} orphaned");
    }
    let listed = cohorts.iter().filter(|(_, health, _)| health.state() != CohortState::Orphaned);
    let members = listed.map(|(_, health, _)| health.members.map(|members| members as i64)).sum();
    let statuses = cohorts.into_iter().enumerate().map(|(place, (id, health, problem))| {
        let orphan_advice =
            "It is off the list but still in Redis. Set spec.prune to true to remove it.";
        let advice = (health.state() == CohortState::Orphaned).then(|| orphan_advice.to_owned());
        CohortStatus {
            id: id.into(),
            state: health.state(),
            reason: problem.as_ref().map(|problem| problem.reason.to_string()),
            message: problem
                .map(|problem| problem.message)
                .or(advice)
                .filter(|_| place < MESSAGES_LISTED),
            members: health.members.map(|members| members as i64),
            digest: health.digest.as_ref().map(Digest::to_string),
            held_digest: health.held_digest.as_ref().map(Digest::to_string),
        }
    });
    Overview { problem, summary, detail: CohortSyncDetail { members, cohorts: statuses.collect() } }
}
