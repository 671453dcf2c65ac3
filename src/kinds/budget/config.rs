//! An assignment with its Secrets filled in.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{deliver::Destination, limits::LimitQuery};
use crate::{
    api::{
        Problem,
        sink_budget::{Rate, SinkBudgetSpec},
    },
    engine::{Assignment, Claimant},
    store::postgres::Server,
};

/// Where a queue is. Only a change to this restarts the worker.
#[derive(Clone, PartialEq)]
pub struct Config {
    pub server: Server,
    pub name: String,
}

impl Config {
    pub fn of(assignment: &Assignment<SinkBudgetSpec>) -> Result<Self, Problem> {
        let server = Server::resolve(&assignment.spec.postgres, &assignment.secrets)?;
        Ok(Self {
            server,
            name: assignment.spec.queue.as_ref().unwrap_or(&assignment.id.name).clone(),
        })
    }
}

/// What a worker is to do. A change to this reaches it while it delivers.
pub struct Plan {
    pub generation: i64,
    pub claimant: Claimant,
    /// The part of the spec that the SQL functions go by.
    pub stored: Value,
    pub limit_query: Option<LimitQuery>,
    pub route: Option<Route>,
    pub max_lag: Option<Duration>,
    pub max_attempts: i64,
}

/// Where deliveries go, and how many.
pub struct Route {
    pub sink: Destination,
    pub concurrency: usize,
    pub jobs_per_delivery: i32,
    pub max_bytes: u64,
    pub timeout: Duration,
}

impl Plan {
    pub fn of(assignment: &Assignment<SinkBudgetSpec>) -> Result<Self, Problem> {
        let SinkBudgetSpec { budget, deliver, retry, feed, common, .. } = &*assignment.spec;
        let orgs = budget.orgs.iter().flatten();
        let limits = orgs.clone().filter_map(|org| Some((org.name.clone(), org.limit?.into())));
        let rate = |rate: Rate| json!({"jobs": rate.jobs, "seconds": rate.per.0.as_secs_f64()});
        let rates =
            Map::from_iter(orgs.filter_map(|org| Some((org.name.clone(), rate(org.rate?)))));
        let mut stored = json!({
            "default": budget.default,
            "orgs": Map::from_iter(limits),
            "hasQuery": budget.query.is_some(),
            "leaseSeconds": common.lease_duration.0.as_secs_f64(),
            "retry": {
                "maxAttempts": retry.max_attempts,
                "backoffSeconds": retry.backoff.0.as_secs_f64(),
                "onExhausted": retry.on_exhausted,
            },
            "consumers": feed.as_ref().map_or(&[][..], |feed| &feed.consumers),
        });
        // With no rate the spec is as 0.1.0 stores it, so workers of both agree during a roll.
        if let Some(default) = budget.rate {
            stored["rate"] = rate(default);
        }
        if !rates.is_empty() {
            stored["rates"] = rates.into();
        }
        let route = deliver.as_ref().map(|deliver| {
            Ok::<_, Problem>(Route {
                sink: Destination::resolve(deliver, retry, &assignment.secrets)?,
                concurrency: deliver.concurrency as usize,
                jobs_per_delivery: deliver.jobs_per_delivery,
                max_bytes: deliver.max_bytes.0,
                timeout: deliver.timeout.0,
            })
        });
        Ok(Self {
            generation: assignment.generation,
            claimant: Claimant::of(assignment),
            stored,
            max_attempts: retry.max_attempts.into(),
            limit_query: LimitQuery::resolve(assignment)?,
            route: route.transpose()?,
            max_lag: feed.as_ref().and_then(|feed| feed.max_lag).map(|lag| lag.0),
        })
    }
}
