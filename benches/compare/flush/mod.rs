//! BufferFlush through `weir run` at its default settings, beside a sequential flusher and direct inserts.

pub mod data;
mod sink;

use std::time::{Duration, Instant};

use data::Shape;
use futures::{StreamExt, stream};
use redis::AsyncCommands;
use serde_json::json;
use sink::Sink;

use crate::{
    measure::{self, Cost, timed},
    scaled,
    support::{ClickHouse, Manifest, Postgres, Redis},
    table::{
        Figure::{self, Bytes, Time},
        Row, Table,
    },
};

const LIST: &str = "buffer";

pub async fn run(table: &mut Table) {
    if table.wants("flush/clickhouse") {
        let rig = Rig::start(Sink::ClickHouse(ClickHouse::start().await)).await;
        rig.compare(table, "Events", Shape::Event, scaled(1_000_000), Some(2.5)).await;
        rig.compare(table, "100-byte rows", Shape::Padded(100), scaled(1_000_000), None).await;
        rig.compare(table, "100 KB rows", Shape::Padded(100_000), scaled(5000), None).await;
        rig.bad_rows(table).await;
        rig.trickle(table).await;
    }
    if table.wants("flush/postgres") {
        let (rig, rows) =
            (Rig::start(Sink::Postgres(Postgres::start_durable().await)).await, scaled(1_000_000));
        let (direct, weir) =
            (rig.direct(Shape::Event, rows).await, rig.weir(Shape::Event, rows).await);
        let row = Row::new("Events", Figure::rate(rows, weir.time));
        table.add(row.beside("direct", Figure::rate(rows, direct)).needs_ratio(0.7));
        rig.bad_rows(table).await;
        rig.trickle(table).await;
    }
    if table.wants("flush/memory") {
        let rig = Rig::start(Sink::ClickHouse(ClickHouse::start().await)).await;
        let [few, some, many] = [100_000, 1_000_000, 10_000_000].map(scaled);
        let (small, middle) =
            (rig.weir(Shape::Event, few).await, rig.weir(Shape::Event, some).await);
        let large = rig.weir(Shape::Event, many).await;
        let row = || Row::new(format!("Peak RSS, {many} rows waiting"), Bytes(large.peak_rss));
        table.add(row().beside(&format!("{few} waiting"), Bytes(small.peak_rss)).needs_ratio(0.8));
        table.add(row().beside(&format!("{some} waiting"), Bytes(middle.peak_rss)));
        table.add(Row::new(format!("Events, {many} waiting"), Figure::rate(many, large.time)));
    }
}

struct Rig {
    redis: Redis,
    sink: Sink,
    flush: Manifest,
}

impl Rig {
    async fn start(sink: Sink) -> Self {
        let (redis, (spec, secret)) = (Redis::start().await, sink.spec());
        let spec = json!({"redis": {"url": redis.url()}, "listKey": LIST, "sink": spec});
        let mut flush = Manifest::new("BufferFlush", spec);
        flush.secrets = json!({"sink": secret});
        Self { redis, sink, flush }
    }

    async fn compare(
        &self,
        table: &mut Table,
        case: &str,
        shape: Shape,
        rows: u64,
        target: Option<f64>,
    ) {
        let sequential = Figure::rate(rows, self.sequential(shape, rows).await);
        let direct = Figure::rate(rows, self.direct(shape, rows).await);
        let weir = Figure::rate(rows, self.weir(shape, rows).await.time);
        for (name, other, target) in
            [("sequential", sequential, target), ("direct", direct, target.and(Some(0.7)))]
        {
            let row = Row::new(case, weir).beside(name, other);
            table.add(if let Some(times) = target { row.needs_ratio(times) } else { row });
        }
    }

    async fn bad_rows(&self, table: &mut Table) {
        let rows = scaled(200_000);
        let (clean, bad) =
            (self.weir(Shape::Event, rows).await, self.weir(Shape::SometimesBad, rows).await);
        let row = Row::new("Events, 0.1% bad", Figure::rate(rows, bad.time));
        table.add(row.beside("Weir with none bad", Figure::rate(rows, clean.time)));
    }

    /// The longest time from a push to its row being read back, for an idle buffer and a busy one.
    async fn trickle(&self, table: &mut Table) {
        self.sink.reset().await;
        let (mut worker, mut pushed) = (self.flush.serve(), 0);
        worker.wait_for_output("Flushing").await;
        for (case, pause) in [("A row into an idle buffer", 1100), ("A row right after a flush", 0)]
        {
            let mut slowest = Duration::ZERO;
            for _ in 0..8 {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                let started = Instant::now();
                Shape::Event.push(&self.redis, LIST, pushed..pushed + 1).await;
                pushed += 1;
                while self.sink.count().await < pushed {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                slowest = slowest.max(started.elapsed());
            }
            table
                .add(Row::new(case, Time(slowest)).needs_within(Time(Duration::from_millis(1200))));
        }
    }

    async fn weir(&self, shape: Shape, rows: u64) -> Cost {
        self.sink.reset().await;
        shape.push(&self.redis, LIST, 0..rows).await;
        let cost = measure::weir(["run", "--once", "-f", &self.flush.write()]).await;
        let bad = if matches!(shape, Shape::SometimesBad) { rows / 1000 } else { 0 };
        assert_eq!(self.sink.count().await, rows - bad);
        cost
    }

    /// Reads, inserts and trims 1,000 rows at a time, with no pause.
    async fn sequential(&self, shape: Shape, rows: u64) -> Duration {
        self.sink.reset().await;
        shape.push(&self.redis, LIST, 0..rows).await;
        let mut redis = self.redis.connect().await;
        let time = timed(async {
            for _ in 0..rows.div_ceil(1000) {
                let chunk: Vec<String> = redis.lrange(LIST, 0, 999).await.unwrap();
                self.sink.insert(self.sink.prepare(&chunk)).await;
                let () = redis.ltrim(LIST, 1000, -1).await.unwrap();
            }
        });
        let time = time.await;
        assert_eq!(self.sink.count().await, rows);
        time
    }

    /// Inserts batches of Weir's size that are ready in memory, two at a time.
    async fn direct(&self, shape: Shape, rows: u64) -> Duration {
        self.sink.reset().await;
        let all: Vec<_> = (0..rows).map(|number| shape.row(number)).collect();
        let batches = all.chunks(((32 << 20) / all[0].len()).min(50_000));
        let bodies: Vec<_> = batches.map(|batch| self.sink.prepare(batch)).collect();
        let time =
            timed(stream::iter(bodies).for_each_concurrent(2, |body| self.sink.insert(body))).await;
        assert_eq!(self.sink.count().await, rows);
        time
    }
}
