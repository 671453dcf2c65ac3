//! Guarantee 7: failed refreshes leave nothing that accumulates, and the live set never expires.

use serde_json::json;

use super::rig::{Rig, SET, STAGED, is_swap, wide_members};
use crate::support::{ensure, eventually, members};

async fn ttl(rig: &Rig, key: &str) -> i64 {
    rig.redis.query(&["TTL", key]).await
}

/// What Redis uses, less the garbage that Lua has yet to collect.
async fn memory(rig: &Rig) -> usize {
    rig.redis.query::<()>(&["SCRIPT", "FLUSH", "SYNC"]).await;
    rig.info("used_memory").await
}

/// Runs a cycle that gets no version to publish.
async fn cycle_without_a_source(rig: &mut Rig) {
    rig.sync.list(json!({"id": "vip", "file": {"path": "missing.txt", "format": "Lines"}}));
    rig.sync.once().await.failure();
}

#[tokio::test]
async fn twenty_failed_atomic_refreshes_leave_redis_as_it_was() {
    let mut rig = Rig::publishing("Atomic").await;
    // It allocates for each command on first use.
    rig.configure("latency-tracking", "no").await;
    rig.configure("slowlog-log-slower-than", -1).await;
    let version = |number: usize| wide_members(number * 500..(number + 1) * 500, 400);
    rig.load(&version(0)).await;
    // The first failure loads scripts, and makes Redis allocate what it then keeps.
    assert!(rig.kill_at(rig.proxy.hold(is_swap), &version(21)).await);
    cycle_without_a_source(&mut rig).await;
    let before = memory(&rig).await;

    for number in 1..=20 {
        assert!(rig.kill_at(rig.proxy.hold(is_swap), &version(number)).await);
        assert_eq!(rig.redis.query::<usize>(&["SCARD", STAGED]).await, 500);
    }
    cycle_without_a_source(&mut rig).await;

    rig.assert_exact(&version(0)).await;
    eventually("memory to be within one version of where it was", async || {
        let now = memory(&rig).await;
        ensure(now < before + 500 * 400, format!("from {before} to {now}"))
    })
    .await;
}

#[tokio::test]
async fn abandoned_staged_set_has_a_backstop_and_is_unlinked_by_the_next_holder() {
    let mut rig = Rig::publishing("Atomic").await;
    rig.load(&members(0..500)).await;
    assert!(rig.kill_at(rig.proxy.hold(is_swap), &members(100..600)).await);
    assert!(ttl(&rig, STAGED).await > 0);

    rig.sync.set(json!({"publish": "Incremental"}));
    rig.load(&members(0..500)).await;

    rig.assert_exact(&members(0..500)).await;
}

#[tokio::test]
async fn staged_set_that_lost_members_is_never_published() {
    let mut rig = Rig::publishing("Atomic").await;
    rig.load(&members(0..500)).await;
    let (mut weir, swap) = rig.run_into(rig.proxy.hold(is_swap), &members(100..600)).await.unwrap();

    rig.redis.query::<()>(&["SREM", STAGED, "user-300"]).await;
    let following = rig.proxy.hold(|_| true);
    swap.release().await;
    let following = following.caught().await;

    let live: Vec<bool> = rig.redis.query(&["SMISMEMBER", SET, "user-0", "user-300"]).await;
    assert_eq!(live, [true, true]);
    following.release().await;
    weir.wait().await.success();
    rig.assert_exact(&members(100..600)).await;
}

#[tokio::test]
async fn live_set_has_no_ttl_from_the_instant_of_the_swap() {
    let mut rig = Rig::publishing("Atomic").await;
    rig.load(&members(0..500)).await;

    assert!(rig.kill_at(rig.proxy.hold_reply(is_swap), &members(0..600)).await);

    assert_eq!(rig.indexes().count().await, 600);
    assert_eq!(ttl(&rig, SET).await, -1);
}

#[tokio::test]
async fn stray_ttl_is_cleared_by_a_cycle_that_publishes_nothing() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..10)).await;

    rig.redis.query::<()>(&["EXPIRE", SET, "3600"]).await;
    rig.load(&members(0..10)).await;
    assert_eq!(ttl(&rig, SET).await, -1);

    rig.redis.query::<()>(&["EXPIRE", SET, "3600"]).await;
    cycle_without_a_source(&mut rig).await;
    assert_eq!(ttl(&rig, SET).await, -1);
}
