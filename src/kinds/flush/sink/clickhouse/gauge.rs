//! One query before each insert: whether any table has changed, and how far each window has moved.

use serde::{Deserialize, Serialize};

use super::{
    audit::Window,
    catalog::{DEFINITION_HASH, Reached},
    client::Client,
    route::SERVER_HASH,
};
use crate::api::Problem;

/// How far one table's deduplication window had got. Every writer moves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// The table's uuid.
    pub table: String,
    /// The block numbers that it had given out.
    pub blocks: u64,
    /// The server's time, in Unix seconds.
    pub time: u64,
    /// The servers that have the window, unless it is replicated. Earlier releases recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub servers: Option<u64>,
}

/// What the server says of one table now.
#[derive(Debug, Deserialize)]
pub struct Reading {
    pub table: usize,
    hash: u64,
    servers: u64,
    /// Over all shards: the highest block number, and the sum of each partition's highest.
    highest: u64,
    total: u64,
    /// When its newest part was written.
    newest: u64,
    time: u64,
}

impl Reading {
    pub fn is_of(&self, table: &Reached) -> bool {
        self.hash == table.copies.iter().map(|copy| copy.hash).sum::<u64>()
    }

    pub fn mark(&self, table: &Reached, window: &Window) -> Mark {
        // A replicated table numbers each partition's blocks apart.
        let blocks = if window.seconds.is_some() { self.total } else { self.highest };
        let servers = window.seconds.is_none().then_some(self.servers);
        Mark { table: table.copies[0].uuid.clone(), blocks, time: self.time, servers }
    }

    /// Whether `window` still holds whatever was stored after `first`. Half of it is left as a margin
    /// for what others store from now on. A window's age counts from its newest entry.
    pub fn covers(&self, table: &Reached, window: &Window, first: &Mark) -> bool {
        let now = self.mark(table, window);
        let young = window.seconds.is_none_or(|seconds| self.newest <= first.time + seconds / 2);
        match now.blocks.checked_sub(first.blocks).filter(|_| now.table == first.table) {
            Some(0) => true,
            Some(since) => since <= window.blocks / 2 && young,
            None => false,
        }
    }
}

/// A reading of each of `tables`, in their order. It opens `session` on the server that answers.
pub async fn read(
    client: &Client,
    tables: &[Reached],
    session: Option<&str>,
) -> Result<Vec<Reading>, Problem> {
    let selects = tables.iter().enumerate().flat_map(|(index, table)| {
        let (definitions, parts) = (table.place.rows_in("tables", "name"), table.place.rows_in("parts", "table"));
        let definition = format!("SELECT {index} AS i, {DEFINITION_HASH} AS h, {SERVER_HASH} AS v, 0 AS m, 0 AS s, 0 AS t FROM {definitions}");
        let blocks = format!(
            "SELECT {index} AS i, 0 AS h, 0 AS v, max(top) AS m, sum(top) AS s, max(written) AS t FROM (\
             SELECT shardNum() AS shard, toUInt64(max(max_block_number) + 1) AS top, toUInt64(max(modification_time)) AS written \
             FROM {parts} AND active GROUP BY shard, partition_id) GROUP BY shard"
        );
        [definition].into_iter().chain(table.copies[0].engine.ends_with("MergeTree").then_some(blocks))
    });
    let query = format!(
        "SELECT i AS table, sum(h) AS hash, sum(v) AS servers, sum(m) AS highest, sum(s) AS total, max(t) AS newest, \
         toUInt64(now()) AS time FROM ({}) GROUP BY i ORDER BY i",
        selects.collect::<Vec<_>>().join(" UNION ALL ")
    );
    let parameters = Vec::from_iter(session.map(|session| ("session_id", session)));
    client.query_with(query, "", &parameters).await.map_err(|error| client.explain(&error))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::flush::sink::clickhouse::{audit::audit, catalog::Place};

    fn replicated(settings: &str) -> Reached {
        let copy = json!({
            "uuid": "u", "engine": "ReplicatedMergeTree", "partition_key": "", "as_select": "", "hash": 1,
            "engine_full": format!("ReplicatedMergeTree('/t', 'r') ORDER BY a SETTINGS {settings}"),
            "version": "25.3.1", "create_table_query": "", "dependencies_database": [], "dependencies_table": [],
        });
        let defaults = json!([
            {"name": "replicated_deduplication_window", "value": "1000"},
            {"name": "replicated_deduplication_window_seconds", "value": "3600"},
        ]);
        Reached {
            place: Place { cluster: None, database: "d".into(), name: "t".into() },
            fed_by: None,
            copies: vec![serde_json::from_value(copy).unwrap()],
            columns: Vec::new(),
            defaults: serde_json::from_value(defaults).unwrap(),
        }
    }

    #[test]
    fn replicated_window_covers_by_count_and_by_age() {
        let tables = [replicated("index_granularity = 8192")];
        let (window, first) = (
            &audit(&tables).unwrap().windows[0],
            Mark { table: "u".into(), blocks: 10, time: 0, servers: None },
        );
        let covers = |total, newest| {
            Reading { table: 0, hash: 1, servers: 1, highest: 5, total, newest, time: 99_999 }
                .covers(&tables[0], window, &first)
        };
        assert!(covers(10, 99_999) && covers(510, 1800));
        assert!(!covers(511, 1) && !covers(11, 1801) && !covers(9, 1));
    }

    #[test]
    fn replicated_table_with_no_window_is_refused() {
        let refusal = audit(&[replicated("replicated_deduplication_window = 0")]).unwrap_err();
        assert!(
            refusal.message.ends_with("MODIFY SETTING replicated_deduplication_window = 10000;")
        );
    }
}
