//! SinkBudget through its SQL functions and through `weir run`, beside other job queues.

mod rig;

use std::time::{Duration, Instant};

use futures::future::join_all;
pub use rig::enqueue_sql;
use rig::{Rig, WINDOW};
use serde_json::json;
use sqlx::AssertSqlSafe;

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
const SNAPSHOT_WINDOW: Duration = Duration::from_secs(30);
const SNAPSHOT: &str = "begin isolation level repeatable read; select 1";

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
    let _leader = rig.serve().await;
    rig.drain(per_delivery, WINDOW).await
}

async fn peers(table: &mut Table, mut rig: Rig) {
    let numbers = [JOBS, WINDOW.as_secs(), SNAPSHOT_WINDOW.as_secs()].map(|it| it.to_string());
    let url = rig.postgres.url();
    let args = [url.as_str(), &numbers[0], &numbers[1], &numbers[2]];
    let node = async |name| peer("queues.cjs", &[&[name], &args[..]].concat()).await;
    let results = [
        ("pg-boss", node("pg-boss").await),
        ("Graphile Worker", node("graphile").await),
        ("DBOS", node("dbos").await),
        ("awa", peer("awa_queue.py", &args).await),
    ];
    let [pg_boss, graphile, dbos, awa] = &results;
    let beside = |row: Row, (title, result): &(&'static str, serde_json::Value), field: &str| {
        row.beside(title, Rate(result[field].as_f64().unwrap()))
    };

    let one_each = [(pg_boss, 3.0), (dbos, 2.0), (awa, 2.0)];
    for (per_delivery, rivals) in [(1, &one_each[..]), (50, &[(graphile, 8.0)])] {
        let ours = by_sql(&mut rig, json!({}), 100, JOBS, per_delivery).await;
        for (rival, target) in rivals {
            let row = Row::new(format!("SQL functions, {per_delivery} a delivery"), ours);
            table.add(beside(row, rival, "rate").needs_ratio(*target));
        }
        let (rival, feed) = (rivals[0].0, json!({"feed": {"consumers": ["c"]}}));
        let ours = by_sql(&mut rig, feed, 100, JOBS, per_delivery).await;
        table.add(beside(Row::new("The same with the feed", ours), rival, "rate"));
        rig.reset(json!({}), 100, JOBS).await;
        let ours = rig.drain_over_http(256, per_delivery as u64).await;
        let row = Row::new(format!("HTTP, {per_delivery} a delivery, concurrency 256"), ours);
        let row = beside(row, rival, "rate");
        table.add(if per_delivery == 1 { row.needs_ratio(1.0) } else { row });
    }

    // No group has a second job, so none keeps its slot for one.
    rig.reset(json!({}), 100, 0).await;
    rig.postgres.execute(&enqueue_sql("a", 100, 0..JOBS).replace(" % 8)", ")")).await;
    let leader = rig.serve().await;
    let row = Row::new("SQL functions, each job in a group of its own", rig.drain(1, WINDOW).await);
    table.add(beside(row, pg_boss, "rate"));
    drop(leader);

    rig.reset(json!({}), 100, JOBS).await;
    let (leader, mut snapshot) = (rig.serve().await, rig.postgres.connect().await);
    sqlx::raw_sql(SNAPSHOT).execute(&mut snapshot).await.unwrap();
    let ours = rig.drain(1, SNAPSHOT_WINDOW).await;
    for rival in &results {
        table.add(beside(
            Row::new("Under an open snapshot, 1 a delivery", ours),
            rival,
            "underSnapshot",
        ));
    }
    drop((leader, snapshot));

    let handler = Handler::start(async |_| {
        (tokio::time::sleep(Duration::from_millis(20)).await, (200, "")).1
    })
    .await;
    rig.reset(json!({"deliver": {"http": {"url": handler.url()}}}), 2, 10_000).await;
    let _workers = [(); 4].map(|()| rig.budget.serve());
    tokio::time::sleep(WINDOW).await;
    let peak = Count(*handler.seen.lock().peaks.values().max().unwrap() as u64);
    for (title, result) in [pg_boss, graphile, dbos] {
        table.add(
            Row::new("An org's peak at a budget of 4", peak)
                .beside(title, Count(result["peak"].as_u64().unwrap()))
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
        let _leader = rig.serve().await;
        let rate = rig.drain(1, WINDOW).await;
        table.add(
            Row::new(format!("{jobs} jobs of {orgs} orgs"), rate)
                .beside("300000 of 100", small)
                .needs_ratio(0.75),
        );
    }
}

/// A snapshot and a producer are both open. The queue first runs a million jobs at full speed. It then gets and
/// runs 500 jobs a second, and goes at full speed only while it is measured.
async fn open_transaction(table: &mut Table, mut rig: Rig) {
    rig.reset(json!({}), 100, 3_000_000).await;
    let (_leader, mut open) = (rig.serve().await, rig.postgres.connect().await);
    let before = rig.drain(1, WINDOW).await;
    let produce = format!("{SNAPSHOT}; select weir.enqueue('a', 'o', 'g', '{{}}')");
    sqlx::raw_sql(AssertSqlSafe(produce)).execute(&mut open).await.unwrap();
    let started = Instant::now();
    let mut measure = async |case: &str, target| {
        table.add(
            Row::new(case, rig.drain(1, WINDOW).await).beside("before", before).needs_ratio(target),
        );
    };

    let left =
        async || rig.postgres.value("select count(*) from weir.jobs").await.parse::<u64>().unwrap();
    let goal = left().await - 1_000_000;
    while left().await > goal {
        rig.drain(1, WINDOW).await;
    }
    measure("A transaction open for a million jobs", 0.5).await;

    let (mut connection, minutes) = (rig.postgres.connect().await, scaled(10));
    let mut pace = tokio::time::interval(Duration::from_millis(100));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let work = "select weir.complete_all(array_agg(lease)) from weir.claim('a', 50)";
    let round = format!("{}; {work}", enqueue_sql("a", 100, 0..50));
    while started.elapsed().as_secs() < minutes * 60 {
        pace.tick().await;
        sqlx::raw_sql(AssertSqlSafe(round.as_str())).execute(&mut connection).await.unwrap();
    }
    measure(&format!("And then for {minutes} min in all"), 0.5).await;
    drop(open);
    tokio::time::sleep(Duration::from_secs(50)).await;
    measure("50 s after it ends", 0.9).await;
}
