//! BufferFlush: moves JSON rows from a Redis list into ClickHouse or Postgres, each row once.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]
#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Common, Duration, Endpoint, RedisEndpoint, Size, Spec, Status,
    rules::{immutable, rule},
};

/// Settings that Weir must decide, and parameters of the HTTP interface that are no settings.
const RESERVED_SETTINGS: &str = "dedup|async_insert|block_size|block_limits|max_block|connection_handling|allow_errors|\
ignore_errors|parallel_parsing|skip_unknown_fields|skip_unavailable|overflow_mode|distributed_|\
shard|transaction|compatibility|^param_|^(query|query_id|database|user|password|profile|role|\
session_id|session_check|compress|decompress|default_format|wait_end_of_query)$";

/// The list to drain, and where its rows go.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "BufferFlush",
    plural = "bufferflushes",
    namespaced,
    status = "BufferFlushStatus",
    doc = "Moves JSON rows from a Redis list into ClickHouse or Postgres, each row once.",
    printcolumn(name = "Backlog", type_ = "integer", json_path = ".status.backlog"),
    printcolumn(name = "Dead", type_ = "integer", json_path = ".status.deadLetters")
)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = immutable("listKey"),
    transform = rule("!has(self.legacyLockKey) || self.legacyLockKey != self.listKey", "name the old flusher's lock, not the list").at("legacyLockKey"),
)]
pub struct BufferFlushSpec {
    /// The Redis that holds the list.
    pub redis: RedisEndpoint,
    /// The list that producers RPUSH rows onto. It cannot change.
    #[schemars(length(min = 1, max = 512))]
    pub list_key: String,
    /// The table that rows go to.
    pub sink: SinkSpec,
    /// How rows are grouped into inserts.
    #[serde(default)]
    pub batch: BatchOptions,
    /// Whether a field that is no column makes its row a bad one.
    #[serde(default)]
    pub unknown_fields: UnknownFields,
    /// Where bad rows are kept.
    #[serde(default)]
    pub dead_letters: DeadLetterOptions,
    /// Messages to publish after each commit.
    pub notify: Option<Notify>,
    /// The lock of the flusher being replaced. Weir takes rows only while it holds this.
    #[schemars(length(min = 1, max = 512))]
    pub legacy_lock_key: Option<String>,
    #[serde(flatten)]
    pub common: Common,
}

/// The table that rows go to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(
    transform = rule("has(self.clickhouse) != has(self.postgres)", "set exactly one of clickhouse and postgres"),
    transform = rule("has(self.clickhouse) == has(oldSelf.clickhouse)", "the kind of sink cannot change: create another resource"),
)]
pub struct SinkSpec {
    /// A ClickHouse table, over HTTP.
    pub clickhouse: Option<ClickHouseSink>,
    /// A Postgres table.
    pub postgres: Option<PostgresSink>,
}

/// A ClickHouse table, over HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(
    transform = Endpoint::schemes(["http", "https"]),
    transform = immutable("database"),
    transform = immutable("table"),
)]
pub struct ClickHouseSink {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// The table's database. It cannot change.
    #[serde(default = "default_database")]
    #[schemars(length(min = 1, max = 256))]
    pub database: String,
    /// The table's name, with no quotes. It cannot change.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,
    /// Settings for each insert. Those that bear on a guarantee are refused.
    #[schemars(
        extend("maxProperties" = 32),
        transform = rule(
            &format!("self.all(name, name.matches('^[a-z0-9_]+$') && !name.matches('{RESERVED_SETTINGS}'))"),
            "Weir decides the settings for deduplication, blocks, asynchronous and distributed inserts, skipped errors and unknown fields, and the parameters of HTTP: remove those",
        ),
    )]
    pub settings: Option<BTreeMap<String, IntOrString>>,
}

fn default_database() -> String {
    "default".into()
}

/// A Postgres table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = Endpoint::schemes(["postgres", "postgresql"]), transform = immutable("table"))]
pub struct PostgresSink {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// `TABLE` or `SCHEMA.TABLE`, in the letter case that Postgres stores. It cannot change.
    #[schemars(length(min = 1, max = 256))]
    pub table: String,
}

/// How rows are grouped into inserts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BatchOptions {
    /// The most rows in one insert.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_rows: i32,
    /// The most bytes in one insert, up to 512Mi. A larger row goes alone.
    #[schemars(transform = Size::at_least(Size(1024)), transform = Size::at_most(LARGEST_BATCH))]
    pub max_bytes: Size,
    /// The longest that a row waits for others to fill its batch.
    #[schemars(transform = Duration::at_least("10ms"))]
    pub max_delay: Duration,
    /// How many inserts run at once. 1 keeps the list's order.
    #[schemars(range(min = 1, max = 16))]
    pub in_flight: i32,
}

/// Postgres takes 1 GB in one value at most.
pub const LARGEST_BATCH: Size = Size::mebibytes(512);

impl Default for BatchOptions {
    fn default() -> Self {
        Self {
            max_rows: 50_000,
            max_bytes: Size::mebibytes(32),
            max_delay: Duration::seconds(1),
            in_flight: 2,
        }
    }
}

/// Where bad rows are kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DeadLetterOptions {
    /// How much of Redis they may take. Past that, or a quarter of its maxmemory, rows wait.
    #[schemars(transform = Size::at_least(Size(1024)))]
    pub max_bytes: Size,
}

impl Default for DeadLetterOptions {
    fn default() -> Self {
        Self { max_bytes: Size::mebibytes(256) }
    }
}

/// What a field that is no column does to its row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UnknownFields {
    #[default]
    Reject,
    Ignore,
}

/// Messages to publish after each commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notify {
    /// The Redis channel.
    #[schemars(length(min = 1, max = 512))]
    pub channel: String,
    /// A field of the rows. Each of its values gets a message. Without it a batch gets one.
    #[schemars(length(min = 1, max = 256))]
    pub count_by: Option<String>,
    /// The message. `<value>` becomes the value as JSON, and `<count>` the number of its rows.
    #[serde(default = "default_message")]
    #[schemars(length(max = 4096))]
    pub message: String,
}

fn default_message() -> String {
    r#"{"value":<value>,"count":<count>}"#.into()
}

/// The state of the resource and of its buffer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BufferFlushStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub detail: BufferFlushDetail,
}

/// The part of the status that the active worker supplies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BufferFlushDetail {
    /// The rows in Redis that the sink has not confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<i64>,
    /// Since when the oldest of them has waited, as far as Weir has seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_row_time: Option<Time>,
    /// The rows that the sink has confirmed, in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_rows: Option<i64>,
    /// The rows in the dead letters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<i64>,
}

impl Spec for BufferFlushSpec {
    type Resource = BufferFlush;

    fn common(&self) -> &Common {
        &self.common
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let SinkSpec { clickhouse, postgres } = &self.sink;
        let clickhouse = clickhouse.iter().map(|sink| &sink.endpoint);
        let sinks = clickhouse.chain(postgres.iter().map(|sink| &sink.endpoint));
        self.redis.secret_names().chain(sinks.flat_map(Endpoint::secret_names)).cloned().collect()
    }
}
