//! Every kind's one rule: work that is due, and makes no progress for a minute, is not Ready.

use std::{convert::Infallible, time::Duration};

use axum::{Router, body::Body, routing::get};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::support::{
    Gateway, Handler, HttpServer, Manifest, Postgres, Process, Redis, ensure, eventually,
    eventually_within,
};

async fn wait_for_stall(worker: &Process, text: &str) {
    let is_reported = async || ensure(worker.output().contains(text), worker.output());
    eventually_within(Duration::from_secs(120), text, is_reported).await;
}

async fn wait_until_working_again(worker: &Process) {
    eventually("the stall to clear", async || {
        let output = worker.output();
        ensure(output.rfind("reason=Working") > output.rfind("reason=NoProgress"), output)
    })
    .await;
}

/// A cohort that is in sync, and whose source then sends `drip` every second for ever.
async fn source_that_drips(drip: &'static str, said: &str) {
    let requests = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let export = async move || {
        let is_first = requests.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0;
        let drips = stream::repeat(drip).take(if is_first { 0 } else { usize::MAX });
        let drips =
            drips.then(async |drip| (tokio::time::sleep(Duration::from_secs(1)).await, drip).1);
        Body::from_stream(stream::iter(["a\n"]).chain(drips).map(Ok::<_, Infallible>))
    };
    let (redis, server) =
        tokio::join!(Redis::start(), HttpServer::start(Router::new().route("/", get(export))));
    let cohort = json!({"id": "c", "http": {"url": server.url, "format": "Lines"}});
    let spec = json!({"redis": {"url": redis.url()}, "interval": "1s", "cohorts": [cohort]});
    let manifest = Manifest::new("CohortSync", spec);
    let mut worker = manifest.serve();
    worker.wait_for_output("1 cohort is in sync").await;
    wait_for_stall(&worker, said).await;
}

async fn insert_that_waits_for_a_lock(postgres: &Postgres) {
    let redis = Redis::start().await;
    postgres.execute("create table events (n int)").await;
    let mut blocker = postgres.connect().await;
    sqlx::raw_sql("begin; lock events in share mode").execute(&mut blocker).await.unwrap();
    redis.query::<()>(&["RPUSH", "rows", r#"{"n":1}"#]).await;
    let sink =
        json!({"postgres": {"urlSecretRef": {"name": "keys", "key": "url"}, "table": "events"}});
    let mut flush = Manifest::new(
        "BufferFlush",
        json!({"redis": {"url": redis.url()}, "listKey": "rows", "sink": sink}),
    );
    flush.secrets = json!({"url": postgres.url()});
    let worker = flush.serve();
    wait_for_stall(&worker, "no batch has been committed").await;
    drop(blocker);
    wait_until_working_again(&worker).await;
}

async fn open_queue(postgres: &Postgres, name: &str) -> Manifest {
    let spec = json!({"postgres": {"urlSecretRef": {"name": "keys", "key": "url"}}, "queue": name, "budget": {"default": 2}});
    let mut budget = Manifest::new("SinkBudget", spec);
    budget.secrets = json!({"url": postgres.url()});
    budget.once().await.success();
    postgres.execute(&format!("select weir.enqueue('{name}', 'acme', 'stuck', '0')")).await;
    budget
}

async fn jobs_that_nobody_claims(postgres: &Postgres) {
    let budget = open_queue(postgres, "unclaimed").await;
    let worker = budget.serve();
    wait_for_stall(&worker, "no worker has claimed").await;
    postgres.execute("select weir.complete(lease) from weir.claim('unclaimed')").await;
    wait_until_working_again(&worker).await;
}

async fn group_that_its_sink_turns_away_while_others_go_on(postgres: &Postgres) {
    let handler =
        Handler::start(async |posted| (if posted.group == "stuck" { 502 } else { 200 }, "")).await;
    let mut budget = open_queue(postgres, "turned-away").await;
    budget.set(json!({"deliver": {"http": {"url": handler.url()}}}));
    let worker = budget.serve();
    let others = async {
        loop {
            postgres.execute("select weir.enqueue('turned-away', 'acme', 'other', '0')").await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = wait_for_stall(&worker, r#"has turned ["acme/stuck"] away"#) => {}
        never = others => never,
    }
}

async fn elements_that_nobody_takes() {
    let redis = Redis::start().await;
    redis.query::<()>(&["RPUSH", "jobs", "a", "b"]).await;
    let gateway = Gateway::start(json!({"url": redis.url()}), &["jobs"], json!({})).await;
    wait_for_stall(&gateway.process, "no consumer has taken").await;
    gateway.consumer().await.ask("BLPOP jobs 0").await;
    wait_until_working_again(&gateway.process).await;
}

/// One test, so that the minute is waited out once.
#[tokio::test]
async fn work_that_is_due_and_stands_still_is_not_ready() {
    let postgres = Postgres::start().await;
    tokio::join!(
        source_that_drips("\n", "gave no member for 1m"),
        source_that_drips("a\n", "reason=NoProgress"),
        insert_that_waits_for_a_lock(&postgres),
        jobs_that_nobody_claims(&postgres),
        group_that_its_sink_turns_away_while_others_go_on(&postgres),
        elements_that_nobody_takes(),
    );
}
