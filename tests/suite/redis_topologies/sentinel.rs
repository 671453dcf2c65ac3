//! Finding the master through Sentinel, and following it through a failover.

use serde_json::{Value, json};

use super::audience::{Audience, indexes};
use crate::support::{Redis, RedisSentinel, members};

fn through(group: &RedisSentinel) -> Value {
    json!({"url": group.sentinel.url(), "mode": "Sentinel"})
}

#[tokio::test]
async fn the_masters_name_is_needed_only_among_several() {
    let group = RedisSentinel::start_with(Redis::options(), Redis::options()).await;
    let mut redis = through(&group);
    Audience::new(redis.clone()).sync(&members(0..500)).await;
    indexes(&group).assert_equal(&members(0..500)).await;

    let other = Redis::start().await;
    let monitor = ["SENTINEL", "MONITOR", "other", "127.0.0.1", &other.port().to_string(), "1"];
    group.sentinel.query::<()>(&monitor).await;
    let output = Audience::new(redis.clone()).refused("RedisUnsupported").await;
    assert!(output.contains("masterName") && output.contains("\"other\""), "{output}");

    redis["sentinel"] = json!({"masterName": "other"});
    Audience::new(redis).sync(&members(0..20)).await;
    indexes(&other).assert_equal(&members(0..20)).await;
    indexes(&group).assert_equal(&members(0..500)).await;
}

#[tokio::test]
async fn sentinel_may_have_no_password_or_that_of_redis() {
    let locked = Redis::options().password("for-redis");
    for sentinel in [Redis::options(), locked.clone()] {
        let group = RedisSentinel::start_with(sentinel, locked.clone()).await;
        let mut audience = Audience::new(through(&group));
        audience.password("for-redis");
        audience.sync(&members(0..200)).await;
        indexes(&group).assert_equal(&members(0..200)).await;
    }
}

#[tokio::test]
async fn sentinel_may_have_a_password_of_its_own() {
    let [sentinel, master] = ["for-sentinel", "for-redis"].map(|it| Redis::options().password(it));
    let group = RedisSentinel::start_with(sentinel, master).await;
    let mut audience = Audience::new(through(&group));
    audience.password("for-redis");
    let output = audience.refused("RedisAuthFailed").await;
    assert!(output.contains("redis.sentinel.passwordSecretRef"), "{output}");

    audience.secret("sentinel", json!({"password": "for-sentinel"}));
    audience
        .redis("sentinel", json!({"passwordSecretRef": {"name": "sentinel", "key": "password"}}));
    audience.sync(&members(0..200)).await;
    indexes(&group).assert_equal(&members(0..200)).await;
}

/// The old master stays up and takes writes, so only Sentinel can tell the worker to move.
#[tokio::test]
async fn a_running_worker_follows_a_failover_and_repairs_what_it_lost() {
    let mut group = RedisSentinel::start_with_replica().await;
    let audience = Audience::new(through(&group));
    audience.export(&members(0..1000));
    let _worker = audience.worker().spawn();
    indexes(&group).wait_until_equal(&members(0..1000)).await;

    let replica = group.replica.as_ref().unwrap();
    replica.catch_up_with(&group.master).await;
    replica.stop_replicating().await;
    audience.export(&members(300..1300));
    indexes(&group).wait_until_equal(&members(300..1300)).await;
    indexes(replica).assert_equal(&members(0..1000)).await;

    group.fail_over().await;
    indexes(&group).wait_until_equal(&members(300..1300)).await;
}
