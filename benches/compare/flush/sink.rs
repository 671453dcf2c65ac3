//! The two sinks, and the fastest way to put JSON rows straight into each.

use serde_json::{Value, json};

use std::time::Duration;

use super::data::{self, Shape};
use crate::support::{ClickHouse, Postgres};

pub enum Sink {
    ClickHouse(ClickHouse),
    Postgres(Postgres),
}

impl Sink {
    /// Leaves an empty table, and nothing to do in the background.
    pub async fn reset(&self, shape: Shape) {
        match self {
            Self::ClickHouse(server) => {
                server.query("DROP TABLE IF EXISTS $db.events SYNC").await;
                server.query(&data::clickhouse_table(shape)).await;
            }
            Self::Postgres(server) => {
                server
                    .execute(&format!("drop table if exists events; {}", data::postgres_table()))
                    .await;
                server.execute("checkpoint").await;
            }
        }
    }

    pub async fn count(&self) -> u64 {
        let count = match self {
            Self::ClickHouse(server) => server.query("SELECT count() FROM $db.events").await,
            Self::Postgres(server) => server.column("select count(*) from events").await,
        };
        count[0].parse().unwrap()
    }

    /// The CPU time that ClickHouse has spent so far, and how many parts inserts have made for the table.
    pub async fn work(&self) -> (Duration, u64) {
        let Self::ClickHouse(server) = self else { return Default::default() };
        let number = async |query: &str| server.query(query).await[0].parse::<u64>().unwrap();
        let cpu = "SELECT sum(value) FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')";
        let parts = "SELECT max(max_block_number) FROM system.parts WHERE table = 'events'";
        (Duration::from_micros(number(cpu).await), number(parts).await)
    }

    /// `spec.sink`, and the Secret's entry `sink`.
    pub fn spec(&self) -> (Value, String) {
        let secret = json!({"name": "keys", "key": "sink"});
        match self {
            Self::ClickHouse(server) => {
                let (url, database) = (server.url(), ClickHouse::DATABASE);
                let sink = json!({"url": url, "database": database, "table": "events", "username": ClickHouse::USER, "passwordSecretRef": secret});
                (json!({"clickhouse": sink}), server.password().into())
            }
            Self::Postgres(server) => {
                (json!({"postgres": {"urlSecretRef": secret, "table": "events"}}), server.url())
            }
        }
    }

    /// The body of one insert.
    pub fn prepare(&self, rows: &[String]) -> String {
        match self {
            Self::ClickHouse(_) => rows.join("\n"),
            Self::Postgres(_) => format!("[{}]", rows.join(",")),
        }
    }

    pub async fn insert(&self, body: String) {
        match self {
            Self::ClickHouse(server) => {
                let statement =
                    format!("INSERT INTO {}.events FORMAT JSONEachRow", ClickHouse::DATABASE);
                let request = server.post().query(&[("query", &*statement), ("async_insert", "0")]);
                request.body(body).send().await.unwrap().error_for_status().unwrap();
            }
            Self::Postgres(server) => {
                let load = "insert into events select * from json_populate_recordset(null::events, $1::text::json)";
                sqlx::query(load).bind(body).execute(&mut server.connect().await).await.unwrap();
            }
        }
    }
}
