//! SinkBudget through its SQL functions and through `weir run`, beside pg-boss and Graphile Worker.

mod rig;

use std::time::{Duration, Instant};

use futures::future::join_all;
pub use rig::enqueue_sql;
use rig::{Rig, WINDOW};
use serde_json::json;

use crate::{
    measure::{p99, peer, timed},
    scaled,
    support::Handler,
    table::{
        Figure::{self, Count, Rate, Share, Time},
        Row, Table,
    },
};

const JOBS: u64 = 300_000;

pub async fn run(table: &mut Table) {
    if table.wants("budget/peers") {
        peers(table, Rig::start().await).await;
    }
    if table.wants("budget/delivery") {
        delivery(table, Rig::start().await).await;
    }
    if table.wants("budget/scale") {
        scale(table, Rig::start().await).await;
    }
    if table.wants("budget/open-transaction") {
        open_transaction(table, Rig::start().await).await;
    }
}

async fn by_sql(
    rig: &mut Rig,
    fields: serde_json::Value,
    orgs: u64,
    jobs: u64,
    per_delivery: i32,
) -> Figure {
    rig.reset(fields, orgs, jobs).await;
    let _steward = rig.serve().await;
    rig.drain(per_delivery, WINDOW).await
}

async fn peers(table: &mut Table, mut rig: Rig) {
    let (mut peaks, jobs) = (Vec::new(), JOBS.to_string());
    for (name, title, per_delivery, target) in
        [("pg-boss", "pg-boss", 1, 3.0), ("graphile", "Graphile Worker", 50, 8.0)]
    {
        let theirs = peer("queues.cjs", &[name, &rig.postgres.url(), &jobs]).await;
        let rate = Rate(theirs["rate"].as_f64().unwrap());
        peaks.push((title, Count(theirs["peak"].as_u64().unwrap())));
        let ours = by_sql(&mut rig, json!({}), 100, JOBS, per_delivery).await;
        table.add(
            Row::new(format!("SQL functions, {per_delivery} a delivery"), ours)
                .beside(title, rate)
                .needs_ratio(target),
        );
        let ours =
            by_sql(&mut rig, json!({"feed": {"consumers": ["c"]}}), 100, JOBS, per_delivery).await;
        table.add(Row::new("The same with the feed", ours).beside(title, rate));
        rig.reset(json!({}), 100, JOBS).await;
        let ours = rig.drain_over_http(256, per_delivery as u64).await;
        let row = Row::new(format!("HTTP, {per_delivery} a delivery, concurrency 256"), ours)
            .beside(title, rate);
        table.add(if per_delivery == 1 { row.needs_ratio(1.0) } else { row });
    }

    let handler = Handler::start(async |_| {
        (tokio::time::sleep(Duration::from_millis(20)).await, (200, "")).1
    })
    .await;
    rig.reset(json!({"deliver": {"http": {"url": handler.url()}}}), 2, 10_000).await;
    let _workers = [(); 4].map(|()| rig.budget.serve());
    tokio::time::sleep(WINDOW).await;
    let peak = Count(*handler.seen.lock().peaks.values().max().unwrap() as u64);
    for (title, theirs) in peaks {
        table.add(
            Row::new("An org's peak at a budget of 4", peak)
                .beside(title, theirs)
                .needs_within(Count(4)),
        );
    }
}

async fn delivery(table: &mut Table, mut rig: Rig) {
    rig.reset(json!({}), 100, JOBS).await;
    table.add(Row::new("HTTP, default settings", rig.drain_over_http(16, 1).await));

    static BUSY: parking_lot::Mutex<Duration> = parking_lot::Mutex::new(Duration::ZERO);
    let work = async |_| {
        let worked = timed(tokio::time::sleep(Duration::from_millis(20))).await;
        *BUSY.lock() += worked;
        (200, "")
    };
    let handler = Handler::start(work).await;
    rig.reset(json!({"deliver": {"http": {"url": handler.url()}}}), 4, 20_000).await;
    let worker = rig.serve().await;
    *BUSY.lock() = Duration::ZERO;
    tokio::time::sleep(WINDOW).await;
    let busy = Share(BUSY.lock().as_secs_f64() / WINDOW.as_secs_f64() / 16.0);
    table.add(Row::new("Slots busy, 20 ms jobs", busy).needs_within(Share(0.8)));
    drop(worker);

    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let handler =
        Handler::start(move |_| std::future::ready((arrived.send(Instant::now()), (200, "")).1))
            .await;
    rig.reset(json!({"deliver": {"http": {"url": handler.url()}}}), 1, 0).await;
    let (worker, mut producer, mut waits) =
        (rig.serve().await, rig.postgres.connect().await, Vec::new());
    for round in 0..200 {
        tokio::time::sleep(Duration::from_millis(20 + round % 10 * 20)).await;
        let started = Instant::now();
        sqlx::query("select weir.enqueue('a', 'acme', 'g', '{}')")
            .execute(&mut producer)
            .await
            .unwrap();
        waits.push(arrivals.recv().await.unwrap() - started);
    }
    table.add(
        Row::new("Enqueue to handler, idle, p99", Time(p99(waits)))
            .needs_within(Time(Duration::from_millis(25))),
    );
    drop(worker);

    rig.postgres.execute("create table loaded (payload jsonb)").await;
    for (per_delivery, jobs) in [(1, 10_000), (50, 50_000)] {
        let sink = json!({"urlSecretRef": {"name": "keys", "key": "queue"}, "statement": "insert into loaded values ($1)"});
        rig.reset(
            json!({"deliver": {"postgres": sink, "jobsPerDelivery": per_delivery}}),
            25,
            jobs,
        )
        .await;
        let time = timed(async { drop(rig.budget.once().await.success()) }).await;
        let row = Row::new(
            format!("Delivery to Postgres, {per_delivery} a delivery"),
            Figure::rate(jobs, time),
        );
        table.add(if per_delivery == 1 { row.needs_within(Rate(3000.0)) } else { row });
    }

    rig.reset(json!({}), 1, 0).await;
    rig.postgres.execute("create table plain (id bigserial primary key, payload jsonb)").await;
    let produce = async |sql: &'static str| {
        let producer = async |_| {
            let mut connection = rig.postgres.connect().await;
            for _ in 0..2500 {
                sqlx::query(sql).execute(&mut connection).await.unwrap();
            }
        };
        Figure::rate(20_000, timed(async { drop(join_all((0..8).map(producer)).await) }).await)
    };
    let row = Row::new(
        "weir.enqueue, 8 producers, a commit each",
        produce("select weir.enqueue('a', 'o', 'g', '{}')").await,
    );
    table.add(
        row.beside("a plain insert", produce("insert into plain (payload) values ('{}')").await),
    );
    table.add(Row::new(
        "weir.enqueue_all",
        Figure::rate(JOBS, timed(rig.enqueue(100, 0, JOBS)).await),
    ));
}

async fn scale(table: &mut Table, mut rig: Rig) {
    let small = by_sql(&mut rig, json!({}), 100, JOBS, 1).await;
    for (orgs, jobs) in [(100, scaled(5_000_000)), (10_000, JOBS)] {
        rig.reset(json!({}), orgs, jobs).await;
        let _steward = rig.serve().await;
        let rate = rig.drain(1, WINDOW).await;
        table.add(
            Row::new(format!("{jobs} jobs of {orgs} orgs"), rate)
                .beside("300000 of 100", small)
                .needs_ratio(0.75),
        );
    }
}

/// The queue runs at 500 jobs a second, and at full speed only while it is measured.
async fn open_transaction(table: &mut Table, mut rig: Rig) {
    rig.reset(json!({}), 100, 1_500_000).await;
    let (_steward, mut open) = (rig.serve().await, rig.postgres.connect().await);
    let before = rig.drain(1, WINDOW).await;
    sqlx::raw_sql("begin; select weir.enqueue('a', 'o', 'g', '{}')")
        .execute(&mut open)
        .await
        .unwrap();
    let (started, mut connection) = (Instant::now(), rig.postgres.connect().await);
    let mut pace = tokio::time::interval(Duration::from_millis(100));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    for minutes in [1, 10].map(scaled) {
        while started.elapsed().as_secs() < minutes * 60 {
            pace.tick().await;
            let round = "select weir.complete_all(array_agg(lease)) from weir.claim('a', 50)";
            sqlx::query(round).execute(&mut connection).await.unwrap();
        }
        let row =
            Row::new(format!("A transaction open for {minutes} min"), rig.drain(1, WINDOW).await);
        table.add(row.beside("before", before));
    }
    drop(open);
    tokio::time::sleep(Duration::from_secs(30)).await;
    table.add(Row::new("30 s after it ends", rig.drain(1, WINDOW).await).beside("before", before));
}
