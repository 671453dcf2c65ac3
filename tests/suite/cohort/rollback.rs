//! Guarantee 14: a rollback restores exactly the version before, and the undone one stays held.

use serde_json::json;

use super::{
    history::assert_replays_to,
    removal_hold::{APPROVE, held_for},
    rig::{Rig, SET, touches_reverse_index, version},
};
use crate::support::{Finished, members, nth};

async fn with_history(publish: &str) -> Rig {
    Rig::publishing(publish).await.with(json!({"history": {"retention": "1h"}}))
}

async fn roll_back(rig: &Rig) -> Finished {
    rig.sync.command("rollback").arg("--cohort=vip").run().await
}

#[tokio::test]
async fn undone_version_stays_held_until_it_is_approved_or_replaced() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = with_history(publish).await;
        let [first, bad, third] = [0, 1, 2].map(|turn| version(turn, 300));
        rig.load(&first).await;
        rig.load(&bad).await;

        assert!(roll_back(&rig).await.success().contains("600 added, 600 removed"));
        assert!(roll_back(&rig).await.success().contains("already rolled back"));
        rig.indexes().assert_equal(&first).await;
        let digest = held_for("RollbackHeld", &mut rig, &bad).await;

        rig.sync.annotate(APPROVE, &digest);
        rig.load(&bad).await;
        roll_back(&rig).await.success();
        held_for("RollbackHeld", &mut rig, &bad).await;

        rig.load(&first).await;
        assert!(roll_back(&rig).await.failure().contains("nothing to undo"));

        rig.load(&third).await;
        rig.load(&bad).await;
        rig.indexes().assert_equal(&bad).await;
        assert_replays_to(&rig.redis, &bad).await;
    }
}

#[tokio::test]
async fn rollback_killed_at_any_command_is_finished_by_the_next_refresh_or_has_not_begun() {
    let mut rig = with_history("Incremental").await;
    let mut finished = 0;
    for step in 1.. {
        let [good, bad] = [0, 1].map(|turn| version(2 * step + turn, 150));
        rig.load(&good).await;
        rig.load(&bad).await;
        let trap = rig.proxy.hold_reply(nth(step, |_| true));
        let mut weir = rig.sync.command("rollback").arg("--cohort=vip").spawn();
        let caught = tokio::select! {
            caught = trap.caught() => caught,
            _ = weir.wait() => break,
        };
        weir.kill();
        drop(caught);
        rig.proxy.drained().await;
        rig.expire_lease().await;

        let is_held = rig.sync.once().await.output().contains("RollbackHeld");
        finished += usize::from(is_held);
        let model = if is_held { good } else { bad };
        rig.indexes().assert_equal(&model).await;
        assert_replays_to(&rig.redis, &model).await;
    }
    assert!(finished > 5, "{finished}");
}

#[tokio::test]
async fn rollback_undoes_a_publication_that_took_several_tries_or_never_ended() {
    for is_finished in [true, false] {
        let mut rig = with_history("Incremental").await;
        rig.load(&version(0, 600)).await;
        assert!(
            rig.kill_at(rig.proxy.hold_reply(nth(4, touches_reverse_index)), &version(1, 600))
                .await
        );
        if is_finished {
            rig.load(&version(2, 600)).await;
        }

        roll_back(&rig).await.success();

        rig.indexes().assert_equal(&version(0, 600)).await;
        assert!(rig.sync.once().await.failure().contains("RollbackHeld"));
    }
}

#[tokio::test]
async fn rollback_looks_past_a_repair_and_refuses_a_set_that_others_changed() {
    let mut rig = with_history("Incremental").await;
    rig.load(&members(0..500)).await;
    rig.load(&members(100..600)).await;
    rig.add_outside(&members([9999])).await;
    assert!(roll_back(&rig).await.failure().contains("something else changed the set"));

    rig.redis.query::<()>(&["DEL", SET]).await;
    rig.load(&members(100..600)).await;
    roll_back(&rig).await.success();

    rig.indexes().assert_equal(&members(0..500)).await;
}

#[tokio::test]
async fn rollback_with_nothing_to_go_by_is_refused_and_writes_nothing() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..10)).await;
    let before = rig.fingerprint().await;

    assert!(roll_back(&rig).await.failure().contains("Set spec.history"));
    rig.sync.set(json!({"history": {}}));
    assert!(roll_back(&rig).await.failure().contains("nothing to undo"));
    assert!(
        rig.sync
            .command("rollback")
            .arg("--cohort=x")
            .run()
            .await
            .failure()
            .contains("no cohort with this id")
    );

    assert_eq!(rig.fingerprint().await, before);
}
