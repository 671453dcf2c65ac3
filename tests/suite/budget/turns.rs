//! A group that keeps its slot for its next job keeps to every guarantee.

use serde_json::json;

use super::rig::{Rig, execute};

/// A queue in which `g0` of `acme` runs its second job of four, with time left in its turn, and `g1` waits.
async fn in_a_turn() -> Rig {
    let fields =
        json!({"budget": {"default": 1}, "leaseDuration": "1h", "feed": {"consumers": ["c"]}});
    let rig = Rig::start(fields).await;
    let enqueue = "select weir.enqueue('a', 'acme', 'g0', to_jsonb(n), 'key' || n) from generate_series(0, 3) n";
    rig.postgres
        .execute(&format!("{enqueue}; select weir.complete(lease) from weir.claim('a')"))
        .await;
    rig.postgres.execute("select weir.claim('a'); select weir.enqueue('a', 'acme', 'g1', '0'); select weir.demand('a')").await;
    rig.postgres.execute("update weir.groups set turn_began_at = turn_began_at + '1h'").await;
    rig
}

/// Completes what runs, and returns what the same claim gives, as `GROUP:PAYLOAD`.
async fn next(rig: &Rig, max_groups: u32) -> Vec<String> {
    let running = "array(select lease from weir.groups where lease is not null)";
    let claim = format!("weir.claim('a', {max_groups}, 1, true, {running})");
    rig.postgres
        .column(&format!("select group_key || ':' || (jobs -> 0 ->> 'payload') from {claim}"))
        .await
}

#[tokio::test]
async fn group_goes_on_under_a_new_lease_until_its_turn_is_over() {
    let rig = in_a_turn().await;
    let old = rig.postgres.value("select max(lease) from weir.groups").await;
    assert_eq!(next(&rig, 8).await, ["g0:2"]);
    assert!(rig.refusal(&format!("select weir.renew({old})")).await.contains("settled"));
    assert_eq!(
        rig.postgres.column("select payload from weir.read_feed('a', 'c')").await,
        ["0", "1"]
    );

    rig.postgres.execute("update weir.groups set turn_began_at = now() - interval '100ms'").await;
    assert_eq!(next(&rig, 1000).await, ["g1:0"]);
    assert_eq!(next(&rig, 1000).await, ["g0:3"]);
}

#[tokio::test]
async fn turn_ends_at_once_in_a_small_claim_or_before_a_job_that_must_not_run() {
    let second = "where payload = '2'";
    for (max_groups, change) in [
        (7, "select".to_string()),
        (8, format!("update weir.jobs set run_at = now() + '1h' {second}")),
        (
            8,
            format!(
                "update weir.jobs set repeat_key = weir.repeat_key(1, 'acme', 'key0') {second}"
            ),
        ),
    ] {
        let rig = in_a_turn().await;
        rig.postgres.execute(&change).await;
        assert_eq!(next(&rig, max_groups).await, ["g1:0"], "{change}");
    }
}

#[tokio::test]
async fn turn_ends_at_once_when_its_org_is_paused_or_gets_a_rate() {
    for (budget, given) in [
        (json!({"default": 0}), vec![]),
        (json!({"default": 1, "rate": {"jobs": 1, "per": "1h"}}), vec!["g1:0"]),
    ] {
        let mut rig = in_a_turn().await;
        rig.budget.set(json!({"budget": budget}));
        rig.budget.once().await.success();
        assert_eq!(next(&rig, 8).await, given);
        assert_eq!(next(&rig, 8).await, [""; 0]);
    }
}

#[tokio::test]
async fn claim_does_not_deadlock_with_renewals_of_the_leases_that_it_completes() {
    let rig = Rig::start(json!({"budget": {"default": 100}, "leaseDuration": "1h"})).await;
    rig.postgres.set("deadlock_timeout", "20ms").await;
    rig.fill("acme", 100, 60).await;
    rig.fill("acme", 1500, 1).await;
    let running = "array(select lease from weir.leased_groups(1))";
    let (mut worker, mut renewer) = (rig.postgres.connect().await, rig.postgres.connect().await);
    // Some groups go on and some do not.
    let halve = "update weir.groups set turn_began_at = case when lease % 2 = 0 then now() + '1h' end where lease is not null";
    let work = async {
        for _ in 0..60 {
            execute(&mut worker, &format!("{halve} and lease = any (array(select lease from weir.groups where lease is not null for update skip locked))")).await;
            execute(&mut worker, &format!("select weir.claim('a', 64, 1, true, {running})")).await;
        }
    };
    let renew = async {
        loop {
            execute(&mut renewer, &format!("select weir.renew_all({running})")).await;
        }
    };
    tokio::select! { () = work => {}, () = renew => {} }
    assert_eq!(
        rig.postgres.value("select count(*) from weir.jobs").await,
        (7500 - 59 * 64).to_string()
    );
}
