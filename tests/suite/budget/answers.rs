//! Which of a sink's answers finish a job, which cost it an attempt, and which cost it nothing.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::json;

use super::rig::{OK, Rig};
use crate::support::{Export, Exports, HttpServer, ensure, eventually};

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

#[tokio::test]
async fn permanent_status_makes_a_dead_letter_of_its_own_job_at_once() {
    let retry = json!({"permanentStatuses": [422], "backoff": "1h", "onExhausted": "SkipJob"});
    let mut rig = Rig::start(json!({"retry": retry})).await;
    let handler = rig
        .handle(
            async |posted| {
                if posted.jobs.iter().any(|job| job.payload == 1) { (422, "") } else { OK }
            },
        )
        .await;
    rig.budget.resource["spec"]["deliver"]["jobsPerDelivery"] = 3.into();
    rig.fill("acme", 1, 3).await;
    let _worker = rig.budget.serve();
    handler.wait_until_done(2).await;
    let dead = rig.postgres.column("select payload || ' ' || error from weir.dead").await;
    assert_eq!(dead, ["1 status 422: the handler's words"]);
    assert_eq!(handler.seen.lock().begun.len(), 4);
}

#[tokio::test]
async fn too_many_requests_slows_its_org_and_is_not_called_an_outage() {
    let mut rig = Rig::start(json!({})).await;
    let _handler =
        rig.handle(async |posted| (if posted.org == "eager" { 429 } else { 503 }, "60")).await;
    rig.fill("eager", 1, 1).await;
    let mut worker = rig.budget.serve();
    rig.wait_until("select count(*) from weir.orgs where paused_until > now()", "1").await;
    // This outage began later, and so is reported after the other would have been.
    rig.fill("broken", 1, 1).await;
    worker.wait_for_output(r#"The sinks of ["broken"] are down"#).await;
    assert!(!worker.output().contains("eager"), "{}", worker.output());
    let why = rig.postgres.column("select weir.explain('a', 'eager')").await;
    assert!(why[0].contains("answers 429"), "{why:?}");
}

#[tokio::test]
async fn token_and_headers_reach_the_handler() {
    static SEEN: parking_lot::Mutex<Vec<String>> = parking_lot::Mutex::new(Vec::new());
    let record = async |headers: axum::http::HeaderMap| {
        SEEN.lock()
            .extend(["authorization", "x-team"].map(|name| headers[name].to_str().unwrap().into()));
    };
    let server =
        HttpServer::start(axum::Router::new().route("/", axum::routing::post(record))).await;
    let mut rig = Rig::start(json!({})).await;
    rig.budget.secrets["token"] = "s3cret\n".into();
    let http = |header: &str| {
        let token = json!({"name": "keys", "key": "token"});
        json!({"deliver": {"http": {"url": server.url, "bearerTokenSecretRef": token, "headers": {header: "data"}}}})
    };
    rig.budget.set(http("Authorization"));
    assert!(rig.budget.command(&["check"]).run().await.failure().contains("from a Secret"));
    rig.budget.set(http("X-Team"));
    rig.fill("acme", 1, 1).await;
    let _worker = rig.budget.serve();
    eventually("a request", async || ensure(*SEEN.lock() == ["Bearer s3cret", "data"], "none"))
        .await;
}

#[tokio::test]
async fn check_plans_the_delivery_statement_and_runs_nothing() {
    let mut rig =
        Rig::start(json!({"budget": {"default": 1, "orgs": [{"name": "postgres", "limit": 1}]}}))
            .await;
    rig.postgres.execute("create user loader password 'pw'").await;
    rig.budget.secrets["sink"] =
        format!("postgres://loader:pw@127.0.0.1:{}/none", rig.postgres.port()).into();
    let sink = |statement: &str| {
        let url = json!({"name": "keys", "key": "sink"});
        json!({"deliver": {"postgres": {"urlSecretRef": url, "database": "<org>", "statement": statement}}})
    };
    rig.budget.set(sink("insert into applied values ($1, $3)"));
    for (fault, fix) in [
        (r#""applied" does not exist"#, "create table applied (payload jsonb, name text)"),
        ("permission denied for table applied", "grant insert on applied to loader"),
        ("weir_delivered", "grant create on schema public to loader"),
    ] {
        let output = rig.budget.command(&["check", "--connect"]).run().await.failure();
        assert!(output.contains(fault), "{output}");
        rig.postgres.execute(fix).await;
    }
    rig.budget.command(&["check", "--connect"]).run().await.success();
    rig.postgres
        .execute("create procedure load(jsonb) language sql as 'insert into applied values ($1)'")
        .await;
    rig.budget.set(sink("call load($1)"));
    rig.budget.command(&["check", "--connect"]).run().await.success();
    assert_eq!(rig.postgres.value("select count(*) from applied").await, "0");
    rig.budget.set(sink("insert into applied values ($4)"));
    assert!(rig.budget.command(&["check", "--connect"]).run().await.failure().contains("past $3"));
}
