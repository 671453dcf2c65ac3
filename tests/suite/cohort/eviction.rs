//! Guarantee 8: eviction policies, and a Redis that runs out of memory.

use serde_json::json;

use super::rig::Rig;
use crate::support::{Redis, members};

async fn leave_room_for(rig: &Rig, bytes: usize) {
    rig.configure("maxmemory", rig.info("used_memory").await + bytes).await;
}

#[tokio::test]
async fn allkeys_policy_is_refused_before_any_write_even_without_config() {
    let args = ["--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", ""];
    let mut rig = Rig::on(Redis::options().args(args).start().await).await;
    rig.sync.put("vip", &members(0..10));

    let said = rig.sync.once().await.failure();

    assert!(said.contains("RedisMayEvict") && said.contains("allkeys-lru"), "{said}");
    assert_eq!(rig.info("rdb_changes_since_last_save").await, 0);
}

#[tokio::test]
async fn redis_without_config_is_loaded() {
    let mut rig =
        Rig::on(Redis::options().args(["--rename-command", "CONFIG", ""]).start().await).await;

    rig.load(&members(0..100)).await;

    rig.assert_exact(&members(0..100)).await;
}

#[tokio::test]
async fn volatile_policy_under_pressure_evicts_nothing_of_the_indexes() {
    for (publish, policy) in [("Incremental", "volatile-random"), ("Atomic", "volatile-ttl")] {
        let mut rig = Rig::publishing(publish).await;
        let fill = "for i = 1, 2000 do redis.call('SET', i, string.rep('x', 4000), 'EX', 3600) end";
        rig.redis.query::<()>(&["EVAL", fill, "0"]).await;
        rig.configure("maxmemory-policy", policy).await;
        leave_room_for(&rig, 0).await;

        rig.load(&members(0..4000)).await;
        rig.load(&members(1000..8000)).await;

        assert!(rig.info("evicted_keys").await > 0);
        rig.indexes().assert_equal(&members(1000..8000)).await;
    }
}

#[tokio::test]
async fn full_redis_is_named_and_the_next_refresh_with_room_is_exact() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = Rig::publishing(publish).await;
        rig.load(&members(0..1000)).await;
        leave_room_for(&rig, 1 << 20).await;

        rig.sync.put("vip", &members(100..50_000));
        let said = rig.sync.once().await.failure();
        assert!(said.contains("RedisOutOfMemory"), "{said}");

        rig.configure("maxmemory", 0).await;
        rig.load(&members(50..2000)).await;
        rig.assert_exact(&members(50..2000)).await;
    }
}

#[tokio::test]
async fn full_redis_can_be_relieved_by_pruning() {
    let mut rig = Rig::start().await.with(json!({"prune": true}));
    rig.load(&members(0..1000)).await;
    rig.configure("maxmemory", 1).await;

    rig.sync.unlist("vip");
    rig.sync.once().await.success();

    assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn adoption_stops_at_maxmemory() {
    let mut rig = Rig::start().await;
    let model = members(0..50_000);
    rig.add_outside(&model).await;
    leave_room_for(&rig, 512 << 10).await;

    rig.sync.put("vip", &model);
    let said = rig.sync.once().await.failure();

    assert!(said.contains("RedisOutOfMemory"), "{said}");
    assert!(rig.redis.query::<usize>(&["DBSIZE"]).await < model.len() / 2);
}
