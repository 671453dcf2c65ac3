//! What the leader finds when it looks at the queue.

use std::time::Duration;

use serde::Deserialize;

use crate::api::{Problem, Reason, sink_budget::SinkBudgetDetail};

/// The answer of `weir.survey`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub running: i64,
    /// How many of those are slots.
    pub slots: i64,
    pub claimable: i64,
    /// The orgs with room whose group has been ready for over a second.
    overdue: i64,
    pub at_budget: i64,
    pub dead: i64,
    /// Grows with each job and each lease.
    pub activity: i64,
    /// Whether claims wait for leases that a crash or a failover may have lost.
    pub recovering: bool,
    /// When a group was last claimed. It is given only while some can be, and none is running.
    pub last_claim: Option<i64>,
    /// What keeps the oldest dead rows, if there are many.
    pub vacuum_holder: Option<VacuumHolder>,
    /// Groups that their sink has turned away for over a minute.
    turned_away: Vec<String>,
    blocked: Vec<String>,
    down: Vec<SinkDown>,
    lag: Vec<Lag>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct VacuumHolder {
    /// The oldest transaction that it may still need to see.
    horizon: String,
    pub name: String,
}

/// An org whose sink is down, and what that last said.
#[derive(Clone, Deserialize)]
struct SinkDown {
    org: String,
    cause: String,
}

/// How far one consumer of the feed is behind.
#[derive(Clone, Deserialize)]
struct Lag {
    consumer: String,
    seconds: i64,
}

impl Survey {
    /// What in the queue needs a person, if anything.
    pub fn problem(&self, max_lag: Option<Duration>) -> Option<Problem> {
        let lags = |seconds: i64| max_lag.is_some_and(|most| seconds > most.as_secs() as i64);
        let lagging: Vec<_> =
            self.lag.iter().filter(|it| lags(it.seconds)).map(|it| &it.consumer).collect();
        let (reason, message) = if !self.blocked.is_empty() {
            let fix = "See weir dead-letters list, and requeue or discard it";
            (
                Reason::GroupBlocked,
                format!("A job has used up its attempts in each of {:?}. {fix}.", self.blocked),
            )
        } else if let Some(SinkDown { cause, .. }) = self.down.first() {
            let orgs: Vec<_> = self.down.iter().map(|it| &it.org).collect();
            (
                Reason::SinkUnreachable,
                format!("The sinks of {orgs:?} are down: {cause}. Their jobs wait at no cost."),
            )
        } else if !lagging.is_empty() {
            let fix = "Start them, or take them off feed.consumers";
            (
                Reason::FeedLagging,
                format!(
                    "The consumers {lagging:?} are past feed.maxLag, and the feed grows. {fix}."
                ),
            )
        } else if self.recovering {
            let message = "Postgres crashed or failed over, and may have lost leases that are still in use. Claims go on after one leaseDuration.";
            (Reason::PostgresRecovering, message.into())
        } else if !self.turned_away.is_empty() {
            let fix = "Find out from the sink's log what it has against their first jobs";
            (
                Reason::NoProgress,
                format!(
                    "The sink takes other groups, and has turned {:?} away for over a minute. {fix}.",
                    self.turned_away
                ),
            )
        } else {
            return None;
        };
        Some(Problem::new(reason, message))
    }

    /// How many seconds the slowest consumer of the feed is behind.
    pub fn worst_lag(&self) -> i64 {
        self.lag.iter().map(|it| it.seconds).max().unwrap_or(0)
    }

    pub fn detail(&self) -> SinkBudgetDetail {
        let limited = match (self.overdue, self.at_budget) {
            (0, 0) => "No",
            (0, _) => "BudgetLimited",
            _ => "PodLimited",
        };
        SinkBudgetDetail {
            running: Some(self.running),
            slots: Some(self.slots),
            demand: Some(self.running + self.claimable),
            orgs_at_budget: Some(self.at_budget),
            dead_letters: Some(self.dead),
            limited: Some(limited.into()),
            ..SinkBudgetDetail::default()
        }
    }
}
