//! An order with its Secrets filled in.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{deliver::Sink, limits::LimitQuery};
use crate::{
    api::{Problem, annotation, sink_budget::SinkBudgetSpec},
    worker::Order,
};

/// What a worker is to do.
pub struct Plan {
    pub generation: i64,
    /// The resource, as `NAMESPACE/NAME`, and the one that the queue may be taken from.
    pub owner: String,
    pub predecessor: Option<String>,
    /// The part of the spec that the SQL functions go by.
    pub stored: Value,
    pub limit_query: Option<LimitQuery>,
    pub route: Option<Route>,
    pub max_lag: Option<Duration>,
    pub max_attempts: i64,
}

/// Where deliveries go, and how many.
pub struct Route {
    pub sink: Sink,
    pub concurrency: usize,
    pub jobs_per_delivery: i32,
    pub timeout: Duration,
}

impl Plan {
    pub fn of(order: &Order<SinkBudgetSpec>) -> Result<Self, Problem> {
        let SinkBudgetSpec { budget, deliver, retry, feed, common, .. } = &*order.spec;
        let orgs = budget.orgs.iter().flatten().map(|org| (org.name.clone(), org.limit.into()));
        let stored = json!({
            "default": budget.default,
            "orgs": Map::from_iter(orgs),
            "hasQuery": budget.query.is_some(),
            "leaseSeconds": common.lease_duration.0.as_secs_f64(),
            "retry": {
                "maxAttempts": retry.max_attempts,
                "backoffSeconds": retry.backoff.0.as_secs_f64(),
                "onExhausted": retry.on_exhausted,
            },
            "consumers": feed.as_ref().map_or(&[][..], |feed| &feed.consumers),
        });
        let route = deliver.as_ref().map(|deliver| {
            Ok::<_, Problem>(Route {
                sink: Sink::resolve(deliver, &order.secrets)?,
                concurrency: deliver.concurrency as usize,
                jobs_per_delivery: deliver.jobs_per_delivery,
                timeout: deliver.timeout.0,
            })
        });
        Ok(Self {
            generation: order.generation,
            owner: order.id.to_string(),
            predecessor: order.annotation(annotation::TAKE_OVER).map(str::to_owned),
            stored,
            max_attempts: retry.max_attempts.into(),
            limit_query: LimitQuery::resolve(order)?,
            route: route.transpose()?,
            max_lag: feed.as_ref().and_then(|feed| feed.max_lag).map(|lag| lag.0),
        })
    }
}
