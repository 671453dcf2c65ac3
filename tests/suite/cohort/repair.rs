//! Guarantee 8: a live set that vanished or was altered is noticed, reported and rebuilt.

use super::rig::{RECORD, Rig, SET};
use crate::support::{Export, Exports, lines, members};

async fn assert_repairs(rig: &mut Rig, version: &[String]) {
    let said = rig.load(version).await;
    rig.assert_exact(version).await;
    assert!(said.contains("SetAltered"), "{said}");
}

#[tokio::test]
async fn vanished_set_is_rebuilt_and_its_stale_reverse_entries_are_swept() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = Rig::publishing(publish).await;
        rig.load(&members(0..1000)).await;

        rig.redis.query::<()>(&["DEL", SET]).await;
        assert_repairs(&mut rig, &members(300..1300)).await;

        rig.redis.query::<()>(&["DEL", SET, RECORD]).await;
        assert_repairs(&mut rig, &members(600..1600)).await;
    }
}

#[tokio::test]
async fn members_added_or_removed_outside_are_put_right() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;

    // One of them is in the next version, and so is no part of the diff.
    rig.add_outside(&members([1000, 5000])).await;
    assert_repairs(&mut rig, &members(0..1001)).await;

    rig.redis.query::<()>(&["SREM", SET, "user-0", "user-500"]).await;
    assert_repairs(&mut rig, &members(1..1001)).await;
}

#[tokio::test]
async fn cold_refresh_notices_an_alteration_that_kept_the_size() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;
    rig.redis.query::<()>(&["SREM", SET, "user-0"]).await;
    rig.add_outside(&members([1000])).await;
    rig.sync.lose_snapshots();

    assert_repairs(&mut rig, &members(1..1001)).await;
}

#[tokio::test]
async fn altered_set_is_rebuilt_though_the_etag_is_unchanged() {
    let (mut rig, exports) = (Rig::start().await, Exports::start().await);
    exports.serve("/vip", Export::new(lines(&members(0..1000))).header("ETag", "\"1\""));
    rig.sync.list_url("vip", &exports.url("/vip"));
    rig.sync.once().await.success();
    rig.sync.once().await.success();
    assert_eq!(exports.requests("/vip")[1].header("If-None-Match"), Some("\"1\""));

    rig.redis.query::<()>(&["SPOP", SET, "10"]).await;
    rig.sync.once().await.success();

    rig.assert_exact(&members(0..1000)).await;
}

#[tokio::test]
async fn sweep_that_was_killed_is_done_by_the_next_cycle() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;
    rig.redis.query::<()>(&["DEL", SET]).await;
    let trap = rig.proxy.hold(|command| command.is("SCAN"));
    assert!(rig.kill_at(trap, &members(300..1300)).await);

    rig.load(&members(300..1300)).await;

    rig.assert_exact(&members(300..1300)).await;
}

#[tokio::test]
async fn cohort_follows_its_source_while_its_sweep_is_under_way() {
    use crate::support::{RedisProxy, ensure, eventually};

    let mut rig = Rig::start().await.with(serde_json::json!({"interval": "1s"}));
    rig.load(&members(0..10)).await;
    rig.redis.query::<()>(&["DEL", SET]).await;
    rig.redis.query::<()>(&["DEBUG", "POPULATE", "300000"]).await;
    let proxy = RedisProxy::start(rig.redis.port()).await;
    rig.sync.set(serde_json::json!({"redis": {"url": proxy.url()}, "diff": {"scanCount": 1}}));
    let sweep = proxy.hold(|command| command.is("SCAN"));
    let _worker = rig.sync.serve();
    sweep.caught().await.release().await;

    rig.sync.put("vip", &members(0..20));
    eventually("the next version", async || {
        let size: u64 = rig.redis.query(&["SCARD", SET]).await;
        ensure(size == 20, size)
    })
    .await;
    assert!(rig.redis.query::<bool>(&["HEXISTS", "weir:{a:cohort:vip}:record", "sweep"]).await);
}
