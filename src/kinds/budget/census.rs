//! The backlog, which the leader counts now and then.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;

use crate::api::sink_budget::{OrgBacklog, SinkBudgetDetail};

/// The answer of `weir.census`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Census {
    pub backlog: i64,
    /// The org with the oldest job is first.
    longest_waiting: Vec<Org>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Org {
    org: String,
    backlog: i64,
    /// Since when its oldest job has waited, in Unix seconds.
    since: i64,
}

impl Census {
    /// How many seconds the oldest job has waited.
    pub fn oldest_age(&self) -> i64 {
        self.longest_waiting
            .first()
            .map_or(0, |it| (Timestamp::now().as_second() - it.since).max(0))
    }

    pub fn add_to(&self, detail: &mut SinkBudgetDetail) {
        let describe = |Org { org, backlog, since }: &Org| OrgBacklog {
            org: org.clone(),
            backlog: *backlog,
            oldest_job_time: Time(Timestamp::from_second(*since).unwrap_or_default()),
        };
        detail.backlog = Some(self.backlog);
        detail.longest_waiting = self.longest_waiting.iter().map(describe).collect();
        detail.oldest_job_time =
            detail.longest_waiting.first().map(|it| it.oldest_job_time.clone());
    }
}
