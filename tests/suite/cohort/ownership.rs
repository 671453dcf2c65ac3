//! Guarantee 10: each cohort has one owner, from its adoption to its pruning.

use serde_json::json;

use super::rig::{Rig, touches_reverse_index};
use crate::support::{CohortSync, Indexes, members, nth};

/// Resource `b`, with the reverse index of `a` and its sets under `prefix`.
fn neighbour(rig: &Rig, prefix: &str) -> CohortSync {
    let mut sync = CohortSync::new("b", &rig.redis.url());
    sync.set(json!({"prune": true, "keyTemplates": {
        "members": format!("{prefix}:cohort:<cohort>"), "memberships": "a:member:<member>",
    }}));
    sync
}

#[tokio::test]
async fn resources_share_a_reverse_index_through_repair_and_pruning() {
    let mut rig = Rig::start().await;
    let mut other = neighbour(&rig, "b");
    rig.load(&members(0..200)).await;
    other.put("beta", &members(100..300));
    other.once().await.success();

    rig.redis.query::<()>(&["DEL", "b:cohort:beta"]).await;
    other.put("beta", &members(150..350));
    other.once().await.success();
    let beta = Indexes::with_keys(&rig.redis, "beta", "b:cohort:beta", "a:member:");
    beta.assert_equal(&members(150..350)).await;

    other.unlist("beta");
    other.once().await.success();
    rig.assert_exact(&members(0..200)).await;
}

#[tokio::test]
async fn second_claimant_of_a_set_or_of_an_id_changes_nothing() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..100)).await;
    let before = rig.fingerprint().await;

    for prefix in ["a", "b"] {
        let mut other = neighbour(&rig, prefix);
        other.put("vip", &members(0..200));
        other.annotate("weir.dev/take-over", "default/somebody-else");
        let said = other.once().await.failure();

        assert!(said.contains("OwnedElsewhere") && said.contains("default/a"), "{said}");
        assert_eq!(rig.fingerprint().await, before);
    }
}

#[tokio::test]
async fn take_over_hands_a_cohort_on_for_good() {
    let mut rig = Rig::start().await.with(json!({"prune": true}));
    rig.load(&members(0..100)).await;
    let mut other = neighbour(&rig, "a");
    other.put("vip", &members(50..200));
    other.annotate("weir.dev/take-over", "default/a");

    other.once().await.success();

    let said = rig.sync.once().await.failure();
    assert!(said.contains("OwnedElsewhere") && said.contains("default/b"), "{said}");
    rig.sync.unlist("vip");
    rig.sync.once().await.success();
    rig.assert_exact(&members(50..200)).await;
}

#[tokio::test]
async fn adoption_completes_the_reverse_index_even_after_a_crash() {
    let mut rig = Rig::start().await;
    rig.add_outside(&members(0..3000)).await;
    rig.redis.query::<()>(&["SADD", "a:member:gone", "vip"]).await;
    assert!(rig.kill_at(rig.proxy.hold(touches_reverse_index), &members(100..3100)).await);

    let said = rig.load(&members(100..3100)).await;

    rig.assert_exact(&members(100..3100)).await;
    assert!(said.contains("SetAdopted"), "{said}");
}

#[tokio::test]
async fn unlisted_cohort_is_an_orphan_until_prune_is_set() {
    let mut rig = Rig::start().await;
    rig.sync.put("old", &members(50..1000));
    rig.load(&members(0..100)).await;
    rig.sync.unlist("old");

    let said = rig.sync.once().await.success();
    assert!(said.contains(r#""old": orphaned"#), "{said}");
    Indexes::new(&rig.redis, "a", "old").assert_equal(&members(50..1000)).await;

    rig.sync.set(json!({"prune": true}));
    rig.sync.once().await.success();
    rig.assert_exact(&members(0..100)).await;
}

#[tokio::test]
async fn pruning_killed_after_any_script_is_finished_later() {
    let mut rig = Rig::start().await.with(json!({"prune": true}));
    for step in 1.. {
        rig.load(&members(0..20)).await;
        rig.sync.unlist("vip");
        let trap = rig.proxy.hold_reply(nth(step, |command| command.is("EVALSHA")));
        let killed = rig.kill_run_at(trap).await;

        rig.sync.once().await.success();

        let left: Vec<String> = rig.redis.query(&["KEYS", "*"]).await;
        for key in left {
            let expires = rig.redis.query::<i64>(&["TTL", &key]).await > 0;
            assert!(killed && expires, "step {step} left {key}");
        }
        if !killed {
            break;
        }
    }
}
