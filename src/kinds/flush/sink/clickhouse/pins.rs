//! The settings that the guarantees rest on. They go in each insert's own statement, where no profile
//! overrides them and no proxy drops them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{
    catalog::{Reached, Setting},
    client::{ACCESS_DENIED, Client, Error, SETTING_IS_FIXED},
    sql::{identifier, literal},
};
use crate::{
    api::{Problem, Reason, Safety},
    store::abridge,
};

/// Every supported version has these. They are part of a stored digest, so new ones go below.
pub const ALWAYS: [(&str, &str); 13] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("materialized_views_ignore_errors", "0"),
    ("distributed_foreground_insert", "1"),
    ("skip_unavailable_shards", "0"),
    ("timeout_overflow_mode", "throw"),
    ("input_format_allow_errors_num", "0"),
    ("input_format_allow_errors_ratio", "0"),
    // One block, so that a bad row stores nothing. These exceed the largest maxRows.
    ("input_format_parallel_parsing", "0"),
    ("max_insert_block_size", "2000000"),
    ("min_insert_block_size_rows", "2000000"),
    ("min_insert_block_size_bytes", "0"),
];

/// Each of these is pinned if the server has it, since an unknown setting fails an insert.
const WHERE_KNOWN: [(&str, &str); 17] = [
    ("deduplicate_insert", "enable"),
    ("wait_for_async_insert", "1"),
    ("replace_running_query", "0"),
    // More ways to end a block early.
    ("use_strict_insert_block_limits", "0"),
    ("max_insert_block_size_bytes", "0"),
    ("input_format_max_block_size_bytes", "0"),
    ("input_format_max_block_wait_ms", "0"),
    // It stores part of an upload that is cut, under the token of the whole.
    ("input_format_connection_handling", "0"),
    // They send a second try to another shard.
    ("insert_distributed_one_random_shard", "0"),
    ("insert_shard_id", "0"),
    // They let a view pass on only some of its rows.
    ("limit", "0"),
    ("offset", "0"),
    ("read_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("distinct_overflow_mode", "throw"),
    ("join_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
];

/// The settings of each insert, found to be in force on every server that it reaches.
pub struct Pins {
    settings: BTreeMap<String, String>,
    /// Whether `max_query_size` may be set to any size.
    pub may_buffer_body: bool,
    /// Unverified if the user may not read the shards' settings.
    pub safety: Safety,
}

#[derive(Deserialize)]
struct Known {
    name: String,
    is_free: u8,
}

impl Pins {
    /// Adds to `own`, which has [`ALWAYS`] and the spec's settings, and proves that they can be set.
    pub async fn check(
        client: &Client,
        own: &BTreeMap<String, String>,
        tables: &[Reached],
    ) -> Result<Self, Problem> {
        let names = list(WHERE_KNOWN.iter().map(|(name, _)| *name).chain(["max_query_size"]));
        let known = format!(
            "SELECT name, toUInt8(readonly = 0 AND min IS NULL AND max IS NULL) AS is_free FROM system.settings WHERE name IN ({names})"
        );
        let known: Vec<Known> = client.query(known).await?;
        let pinned = WHERE_KNOWN.iter().filter(|(name, _)| known.iter().any(|it| it.name == *name));
        let pinned: BTreeMap<_, _> = pinned.chain(&ALWAYS).copied().collect();
        let mut settings = own.clone();
        settings.extend(pinned.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let may_buffer_body = known.iter().any(|it| it.name == "max_query_size" && it.is_free == 1);
        let mut pins = Self { settings, may_buffer_body, safety: Safety::Safe };

        // A shard refuses nothing: it silently keeps what its own profile insists on.
        let sources: BTreeSet<_> = tables.iter().map(|it| it.place.system("settings")).collect();
        for source in sources {
            let names = list(pinned.keys().copied());
            let query = format!("SELECT name, value FROM {source} WHERE name IN ({names})");
            let found: Vec<Setting> = match client.query_with(query, &pins.clause(), &[]).await {
                Err(Error::Exception { code: ACCESS_DENIED, .. }) => {
                    let message = "The user may not see whether the shards' profiles let an insert deduplicate. Work goes on. Run: GRANT SHOW COLUMNS ON system.settings TO <user>";
                    pins.safety =
                        Safety::Unverified(Problem::new(Reason::StoreUnverified, message));
                    continue;
                }
                found => found.map_err(|error| refusal(client, &error))?,
            };
            if let Some(Setting { name, value }) =
                found.iter().find(|it| pinned[&*it.name] != it.value)
            {
                let message = format!(
                    "A shard keeps {name} = {value} whatever an insert asks for. Set it to {} in the profile of the user that the cluster connects as.",
                    pinned[&**name]
                );
                return Err(Problem::new(Reason::SinkCannotDeduplicate, message));
            }
        }
        Ok(pins)
    }

    /// What follows `SETTINGS`.
    pub fn clause(&self) -> String {
        let pair = |(name, value): (&String, &String)| {
            format!("{} = {}", identifier(name), literal(value))
        };
        self.settings.iter().map(pair).collect::<Vec<_>>().join(", ")
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(literal).collect::<Vec<_>>().join(", ")
}

fn refusal(client: &Client, error: &Error) -> Problem {
    match error {
        Error::Exception { code: SETTING_IS_FIXED, message, .. } => {
            let message = format!(
                "The user's profile forbids a setting that each insert needs. Lift that constraint. ClickHouse said: {}",
                abridge(message)
            );
            Problem::new(Reason::SinkCannotDeduplicate, message)
        }
        error => client.explain(error),
    }
}
