//! BufferFlush through `weir run` at its default settings, beside hand-written flushers and direct inserts.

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
        Figure::{self, Bytes, Count, Time},
        Row, Table,
    },
};

const LIST: &str = "buffer";

pub async fn run(table: &mut Table) {
    let on_clickhouse = async || Rig::start(Sink::ClickHouse(ClickHouse::start().await)).await;
    let rows = scaled(1_000_000);
    for (group, case, shape, rows, target) in [
        ("events", "Events", Shape::Event, rows, Some(2.5)),
        ("orders", "Orders", Shape::Order, rows, Some(2.0)),
        ("logs", "Logs", Shape::Log, rows, Some(2.0)),
        ("small", "100-byte rows", Shape::Padded(100), rows, None),
        ("large", "100 KB rows", Shape::Padded(100_000), scaled(5000), Some(1.0)),
    ] {
        if table.wants(&format!("flush/clickhouse/{group}")) {
            on_clickhouse().await.compare(table, case, shape, rows, target).await;
        }
    }
    if table.wants("flush/clickhouse/bad") {
        let rig = on_clickhouse().await;
        rig.bad_rows(table, 0.7).await;
        rig.trickle(table).await;
    }
    if table.wants("flush/postgres") {
        let rig = Rig::start(Sink::Postgres(Postgres::start_durable().await)).await;
        let (direct, weir) =
            (rig.direct(Shape::Event, rows).await, rig.weir(Shape::Event, rows).await);
        let row = Row::new("Events", Figure::rate(rows, weir.time));
        table.add(row.beside("direct", Figure::rate(rows, direct)).needs_ratio(0.7));
        rig.bad_rows(table, 0.5).await;
        rig.trickle(table).await;
    }
    if table.wants("flush/memory") {
        let rig = on_clickhouse().await;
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

/// What one flush of a backlog took.
struct Run {
    time: Duration,
    peak_rss: u64,
    /// ClickHouse's, with its merges.
    sink_cpu: Duration,
    parts: u64,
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
        let chunks =
            if shape.row(0).len() > 10_000 { [30, 100, 500] } else { [10_000, 50_000, 200_000] };
        let mut best = Vec::new();
        for in_flight in [1, 2] {
            let mut runs = Vec::new();
            for chunk in chunks {
                runs.push((self.hand_written(shape, rows, chunk, in_flight).await, chunk));
            }
            best.extend(runs.into_iter().min_by_key(|(run, _)| run.time));
        }
        let weir = self.weir(shape, rows).await;
        let beside = |name: &str, (run, chunk): &(Run, u64)| {
            let row = Row::new(case, Figure::rate(rows, weir.time));
            row.beside(&format!("{name}, {chunk} a chunk"), Figure::rate(rows, run.time))
        };
        let sequential = beside("sequential", &best[0]);
        table.add(if let Some(times) = target {
            sequential.needs_ratio(times)
        } else {
            sequential
        });
        table.add(beside("two in flight", &best[1]));
        let cpu = Row::new(format!("{case}, ClickHouse's CPU"), Time(weir.sink_cpu));
        let cpu = cpu.beside("sequential", Time(best[0].0.sink_cpu));
        table.add(if matches!(shape, Shape::Event) { cpu.needs_ratio(3.0) } else { cpu });
    }

    async fn bad_rows(&self, table: &mut Table, target: f64) {
        let rows = scaled(1_000_000);
        let (clean, bad) =
            (self.weir(Shape::Event, rows).await, self.weir(Shape::BadEvent(1), rows).await);
        let beside_clean = |case: &str, rows, run: &Run| {
            let clean = Figure::rate(scaled(1_000_000), clean.time);
            Row::new(case, Figure::rate(rows, run.time)).beside("Weir with none bad", clean)
        };
        table.add(beside_clean("Events, 1% bad", rows, &bad).needs_ratio(target));
        if clean.parts > 0 {
            let parts = Row::new("Events, 1% bad, parts", Count(bad.parts));
            table.add(parts.beside("Weir with none bad", Count(clean.parts)).needs_ratio(1.0));
        }
        if let Sink::Postgres(_) = self.sink {
            let refused = self.weir(Shape::RefusedEvent(1), rows).await;
            table.add(
                beside_clean("Events, 1% that only Postgres finds bad", rows, &refused)
                    .needs_ratio(target),
            );
            let rows = scaled(20_000);
            let refused = self.weir(Shape::RefusedEvent(100), rows).await;
            table.add(beside_clean("Events, all that only Postgres finds bad", rows, &refused));
        }
        let rows = scaled(200_000);
        table.add(beside_clean(
            "Events, all bad",
            rows,
            &self.weir(Shape::BadEvent(100), rows).await,
        ));
    }

    /// The longest time from a push to its row being read back, for an idle buffer and a busy one.
    async fn trickle(&self, table: &mut Table) {
        self.sink.reset(Shape::Event).await;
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

    /// Fills the list, and times `flush`. The last row is a good one, so that none is left waiting.
    async fn run(&self, shape: Shape, rows: u64, flush: impl AsyncFnOnce() -> Cost) -> Run {
        self.sink.reset(shape).await;
        self.redis.query::<()>(&["FLUSHALL", "SYNC"]).await;
        shape.push(&self.redis, LIST, 0..rows - 1).await;
        let good = if let Shape::BadEvent(_) | Shape::RefusedEvent(_) = shape {
            Shape::Event
        } else {
            shape
        };
        good.push(&self.redis, LIST, rows - 1..rows).await;
        let (cpu_before, _) = self.sink.work().await;
        let Cost { time, peak_rss } = flush().await;
        let (cpu, parts) = self.sink.work().await;
        let bad = (0..rows - 1).filter(|number| shape.is_bad(*number)).count();
        assert_eq!(self.sink.count().await, rows - bad as u64);
        Run { time, peak_rss, sink_cpu: cpu - cpu_before, parts }
    }

    async fn weir(&self, shape: Shape, rows: u64) -> Run {
        let manifest = self.flush.write();
        self.run(shape, rows, async || measure::weir(["run", "--once", "-f", &manifest]).await)
            .await
    }

    /// Reads, inserts and trims `chunk` rows at a time, with no pause. It checks nothing, and a crash
    /// would store rows twice.
    async fn hand_written(&self, shape: Shape, rows: u64, chunk: u64, in_flight: usize) -> Run {
        let (redis, trimmed) = (self.redis.connect().await, tokio::sync::Mutex::new(0));
        let insert = async |start: u64| {
            let trimmed = trimmed.lock().await;
            let first = (start - *trimmed) as isize;
            let rows: Vec<String> =
                redis.clone().lrange(LIST, first, first + chunk as isize - 1).await.unwrap();
            drop(trimmed);
            self.sink.insert(self.sink.prepare(&rows)).await;
        };
        let inserts =
            stream::iter((0..rows).step_by(chunk as usize)).map(insert).buffered(in_flight);
        // Trims run beside the reads, which hold the lock that they wait for.
        let flush = inserts.for_each_concurrent(None, async |()| {
            let mut trimmed = trimmed.lock().await;
            let () = redis.clone().ltrim(LIST, chunk as isize, -1).await.unwrap();
            *trimmed += chunk;
        });
        self.run(shape, rows, async || Cost { time: timed(flush).await, peak_rss: 0 }).await
    }

    /// Inserts batches of Weir's size that are ready in memory, two at a time.
    async fn direct(&self, shape: Shape, rows: u64) -> Duration {
        self.sink.reset(shape).await;
        let all: Vec<_> = (0..rows).map(|number| shape.row(number)).collect();
        let batches = all.chunks(((32 << 20) / all[0].len()).min(50_000));
        let bodies: Vec<_> = batches.map(|batch| self.sink.prepare(batch)).collect();
        let time =
            timed(stream::iter(bodies).for_each_concurrent(2, |body| self.sink.insert(body))).await;
        assert_eq!(self.sink.count().await, rows);
        time
    }
}
