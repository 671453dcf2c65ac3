//! Which of a sink's answers finish a job, which cost it an attempt, and which cost it nothing.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::json;

use super::rig::Rig;
use crate::support::{Export, Exports};

#[tokio::test]
async fn handler_that_sends_200_and_dies_in_mid_body_costs_an_attempt() {
    let (mut rig, handler) =
        tokio::join!(Rig::start(json!({"retry": {"maxAttempts": 1}})), Exports::start());
    handler.serve("/", Export::new("working on it").cut_after(7));
    rig.budget.set(json!({"deliver": {"http": {"url": handler.url("/")}}}));
    rig.fill("acme", 1, 1).await;
    rig.budget.once().await.failure();
    let error = rig.postgres.column("select error from weir.dead").await;
    assert_eq!(error, ["the connection ended before the answer was complete"]);
}

#[tokio::test]
async fn refused_login_and_bad_gateway_cost_no_attempt_and_are_named() {
    static STATUS: AtomicU16 = AtomicU16::new(0);
    let mut rig = Rig::start(json!({"retry": {"maxAttempts": 1}})).await;
    let handler = rig.handle(async |_| (STATUS.load(SeqCst), "1")).await;
    rig.fill("acme", 20, 1).await;
    STATUS.store(401, SeqCst);
    let mut worker = rig.budget.serve();
    for (status, cause) in
        [(401, "credentials"), (403, "credentials"), (407, "proxy"), (502, "proxy")]
    {
        STATUS.store(status, SeqCst);
        worker.wait_for_output(&format!("answers {status}")).await;
        assert!(worker.output().rsplit("answers").next().unwrap().contains(cause));
    }
    STATUS.store(200, SeqCst);
    handler.wait_until_done(20).await;
    assert!(handler.seen.lock().begun.iter().all(|posted| posted.jobs[0].attempt == 1));
}

#[tokio::test]
async fn missing_function_and_missing_grant_of_a_postgres_sink_cost_no_attempt() {
    let mut rig = Rig::start(json!({"retry": {"maxAttempts": 1}})).await;
    rig.postgres
        .execute("create user loader password 'pw'; grant create on schema public to loader")
        .await;
    rig.budget.secrets["sink"] =
        format!("postgres://loader:pw@127.0.0.1:{}/postgres", rig.postgres.port()).into();
    let sink =
        json!({"urlSecretRef": {"name": "keys", "key": "sink"}, "statement": "select load($1)"});
    rig.budget.set(json!({"deliver": {"postgres": sink}}));
    rig.fill("acme", 1, 2).await;
    let mut worker = rig.budget.serve();
    worker.wait_for_output("function load(jsonb) does not exist").await;
    let load =
        "create table applied (n int); create function load(p jsonb) returns void language plpgsql
        as 'begin insert into applied values (p::int); perform 1 / p::int; end'";
    rig.postgres.execute(load).await;
    worker.wait_for_output("permission denied").await;
    rig.postgres.execute("grant insert on applied to loader").await;
    // The first job's own error still counts.
    rig.wait_until(
        "select string_agg(error, '') like 'division by zero%' is true from weir.dead",
        "t",
    )
    .await;
}
