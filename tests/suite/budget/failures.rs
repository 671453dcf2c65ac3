//! Guarantees 5 and 7: what a dead worker, a frozen one, a failing job and a sink that is down cost.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::rig::{OK, Rig, execute, hang};
use crate::support::{Handler, Port, ensure, eventually};

fn attempts(handler: &Handler) -> Vec<u32> {
    handler.seen.lock().begun.iter().map(|posted| posted.jobs[0].attempt).collect()
}

#[tokio::test]
async fn expired_lease_is_refused_and_its_slot_returns() {
    let rig = Rig::start(json!({"leaseDuration": "2s", "budget": {"default": 1}})).await;
    rig.fill("acme", 1, 1).await;
    let stale = rig.postgres.value("select lease from weir.claim('a')").await;
    rig.wait_until("select expires_at < clock_timestamp() from weir.groups", "t").await;
    for call in ["renew(<>)", "complete(<>)", "release(<>)", "fail(<>, 'x')"] {
        let refusal = rig.refusal(&format!("select weir.{}", call.replace("<>", &stale))).await;
        assert!(refusal.contains("is unknown, settled or expired"), "{refusal}");
    }
    let next = format!("select lease > {stale} from weir.claim('a')");
    assert_eq!(rig.postgres.value(&next).await, "t");
    rig.refusal(&format!("select weir.complete({stale})")).await;
}

#[tokio::test]
async fn long_delivery_is_renewed_and_is_aborted_before_a_lease_that_cannot_be() {
    let mut rig = Rig::start(json!({"leaseDuration": "4s"})).await;
    let handler = rig.handle(hang).await;
    rig.fill("acme", 1, 1).await;
    let _worker = rig.budget.serve();
    handler.wait_until_open("acme", 1).await;
    let first_expiry = rig.postgres.value("select expires_at from weir.groups").await;
    rig.wait_until(&format!("select clock_timestamp() > '{first_expiry}'"), "t").await;
    assert_eq!((handler.open("acme"), attempts(&handler)), (1, vec![1]));

    let mut blocker = rig.postgres.connect().await;
    execute(&mut blocker, "begin; lock weir.groups in exclusive mode").await;
    handler.wait_until_open("acme", 0).await;
    assert_eq!(
        rig.postgres.value("select expires_at > clock_timestamp() from weir.groups").await,
        "t"
    );
}

#[tokio::test]
async fn frozen_workers_late_completion_is_refused() {
    static FIRST_MAY_END: tokio::sync::Notify = tokio::sync::Notify::const_new();
    let mut rig = Rig::start(json!({"leaseDuration": "2s"})).await;
    let handler = rig
        .handle(async |posted| match posted.jobs[0].attempt {
            1 => (FIRST_MAY_END.notified().await, OK).1,
            _ => hang(posted).await,
        })
        .await;
    rig.fill("acme", 1, 1).await;
    let mut frozen = rig.budget.serve();
    handler.wait_until_open("acme", 1).await;
    frozen.freeze();
    FIRST_MAY_END.notify_one();
    let _successor = rig.budget.serve();
    eventually("a second attempt", async || ensure(attempts(&handler) == [1, 2], "none")).await;
    frozen.thaw();
    frozen.terminate().await.success();
    assert_eq!(rig.postgres.value("select count(*) from weir.jobs").await, "1");
}

#[tokio::test]
async fn stop_lets_a_delivery_end_and_gives_back_a_claim_that_reached_no_handler() {
    static MAY_END: tokio::sync::Notify = tokio::sync::Notify::const_new();
    let mut rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    let handler = rig.handle(async |_| (MAY_END.notified().await, OK).1).await;
    rig.fill("running", 1, 1).await;
    let mut worker = rig.budget.serve();
    handler.wait_until_open("running", 1).await;

    let mut blocker = rig.postgres.connect().await;
    execute(
        &mut blocker,
        "begin; select weir.enqueue('a', 'claimed', 'g', '0'); lock weir.arrivals",
    )
    .await;
    let claims = "select count(*) from pg_stat_activity where wait_event_type = 'Lock' and query like '%select * from weir.claim%' and pid <> pg_backend_pid()";
    rig.wait_until(claims, "1").await;
    worker.signal(crate::support::Signal::TERM);
    worker.wait_for_output("shutting down").await;
    execute(&mut blocker, "commit").await;
    MAY_END.notify_one();
    worker.wait().await.success();

    assert_eq!(attempts(&handler), [1]);
    let left = rig
        .postgres
        .column("select org || (jobs -> 0 ->> 'attempt') from weir.claim('a', 9)")
        .await;
    assert_eq!(left, ["claimed1"]);
}

#[tokio::test]
async fn job_that_kills_workers_uses_up_only_its_own_attempts() {
    let retry = json!({"maxAttempts": 2, "onExhausted": "SkipJob"});
    let mut rig =
        Rig::start(json!({"leaseDuration": "2s", "retry": retry, "budget": {"default": 9}})).await;
    let (deadly, mut met) = tokio::sync::mpsc::unbounded_channel();
    let handler = rig
        .handle(move |posted| {
            let is_deadly = posted.jobs.iter().any(|job| job.payload == "deadly");
            let deadly = deadly.clone();
            async move {
                // The others last long enough to be running when it strikes.
                tokio::time::sleep(Duration::from_millis(if is_deadly { 50 } else { 300 })).await;
                if is_deadly { (deadly.send(()).unwrap(), hang(posted).await).1 } else { OK }
            }
        })
        .await;
    rig.budget.resource["spec"]["deliver"]["jobsPerDelivery"] = 3.into();
    rig.postgres.execute(r#"select weir.enqueue('a', 'acme', 'g0', '"deadly"')"#).await;
    rig.fill("acme", 3, 2).await;
    loop {
        let _worker = rig.budget.serve();
        tokio::select! {
            _ = met.recv() => {}
            () = rig.wait_until_empty() => break,
        }
    }
    assert_eq!(rig.postgres.column("select payload from weir.dead").await, [r#""deadly""#]);
    assert_eq!(handler.done(), 6);
}

#[tokio::test]
async fn busy_or_absent_sink_costs_no_attempt_and_retry_after_is_honoured() {
    let mut rig = Rig::start(json!({"retry": {"maxAttempts": 1}})).await;
    rig.fill("acme", 1, 1).await;
    let closed = Port::reserve();
    rig.budget.set(
        json!({"deliver": {"http": {"url": format!("http://127.0.0.1:{}", closed.number())}}}),
    );
    let mut worker = rig.budget.serve();
    worker.wait_for_output(r#"The sinks of ["acme"] are down"#).await;
    worker.terminate().await.success();

    static TIMES: parking_lot::Mutex<Vec<Instant>> = parking_lot::Mutex::new(Vec::new());
    let handler = rig
        .handle(async |_| {
            let mut times = TIMES.lock();
            times.push(Instant::now());
            [(429, "0"), (503, "2"), OK][times.len() - 1]
        })
        .await;
    let _worker = rig.budget.serve();
    handler.wait_until_done(1).await;
    assert_eq!(attempts(&handler), [1, 1, 1]);
    let times = TIMES.lock();
    assert!(times[2] - times[1] >= Duration::from_secs(2));
}

#[tokio::test]
async fn failing_job_blocks_its_group_until_it_is_requeued_or_discarded() {
    static MENDED: AtomicBool = AtomicBool::new(false);
    let mut rig = Rig::start(json!({})).await;
    let handler = rig
        .handle(async |posted| {
            match posted.jobs.iter().any(|job| job.payload == 1) && !MENDED.load(SeqCst) {
                true if posted.group == "g0" => (500, ""),
                true => hang(posted).await,
                false => OK,
            }
        })
        .await;
    let deliver = &mut rig.budget.resource["spec"]["deliver"];
    (deliver["jobsPerDelivery"], deliver["timeout"]) = (3.into(), "500ms".into());
    rig.fill("acme", 2, 3).await;
    let mut worker = rig.budget.serve();
    worker.wait_for_output(r#"["acme/g0", "acme/g1"]"#).await;
    assert_eq!(handler.done(), 2);

    let run = async |args: &[&str]| rig.budget.command(args).run().await.success();
    let listed = run(&["dead-letters", "list"]).await;
    assert!(
        listed.contains("status 500: the handler's words") && listed.contains("longer than 500ms"),
        "{listed}"
    );
    let why = run(&["status", "--org", "acme", "--group", "g0"]).await;
    assert!(why.contains("is blocked by job"), "{why}");
    let letters = run(&["dead-letters", "export"]).await;
    let letters: Vec<Value> =
        letters.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    MENDED.store(true, SeqCst);
    run(&["dead-letters", "discard", "--id", letters[1]["id"].as_str().unwrap()]).await;
    run(&["dead-letters", "requeue", "--all"]).await;

    handler.wait_until_done(5).await;
    let done = &handler.seen.lock().done;
    assert_eq!(done[&("acme".into(), "g0".into())], [0, 1, 2]);
    assert_eq!(done[&("acme".into(), "g1".into())], [0, 2]);
}

#[tokio::test]
async fn suspects_last_attempt_runs_with_nothing_beside_it() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s", "retry": {"maxAttempts": 2}})).await;
    rig.fill("suspect", 1, 1).await;
    rig.postgres.execute("select weir.claim('a')").await;
    let handler = rig
        .handle(async |posted| match posted.org == "suspect" {
            true => hang(posted).await,
            false => (tokio::time::sleep(Duration::from_millis(50)).await, OK).1,
        })
        .await;
    rig.fill("busy", 2, 1000).await;
    let _worker = rig.budget.serve();
    handler.wait_until_open("suspect", 1).await;
    crate::support::consistently(Duration::from_millis(500), "it to run alone", async || {
        ensure(handler.open("busy") == 0, "company")
    })
    .await;
}

#[tokio::test]
async fn requeued_job_holds_back_the_horizon_behind_which_markers_are_deleted() {
    let rig = Rig::start(json!({"retry": {"maxAttempts": 1}})).await;
    rig.fill("acme", 1, 2).await;
    rig.postgres.execute("select weir.fail(lease, 'no') from weir.claim('a'); update weir.dead set enqueued_at = '2020-01-01'").await;
    rig.budget.command(&["dead-letters", "requeue", "--all"]).run().await.success();
    rig.postgres.execute("select weir.claim('a'); select weir.forget_keys('a')").await;
    assert_eq!(rig.postgres.value("select horizon < '2021-01-01' from weir.queues").await, "t");
}
