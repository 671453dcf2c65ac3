//! A Redis, a sink with the table `events`, and a BufferFlush between them.

use std::ops::Range;

use serde_json::{Value, json};

use super::inserts::Inserts;
use crate::support::{ClickHouse, Manifest, Postgres, Redis, RedisProxy, ensure, eventually};

pub const LIST: &str = "buffer";
pub const SEGMENT: &str = "weir:{buffer}:segment";
pub const DEAD: &str = "weir:{buffer}:dead";
pub const DEDUPLICATING: &str = "SETTINGS non_replicated_deduplication_window = 1000";

/// A sink that a test can read.
pub trait Sink {
    /// The column `n` of `events`, in ascending order.
    async fn numbers(&self) -> Vec<u64>;
}

pub struct Rig<S> {
    pub redis: Redis,
    /// Weir reaches Redis through this.
    pub proxy: RedisProxy,
    pub sink: S,
    pub flush: Manifest,
}

pub struct ProxiedClickHouse {
    pub server: ClickHouse,
    /// Weir reaches the server through this.
    pub inserts: Inserts,
}

pub fn row(n: u64) -> String {
    format!(r#"{{"n":{n},"text":"row {n}"}}"#)
}

pub fn rows(numbers: Range<u64>) -> Vec<String> {
    numbers.map(row).collect()
}

/// Creates a ClickHouse table that has `n` and `columns`.
pub fn create(table: &str, columns: &str) -> String {
    format!(
        "CREATE TABLE $db.{table} (n UInt64, {columns}) ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"
    )
}

pub async fn push(redis: &Redis, list: &str, elements: &[impl AsRef<[u8]>]) {
    let elements: Vec<_> = elements.iter().map(AsRef::as_ref).collect();
    let mut connection = redis.connect().await;
    redis::cmd("RPUSH").arg(list).arg(elements).exec_async(&mut connection).await.unwrap();
}

fn parse(lines: Vec<String>) -> Vec<u64> {
    lines.iter().map(|line| line.parse().unwrap()).collect()
}

impl Sink for ProxiedClickHouse {
    async fn numbers(&self) -> Vec<u64> {
        parse(self.server.query("SELECT n FROM $db.events ORDER BY n").await)
    }
}

impl Sink for Postgres {
    async fn numbers(&self) -> Vec<u64> {
        parse(self.column("select n from events order by n").await)
    }
}

impl Rig<ProxiedClickHouse> {
    pub async fn clickhouse() -> Self {
        let table = "(n UInt64, text String, small UInt8) ENGINE = MergeTree ORDER BY n";
        Self::clickhouse_with(&[&format!("CREATE TABLE $db.events {table} {DEDUPLICATING}")]).await
    }

    /// A table `events` that has `n` and `columns`.
    pub async fn with_columns(columns: &str) -> Self {
        let mut rig = Self::clickhouse_with(&[&create("events", columns)]).await;
        rig.large_batches();
        rig
    }

    pub async fn clickhouse_with(statements: &[&str]) -> Self {
        Self::on_clickhouse(ClickHouse::start().await, statements).await
    }

    pub async fn on_clickhouse(server: ClickHouse, statements: &[&str]) -> Self {
        for statement in statements {
            server.query(statement).await;
        }
        let inserts = Inserts::start(server.url()).await;
        let spec = json!({"clickhouse": {
            "url": inserts.url(), "database": ClickHouse::DATABASE, "table": "events",
            "username": ClickHouse::USER, "passwordSecretRef": {"name": "keys", "key": "sink"},
        }});
        Self::start(spec, server.password().to_owned(), ProxiedClickHouse { server, inserts }).await
    }

    /// `spec.sink.clickhouse`.
    pub fn sink_spec(&mut self) -> &mut Value {
        &mut self.flush.resource["spec"]["sink"]["clickhouse"]
    }

    pub async fn sql(&self, statement: &str) -> Vec<String> {
        self.sink.server.query(statement).await
    }
}

impl Rig<Postgres> {
    pub async fn postgres() -> Self {
        let server = Postgres::start().await;
        server.execute("create table events (n bigint, text text, small smallint)").await;
        let spec = json!({"urlSecretRef": {"name": "keys", "key": "sink"}, "table": "events"});
        Self::start(json!({"postgres": spec}), server.url(), server).await
    }
}

impl<S: Sink> Rig<S> {
    async fn start(sink_spec: Value, secret: String, sink: S) -> Self {
        let redis = Redis::start().await;
        let proxy = RedisProxy::start(redis.port()).await;
        let spec = json!({
            "redis": {"url": proxy.url()}, "listKey": LIST, "sink": sink_spec, "leaseDuration": "2s",
            "batch": {"maxRows": 100, "maxDelay": "50ms", "inFlight": 1},
        });
        let mut flush = Manifest::new("BufferFlush", spec);
        flush.secrets = json!({"sink": secret});
        Self { redis, proxy, sink, flush }
    }

    pub fn batches(&mut self, max_rows: u32, in_flight: u32) {
        self.flush.set(
            json!({"batch": {"maxRows": max_rows, "inFlight": in_flight, "maxDelay": "50ms"}}),
        );
    }

    /// The default size of a batch, with a lease that outlasts one on a busy machine.
    pub fn large_batches(&mut self) {
        self.batches(50_000, 2);
        self.flush.set(json!({"leaseDuration": "15s"}));
    }

    pub async fn push(&self, numbers: Range<u64>) {
        push(&self.redis, LIST, &rows(numbers)).await;
    }

    /// The rows that Redis has, sealed or not.
    pub async fn waiting(&self) -> u64 {
        self.redis.query::<u64>(&["LLEN", LIST]).await
            + self.redis.query::<u64>(&["LLEN", SEGMENT]).await
    }

    pub async fn dead(&self) -> u64 {
        self.redis.query(&["XLEN", DEAD]).await
    }

    /// What `weir dead-letters export` prints.
    pub async fn letters(&self) -> Vec<Value> {
        let lines = self.flush.command(&["dead-letters", "export"]).run().await.success();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until Redis has no rows, and asserts that the sink has each of `numbers` once.
    pub async fn assert_flushed(&self, numbers: impl IntoIterator<Item = u64>) {
        eventually("Redis to be drained", async || {
            let waiting = self.waiting().await;
            ensure(waiting == 0, format!("{waiting} rows"))
        })
        .await;
        let (stored, wanted) = (self.sink.numbers().await, Vec::from_iter(numbers));
        assert!(stored == wanted, "{} rows are stored, and {} wanted", stored.len(), wanted.len());
    }

    /// Runs `weir run --once` until it succeeds. On a busy machine a short lease can lapse.
    pub async fn flush_all(&self) -> String {
        eventually("a flush to succeed", async || {
            let run = self.flush.once().await;
            ensure(run.status.success(), run.output()).map(|()| run.stdout)
        })
        .await
    }

    /// Frees the lease of a holder that is dead, to spare the test the wait.
    pub async fn expire_lease(&self) {
        self.redis
            .query::<()>(&["HDEL", "weir:{buffer}:ledger", "leaseHolder", "leaseUntil"])
            .await;
    }
}
