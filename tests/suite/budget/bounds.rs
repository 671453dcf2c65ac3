//! What one pod holds at once, and how long one job can hold up the others.

use std::time::Duration;

use serde_json::json;

use super::rig::{OK, Rig, hang};
use crate::support::{consistently, ensure};

#[tokio::test]
async fn payloads_in_flight_keep_to_max_bytes_and_every_group_gets_its_turn() {
    static MAY_END: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(0);
    let deliver = json!({"concurrency": 100, "jobsPerDelivery": 10, "maxBytes": "1Mi"});
    let mut rig = Rig::start(json!({"budget": {"default": 100}})).await;
    rig.budget.set(json!({"deliver": deliver}));
    let handler = rig.handle(async |_| (drop(MAY_END.acquire().await), OK).1).await;
    let fill = "select weir.enqueue('a', 'acme', 'g' || n % 40, to_jsonb(repeat('x', 100000))) from generate_series(1, 120) n";
    rig.postgres.execute(fill).await;
    let _worker = rig.budget.serve();
    // Each delivery has 300 kB, so the fourth fills the room.
    handler.wait_until_open("acme", 4).await;
    consistently(Duration::from_millis(500), "no more", async || {
        ensure(handler.open("acme") == 4, "more")
    })
    .await;
    MAY_END.add_permits(100);
    handler.wait_until_done(120).await;
    assert_eq!(handler.seen.lock().peaks["acme"], 4);
}

/// A queue whose org `suspect` has one job, on its last attempt after a crash. It never ends.
async fn with_a_suspect() -> (Rig, crate::support::Handler) {
    let mut rig = Rig::start(json!({"leaseDuration": "4s", "retry": {"maxAttempts": 2}})).await;
    let handler = rig
        .handle(async |posted| if posted.org == "quick" { OK } else { hang(posted).await })
        .await;
    rig.fill("suspect", 1, 1).await;
    rig.postgres.execute("select weir.claim('a')").await;
    (rig, handler)
}

#[tokio::test]
async fn suspects_last_attempt_holds_others_up_briefly_and_a_crash_after_that_proves_nothing() {
    let (rig, handler) = with_a_suspect().await;
    let mut worker = rig.budget.serve();
    handler.wait_until_open("suspect", 1).await;
    rig.fill("quick", 1, 5).await;
    handler.wait_until_done(5).await;
    assert_eq!(handler.open("suspect"), 1);

    worker.kill();
    let reaped = "select count(*) from weir.groups where lease is not null and not exists (select from weir.claim('a', 0))";
    rig.wait_until(reaped, "0").await;
    assert_eq!(rig.postgres.value("select count(*) from weir.dead").await, "0");
}

#[tokio::test]
async fn long_delivery_holds_up_neither_a_suspect_nor_other_orgs() {
    let (rig, handler) = with_a_suspect().await;
    rig.fill("slow", 1, 1).await;
    let _worker = rig.budget.serve();
    handler.wait_until_open("slow", 1).await;
    handler.wait_until_open("suspect", 1).await;
    rig.fill("quick", 1, 5).await;
    handler.wait_until_done(5).await;
}
