//! When a running worker refreshes, and how a reader can tell.

use serde_json::json;

use super::rig::{RECORD, Rig};
use crate::support::{CohortSync, Indexes, Redis, members};

#[tokio::test]
async fn record_tells_readers_the_size_and_when_the_source_last_agreed() {
    let mut rig = Rig::start().await;
    let synced_at = async |rig: &Rig| rig.field("syncedAt").await.unwrap().parse::<i64>().unwrap();
    let started = jiff::Timestamp::now().as_second();

    for (version, agrees) in [(0..300, true), (0..300, true), (0..200, true), (0..0, false)] {
        rig.redis.query::<()>(&["HSET", RECORD, "syncedAt", "1"]).await;
        rig.sync.put("vip", &members(version));
        assert_eq!(rig.sync.once().await.status.success(), agrees);

        assert_eq!(synced_at(&rig).await >= started, agrees);
        assert_eq!(rig.field("size").await.unwrap(), rig.indexes().count().await.to_string());
    }
}

#[tokio::test]
async fn worker_follows_its_source_through_a_restart_of_redis() {
    let mut rig = Rig::start().await.with(json!({"interval": "1s", "leaseDuration": "2s"}));
    rig.sync.put("vip", &members(0..100));
    let _worker = rig.sync.serve();
    rig.indexes().wait_until_equal(&members(0..100)).await;

    rig.sync.put("vip", &members(50..200));
    rig.indexes().wait_until_equal(&members(50..200)).await;

    rig.redis.restart().await;
    rig.indexes().wait_until_equal(&members(50..200)).await;
}

#[tokio::test]
async fn restart_of_redis_starts_a_refresh_however_long_the_interval() {
    let mut redis = Redis::start().await;
    let mut sync = CohortSync::new("a", &redis.url());
    sync.set(json!({"interval": "1h"}));
    sync.put("c", &members(0..10));
    let mut worker = sync.serve();
    worker.wait_for_output("1 cohort is in sync").await;
    // Its file has the worker's lease, so no worker becomes active anew, and lacks the members.
    redis.query::<()>(&["DEL", "a:cohort:c"]).await;
    redis.query::<()>(&["SAVE"]).await;
    redis.restart().await;
    Indexes::new(&redis, "a", "c").wait_until_equal(&members(0..10)).await;
}
