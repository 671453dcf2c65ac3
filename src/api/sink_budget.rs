//! SinkBudget: a Postgres job queue in which no org exceeds its budget, and none starves another.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]

use std::collections::BTreeSet;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Common, Duration, Endpoint, Spec, Status,
    rules::{immutable, rule},
};

const POSTGRES: [&str; 2] = ["postgres", "postgresql"];

/// The queue, its budgets, and where its jobs go.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "SinkBudget",
    namespaced,
    status = "SinkBudgetStatus",
    doc = "A Postgres job queue in which no org exceeds its budget, and none starves another.",
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Limited", type_ = "string", json_path = ".status.limited")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = immutable("queue"))]
pub struct SinkBudgetSpec {
    /// The database that holds the queue.
    #[schemars(transform = Endpoint::schemes(POSTGRES))]
    pub postgres: Endpoint,
    /// The queue's name, if it is not the resource's. It cannot change.
    #[schemars(length(min = 1, max = 128))]
    pub queue: Option<String>,
    /// How many groups each org may run at once.
    pub budget: Budget,
    /// Where Weir's workers send jobs. Leave it out if only your own workers claim.
    pub deliver: Option<Deliver>,
    /// What follows a failed attempt.
    #[serde(default)]
    pub retry: Retry,
    /// Who reads the feed of applied jobs.
    pub feed: Option<Feed>,
    #[serde(flatten)]
    pub common: Common,
}

/// How many groups each org may run at once, across all workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule("!has(self.postgres) || has(self.query)", "set query, or remove postgres").at("postgres"))]
pub struct Budget {
    /// The limit of an org that has no other.
    #[schemars(range(min = 0, max = 100_000))]
    pub default: i32,
    /// Limits that win over the query's.
    #[schemars(length(max = 5000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub orgs: Option<Vec<OrgLimit>>,
    /// A query that gives an org and its limit in each row. It runs every minute.
    #[schemars(length(min = 1, max = 16384))]
    pub query: Option<String>,
    /// Where the query runs, if not in the queue's database.
    #[schemars(transform = Endpoint::schemes(POSTGRES))]
    pub postgres: Option<Endpoint>,
}

/// One org's limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrgLimit {
    /// The org, as producers write it.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// 0 pauses it.
    #[schemars(range(min = 0, max = 100_000))]
    pub limit: i32,
}

/// Where Weir's workers send jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.http) != has(self.postgres)", "set exactly one of http and postgres"))]
pub struct Deliver {
    /// A handler that takes a POST for each delivery.
    #[schemars(transform = Endpoint::schemes(["http", "https"]))]
    pub http: Option<Endpoint>,
    /// A statement to run for each job.
    pub postgres: Option<PostgresDelivery>,
    /// How many groups each pod runs at once.
    #[serde(default = "number::<16>")]
    #[schemars(range(min = 1, max = 1000))]
    pub concurrency: i32,
    /// The most jobs of one group in a delivery.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 1000))]
    pub jobs_per_delivery: i32,
    /// A delivery that takes longer has failed.
    #[serde(default = "seconds::<300>")]
    #[schemars(transform = Duration::at_least("100ms"))]
    pub timeout: Duration,
}

/// A statement to run for each job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = Endpoint::schemes(POSTGRES))]
pub struct PostgresDelivery {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// The host in place of the address's. `<org>` in its first label stands for the org.
    #[schemars(length(max = 253), transform = rule(
        "self.matches('^([a-z0-9-]*<org>[a-z0-9-]*[.][a-z])?[a-z0-9.-]+$')",
        "write a host name in lower case, with <org> in its first label and a domain after that, such as <org>.sinks",
    ))]
    pub host: Option<String>,
    /// The database in place of the address's. `<org>` stands for the org.
    #[schemars(length(min = 1, max = 63))]
    pub database: Option<String>,
    /// `$1` is the payload as jsonb, `$2` the org and `$3` the group.
    #[schemars(length(min = 1, max = 16384))]
    pub statement: String,
}

/// What follows a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Retry {
    /// The attempts after which a job is a dead letter.
    #[schemars(range(min = 1, max = 1000))]
    pub max_attempts: i32,
    /// The pause after the first failure. It doubles with each further one, up to an hour.
    pub backoff: Duration,
    /// Whether a dead letter holds up the rest of its group.
    pub on_exhausted: OnExhausted,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            backoff: Duration::seconds(15),
            on_exhausted: OnExhausted::BlockGroup,
        }
    }
}

/// Whether a dead letter holds up the rest of its group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnExhausted {
    BlockGroup,
    SkipJob,
}

/// Who reads the feed of applied jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Feed {
    /// Each has a checkpoint. Taking one off the list forgets it, and frees what only it had not read.
    #[schemars(length(max = 64), inner(length(min = 1, max = 128)), extend("x-kubernetes-list-type" = "set"))]
    pub consumers: Vec<String>,
    /// The age of an unread record past which status names its consumer.
    pub max_lag: Option<Duration>,
}

fn number<const N: i32>() -> i32 {
    N
}

fn seconds<const N: u64>() -> Duration {
    Duration::seconds(N)
}

/// The state of the resource and of its queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SinkBudgetStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub detail: SinkBudgetDetail,
}

/// The part of the status that a worker supplies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SinkBudgetDetail {
    /// The groups that are leased.
    pub running: Option<i64>,
    /// Those, and the groups that a free worker could claim now.
    pub demand: Option<i64>,
    /// The orgs that have a group ready and no slot for it.
    pub orgs_at_budget: Option<i64>,
    /// The jobs that have used up their attempts.
    pub dead_letters: Option<i64>,
    /// `PodLimited` if more workers would help, `BudgetLimited` if only larger budgets would, or `No`.
    pub limited: Option<String>,
}

impl Spec for SinkBudgetSpec {
    type Resource = SinkBudget;

    fn common(&self) -> &Common {
        &self.common
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let sinks = self.deliver.iter().flat_map(|deliver| {
            deliver.http.iter().chain(deliver.postgres.iter().map(|sink| &sink.endpoint))
        });
        let endpoints = [&self.postgres].into_iter().chain(&self.budget.postgres).chain(sinks);
        endpoints.flat_map(Endpoint::secret_names).cloned().collect()
    }
}
