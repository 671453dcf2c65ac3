//! Guarantee 7 when it is the queue's own database that fails, or is set up in its own way.

use serde_json::json;

use super::rig::{OK, Rig, hang};
use crate::support::{Relay, Silence, ensure, eventually};

async fn behind_a_relay(rig: &mut Rig) -> Relay {
    let relay = Relay::to(rig.postgres.port()).await;
    rig.budget.secrets["queue"] = relay.in_url(&rig.postgres.url(), rig.postgres.port()).into();
    relay
}

#[tokio::test]
async fn outages_of_the_queues_database_cost_a_running_job_nothing() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s", "retry": {"maxAttempts": 2}})).await;
    let (relay, handler) = (behind_a_relay(&mut rig).await, rig.handle(hang).await);
    rig.fill("acme", 1, 1).await;
    let _worker = rig.budget.serve();
    for outage in 0..4 {
        handler.wait_until_open("acme", 1).await;
        let port = relay.shut();
        rig.wait_until("select count(*) from weir.groups where expires_at > now()", "0").await;
        if outage % 2 == 1 {
            // Another caller is back first, and takes the lease for a dead worker's.
            rig.postgres.execute("select weir.claim('a', 0)").await;
        }
        relay.point_at(port);
    }
    handler.wait_until_open("acme", 1).await;
    let attempts = Vec::from_iter(handler.seen.lock().begun.iter().map(|it| it.jobs[0].attempt));
    assert_eq!(attempts, [1; 5]);
}

#[tokio::test]
async fn claim_whose_answer_was_lost_costs_no_attempt() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s"})).await;
    let (relay, handler) = (behind_a_relay(&mut rig).await, rig.handle(async |_| OK).await);
    rig.fill("acme", 1, 1).await;
    relay.silence(Silence::AfterRequest("select * from weir.claim"));
    let _worker = rig.budget.serve();
    rig.wait_until("select max(attempts) from weir.jobs", "1").await;
    relay.cut();
    handler.wait_until_done(1).await;
    assert_eq!(handler.seen.lock().begun[0].jobs[0].attempt, 1);
}

#[tokio::test]
async fn own_worker_that_releases_a_lapsed_lease_gets_its_dead_letter_back() {
    let rig = Rig::start(json!({"leaseDuration": "2s", "retry": {"maxAttempts": 1}})).await;
    rig.fill("acme", 1, 1).await;
    let claim = async || {
        eventually("a lease", async || {
            rig.postgres
                .column("select lease from weir.claim('a')")
                .await
                .pop()
                .ok_or("none".into())
        })
        .await
    };
    let (_crashed, lapsed) = (claim().await, claim().await);
    rig.wait_until(
        "select count(*) from weir.dead, (select count(*) from weir.claim('a', 0)) reaped",
        "1",
    )
    .await;
    assert_eq!(rig.postgres.value(&format!("select weir.release_all('{{{lapsed}}}')")).await, "{}");
    claim().await;
    assert_eq!(rig.postgres.value("select count(*) from weir.dead").await, "0");
}

#[tokio::test]
async fn worker_and_autoscaler_run_whatever_isolation_level_is_the_default() {
    let mut rig = Rig::start(json!({"feed": {"consumers": ["c"]}})).await;
    rig.postgres.set("default_transaction_isolation", "repeatable read").await;
    rig.fill("acme", 2, 2).await;
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "1");
    let handler = rig.handle(async |_| OK).await;
    let mut worker = rig.budget.serve();
    handler.wait_until_done(4).await;
    eventually("a vacuum, which no transaction may hold", async || {
        let vacuums = "select vacuum_count from pg_stat_user_tables where relname = 'jobs'";
        ensure(rig.postgres.value(vacuums).await != "0", "none")
    })
    .await;
    rig.budget.command(&["status", "--org", "acme"]).run().await.success();
    let output = worker.terminate().await.output();
    assert!(!output.contains("WARN") && !output.contains("ERROR"), "{output}");

    rig.postgres.set("default_transaction_read_only", "on").await;
    assert!(
        rig.budget.command(&["check", "--connect"]).run().await.failure().contains("read-only")
    );
}
