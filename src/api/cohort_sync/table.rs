//! Cohorts that a table lists.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Duration, Endpoint, rules::rule};

/// A database that lists cohorts, and gives the members of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "has(self.postgres) != has(self.clickhouse)",
    "set exactly one of postgres and clickhouse",
))]
pub struct CohortsFrom {
    /// Queries of Postgres. In `membersQuery`, `$1` is the cohort's id.
    #[schemars(
        transform = Endpoint::schemes(["postgres", "postgresql"]),
        transform = rule("self.membersQuery.contains('$1')", "write $1 where the cohort's id goes").at("membersQuery"),
    )]
    pub postgres: Option<TableQueries>,
    /// Queries of ClickHouse. In `membersQuery`, `{cohort:String}` is the cohort's id.
    #[schemars(
        transform = Endpoint::schemes(["http", "https"]),
        transform = rule("self.membersQuery.contains('{cohort:')", "write {cohort:String} where the cohort's id goes").at("membersQuery"),
    )]
    pub clickhouse: Option<TableQueries>,
    /// How long a query may stay silent. The default is 5m.
    #[schemars(transform = Duration::at_least("100ms"))]
    pub timeout: Option<Duration>,
    /// Holds a list that drops too many cohorts.
    #[serde(default)]
    pub drop_limit: DropLimit,
}

/// A server, and what to ask it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableQueries {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// One statement that returns each cohort's id, and optionally its version. A cohort whose
    /// version has not changed is not read.
    #[schemars(length(min = 1, max = 65536))]
    pub query: String,
    /// One statement that returns the members of one cohort.
    #[schemars(length(min = 1, max = 65536))]
    pub members_query: String,
}

/// Holds a list that drops too many cohorts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DropLimit {
    /// The share of the cohorts that one list may drop. One may go whatever the share, but only 100
    /// lets the list become empty.
    #[schemars(range(min = 0, max = 100))]
    pub percent: i32,
}

impl Default for DropLimit {
    fn default() -> Self {
        Self { percent: 50 }
    }
}

impl CohortsFrom {
    pub(super) fn secret_names(&self) -> impl Iterator<Item = &String> {
        self.postgres.iter().chain(&self.clickhouse).flat_map(|it| it.endpoint.secret_names())
    }
}
