//! Guarantee 8: taking over from an old flusher, and handing back to it.

use serde_json::json;

use super::{
    inserts::Fault,
    rig::{LIST, Rig, Sink, rows},
};

#[tokio::test]
async fn list_is_left_alone_until_the_sink_is_safe_and_the_old_lock_is_free() {
    let mut rig = Rig::clickhouse().await;
    rig.flush.set(json!({"legacyLockKey": "lock"}));
    rig.sql("ALTER TABLE $db.events MODIFY SETTING non_replicated_deduplication_window = 0").await;
    rig.push(0..100).await;
    let mut worker = rig.flush.serve();
    worker.wait_for_output("SinkCannotDeduplicate").await;
    assert!(rig.redis.query::<bool>(&["SET", "lock", "old", "NX"]).await);

    rig.sql("ALTER TABLE $db.events MODIFY SETTING non_replicated_deduplication_window = 100")
        .await;
    worker.wait_for_output("WaitingForLegacyLock").await;
    assert_eq!(rig.redis.query::<u64>(&["LLEN", LIST]).await, 100);
    rig.redis.query::<()>(&["LTRIM", LIST, "40", "-1"]).await;
    rig.redis.query::<()>(&["DEL", "lock"]).await;
    rig.assert_flushed(40..100).await;
    assert_eq!(rig.redis.query::<String>(&["GET", "lock"]).await, "weir:default/a");
}

#[tokio::test]
async fn hand_back_returns_the_unsent_rows_in_order_ahead_of_newer_ones() {
    let mut rig = Rig::clickhouse().await;
    rig.flush.set(json!({"legacyLockKey": "lock"}));
    rig.push(0..2500).await;
    rig.sink.inserts.spoil(2, Fault::ReplyLost);
    rig.flush.once().await.failure();
    rig.push(2500..2600).await;

    rig.flush.command(&["hand-back"]).run().await.success();
    assert_eq!(rig.sink.numbers().await, Vec::from_iter(0..200));
    assert_eq!(rig.redis.query::<Vec<String>>(&["LRANGE", LIST, "0", "-1"]).await, rows(200..2600));
    assert!(!rig.redis.query::<bool>(&["EXISTS", "lock"]).await);
}
