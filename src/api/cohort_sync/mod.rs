//! CohortSync: keeps cohorts in Redis as two indexes, equal to their sources.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]

mod source;
mod status;
mod table;

use std::collections::BTreeSet;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::*;
pub use status::*;
pub use table::*;

use super::{
    Common, Duration, RedisEndpoint, Size, Spec,
    rules::{Rule, immutable, rule},
};

/// The cohorts to keep, and where.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "CohortSync",
    namespaced,
    status = "CohortSyncStatus",
    doc = "Keeps cohorts in Redis as two indexes, equal to their sources.",
    printcolumn(name = "Members", type_ = "integer", json_path = ".status.members")
)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = immutable("keyTemplates"),
    transform = rule("has(self.cohorts) || has(self.cohortsFrom)", "set cohorts, cohortsFrom or both").at("cohorts"),
)]
pub struct CohortSyncSpec {
    /// The Redis that holds both indexes.
    pub redis: RedisEndpoint,
    /// How often each cohort is refreshed.
    #[serde(default = "default_interval")]
    #[schemars(transform = Duration::at_least("1s"))]
    pub interval: Duration,
    /// The names of the keys. They cannot change.
    pub key_templates: Option<KeyTemplates>,
    /// Incremental changes the live set in small steps. Atomic stages a whole set and swaps it in.
    #[serde(default)]
    pub publish: Publish,
    /// Holds a version that removes too much.
    #[serde(default)]
    pub removal_limit: RemovalLimit,
    /// Holds a version that grows too much.
    pub growth_limit: Option<GrowthLimit>,
    /// Keeps each publication's changes in Redis, for other programs and for `weir rollback`.
    pub history: Option<History>,
    /// What a refresh may use.
    #[serde(default)]
    pub diff: DiffOptions,
    /// Whether a cohort taken off the list leaves both indexes.
    #[serde(default)]
    pub prune: bool,
    /// The cohorts, each with one source.
    #[schemars(
        length(max = 1000),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"])
    )]
    pub cohorts: Option<Vec<CohortSpec>>,
    /// More cohorts, from a table.
    pub cohorts_from: Option<CohortsFrom>,
    #[serde(flatten)]
    pub common: Common,
}

impl CohortSyncSpec {
    /// The cohorts that the spec itself names.
    pub fn listed(&self) -> &[CohortSpec] {
        self.cohorts.as_deref().unwrap_or_default()
    }
}

fn default_interval() -> Duration {
    Duration::seconds(120)
}

/// The names of the keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyTemplates {
    /// The set of a cohort's members. The default is `NAME:cohort:<cohort>`.
    #[schemars(length(max = 256), transform = placeholder("<cohort>", "<member>"))]
    pub members: Option<String>,
    /// The set of a member's cohort ids. The default is `NAME:member:<member>`.
    #[schemars(length(max = 256), transform = placeholder("<member>", "<cohort>"))]
    pub memberships: Option<String>,
}

fn placeholder(own: &str, other: &str) -> Rule {
    rule(
        &format!("size(self.split('{own}')) == 2 && self != '{own}' && !self.contains('{other}')"),
        &format!("write {own} exactly once, with text of your own beside it, and no {other}"),
    )
}

/// How a new version reaches readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Publish {
    #[default]
    Incremental,
    Atomic,
}

/// Holds a version that removes too much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemovalLimit {
    /// The share of a cohort that one version may remove. Up to 100 members may go
    /// whatever the share, but only 100 lets a cohort become empty.
    #[schemars(range(min = 0, max = 100))]
    pub percent: i32,
}

impl Default for RemovalLimit {
    fn default() -> Self {
        Self { percent: 50 }
    }
}

/// Holds a version that grows too much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GrowthLimit {
    /// By how much one version may be larger than the last: 100 lets it double. It may always gain
    /// 100 members, and an empty cohort may gain any number.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub percent: i32,
}

/// How much of each cohort's changes is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// For how long a change is kept.
    #[schemars(transform = Duration::at_least("1s"))]
    pub retention: Duration,
    /// The most that one cohort's history holds. Past that its oldest changes go early.
    #[schemars(transform = Size::at_least(Size::mebibytes(1)))]
    pub max_bytes: Size,
}

impl Default for History {
    fn default() -> Self {
        Self { retention: Duration::seconds(24 * 3600), max_bytes: Size::mebibytes(256) }
    }
}

/// What a refresh may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DiffOptions {
    /// Memory for all of the worker's refreshes together. The rest spills to scratch space.
    #[schemars(transform = Size::at_least(Size::mebibytes(1)))]
    pub memory: Size,
    /// The COUNT of each scan page.
    #[schemars(range(min = 1, max = 10000))]
    pub scan_count: i32,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { memory: Size::mebibytes(192), scan_count: 1000 }
    }
}

/// One cohort.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "[has(self.http), has(self.postgres), has(self.clickhouse), has(self.objectStore), has(self.amplitude), has(self.file)].exists_one(set, set)",
    "set exactly one of http, postgres, clickhouse, objectStore, amplitude and file",
))]
pub struct CohortSpec {
    /// The cohort's name in both indexes.
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
    /// How often this cohort is refreshed, in place of `spec.interval`.
    #[schemars(transform = Duration::at_least("1s"))]
    pub interval: Option<Duration>,
    /// This cohort's own limit, in place of `spec.removalLimit`.
    pub removal_limit: Option<RemovalLimit>,
    /// This cohort's own limit, in place of `spec.growthLimit`.
    pub growth_limit: Option<GrowthLimit>,
    /// How long the source may stay silent. The default is 30s, and 5m for a query.
    #[schemars(transform = Duration::at_least("100ms"))]
    pub timeout: Option<Duration>,
    /// An export served over HTTP.
    pub http: Option<HttpSource>,
    /// A query of Postgres that returns one column.
    pub postgres: Option<PostgresSource>,
    /// A query of ClickHouse that returns one column.
    pub clickhouse: Option<ClickHouseSource>,
    /// An export in S3, Google Cloud Storage or Azure Blob Storage.
    pub object_store: Option<ObjectStoreSource>,
    /// A cohort from Amplitude's download API.
    pub amplitude: Option<AmplitudeSource>,
    /// A local file. Only `weir run` reads these.
    pub file: Option<FileSource>,
}

impl CohortSpec {
    fn secret_names(&self) -> impl Iterator<Item = &String> {
        let http = self.http.iter().flat_map(HttpSource::secret_names);
        let postgres = self.postgres.iter().flat_map(|source| source.endpoint.secret_names());
        let clickhouse = self.clickhouse.iter().flat_map(|source| source.endpoint.secret_names());
        let objects = self.object_store.iter().flat_map(ObjectStoreSource::secret_names);
        let amplitude = self.amplitude.iter().map(|source| &source.credentials_secret_ref.name);
        http.chain(postgres).chain(clickhouse).chain(objects).chain(amplitude)
    }
}

impl Spec for CohortSyncSpec {
    type Resource = CohortSync;

    fn common(&self) -> &Common {
        &self.common
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let sources = self.listed().iter().flat_map(CohortSpec::secret_names);
        let table = self.cohorts_from.iter().flat_map(CohortsFrom::secret_names);
        self.redis.secret_names().chain(sources).chain(table).cloned().collect()
    }
}
