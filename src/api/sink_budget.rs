//! SinkBudget: a Postgres job queue in which no org exceeds its budget, and none starves another.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Common, Duration, Endpoint, SecretKeyRef, Size, Spec, Status,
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
    /// The rate of an org that has no other.
    pub rate: Option<Rate>,
    /// Limits that win over the query's.
    #[schemars(length(max = 5000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub orgs: Option<Vec<OrgLimit>>,
    /// A query that gives an org and its limit in each row. It runs every minute. It may also give
    /// the columns rate_jobs and rate_per.
    #[schemars(length(min = 1, max = 16384))]
    pub query: Option<String>,
    /// Where the query runs, if not in the queue's database.
    #[schemars(transform = Endpoint::schemes(POSTGRES))]
    pub postgres: Option<Endpoint>,
}

/// One org's limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule("has(self.limit) || has(self.rate)", "set limit, rate or both"))]
pub struct OrgLimit {
    /// The org, as producers write it.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// 0 pauses it.
    #[schemars(range(min = 0, max = 100_000))]
    pub limit: Option<i32>,
    /// How fast it may start jobs.
    pub rate: Option<Rate>,
}

/// The most jobs that an org may start in any stretch of time, across all workers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    /// How many. Each attempt counts, and so does each slot that is acquired.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub jobs: i32,
    /// The length of that stretch.
    #[schemars(transform = Duration::at_least("100ms"))]
    pub per: Duration,
}

/// Where Weir's workers send jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.http) != has(self.postgres)", "set exactly one of http and postgres"))]
pub struct Deliver {
    /// A handler that takes a POST for each delivery.
    pub http: Option<HttpDelivery>,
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
    /// How many bytes of payloads each pod has in flight. One delivery may go past that.
    #[serde(default = "default_max_bytes")]
    #[schemars(transform = Size::at_least(Size(1024)))]
    pub max_bytes: Size,
    /// A delivery that takes longer has failed.
    #[serde(default = "seconds::<300>")]
    #[schemars(transform = Duration::at_least("100ms"))]
    pub timeout: Duration,
}

fn default_max_bytes() -> Size {
    Size::mebibytes(32)
}

/// A handler that takes a POST for each delivery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Endpoint::schemes(["http", "https"]), transform = Endpoint::token_or_password())]
pub struct HttpDelivery {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// A token to send as `Authorization: Bearer`.
    pub bearer_token_secret_ref: Option<SecretKeyRef>,
    /// More headers for each request. They are no place for a secret.
    #[schemars(
        extend("maxProperties" = 32),
        transform = rule(
            "self.all(name, name.matches('^[A-Za-z0-9_-]+$') && !name.matches('^(?i)(.*authorization|host|connection|content-.*|transfer-encoding)$'))",
            "a header's name takes letters, digits, - and _. Weir sets Host, Connection and those of the body, and takes Authorization from a Secret",
        ),
    )]
    pub headers: Option<BTreeMap<String, String>>,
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Retry {
    /// The attempts after which a job is a dead letter.
    #[schemars(range(min = 1, max = 1000))]
    pub max_attempts: i32,
    /// The pause after the first failure. It doubles with each further one, up to an hour.
    pub backoff: Duration,
    /// Whether a dead letter holds up the rest of its group.
    pub on_exhausted: OnExhausted,
    /// The handler's statuses that no retry would change. Each makes its job a dead letter at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 300), inner(range(min = 300, max = 599)))]
    pub permanent_statuses: Option<Vec<i32>>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            backoff: Duration::seconds(15),
            on_exhausted: OnExhausted::BlockGroup,
            permanent_statuses: None,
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
    /// How many of those leases are slots that were taken with `weir.acquire`.
    pub slots: Option<i64>,
    /// The leases, and the groups that a free worker could claim now.
    pub demand: Option<i64>,
    /// The orgs that have a group ready and no slot for it.
    pub orgs_at_budget: Option<i64>,
    /// The jobs that have used up their attempts.
    pub dead_letters: Option<i64>,
    /// `PodLimited` if more workers would help, `BudgetLimited` if only larger budgets would, or `No`.
    pub limited: Option<String>,
    /// The jobs that are not done: waiting, delayed or running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<i64>,
    /// Since when the oldest of them has waited. A delayed job waits from its `run_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_job_time: Option<Time>,
    /// The five orgs with the oldest jobs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub longest_waiting: Vec<OrgBacklog>,
    /// What has kept Postgres from vacuuming the queue for so long that claims slow down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vacuum_held_by: Option<String>,
}

/// What one org has waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OrgBacklog {
    /// The org.
    pub org: String,
    /// Its jobs that are not done.
    pub backlog: i64,
    /// Since when the oldest of them has waited.
    pub oldest_job_time: Time,
}

impl Spec for SinkBudgetSpec {
    type Resource = SinkBudget;

    fn common(&self) -> &Common {
        &self.common
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let http = self.deliver.iter().flat_map(|deliver| &deliver.http);
        let postgres = self.deliver.iter().flat_map(|deliver| &deliver.postgres);
        let sinks = http.clone().map(|it| &it.endpoint).chain(postgres.map(|it| &it.endpoint));
        let endpoints = [&self.postgres].into_iter().chain(&self.budget.postgres).chain(sinks);
        let token = http.flat_map(|it| &it.bearer_token_secret_ref).map(|key| &key.name);
        endpoints.flat_map(Endpoint::secret_names).chain(token).cloned().collect()
    }
}
