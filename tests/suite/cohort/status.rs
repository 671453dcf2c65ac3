//! What status and Events say of holds, repairs and an unsafe Redis, and the annotations that answer.

use serde_json::{Value, json};

use super::rig::{Rig, SET};
use crate::support::{
    ControlPlane, Export, Exports, condition, ensure, eventually, lines, members,
};

const RESOURCE: &str = "cohortsync/a";

/// Sets `weir.dev/sync`, and returns the resource once status has echoed it.
async fn sync_now(plane: &ControlPlane, value: &str) -> Value {
    plane.patch(RESOURCE, json!({"metadata": {"annotations": {"weir.dev/sync": value}}})).await;
    eventually("the request to be handled", async || {
        let object = plane.get(RESOURCE).await;
        ensure(object["status"]["lastHandledSync"] == value, &object["status"]).map(|()| object)
    })
    .await
}

#[tokio::test]
async fn status_follows_a_hold_its_approval_a_repair_and_an_unsafe_policy() {
    let (plane, exports) = (ControlPlane::with_crds().await, Exports::start().await);
    let mut rig = Rig::start().await.with(json!({"interval": "1h"}));
    exports.put("/vip", lines(&members(0..1000)));
    rig.sync.list_url("vip", &exports.url("/vip"));
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.sync.manifest.to_string()).await;
    plane.wait_for(RESOURCE, "Ready", "True").await;

    exports.put("/vip", lines(&members(0..100)));
    let held = sync_now(&plane, "1").await;
    assert_eq!(condition(&held, "Stalled")["reason"], "RemovalHeld");
    rig.indexes().assert_equal(&members(0..1000)).await;

    let digest = &held["status"]["cohorts"][0]["heldDigest"];
    plane.patch(RESOURCE, json!({"metadata": {"annotations": {"weir.dev/approve": digest}}})).await;
    plane.wait_for(RESOURCE, "Ready", "True").await;
    rig.indexes().assert_equal(&members(0..100)).await;

    rig.redis.query::<()>(&["DEL", SET]).await;
    sync_now(&plane, "2").await;
    rig.indexes().assert_equal(&members(0..100)).await;
    eventually("an Event for the repair", async || {
        let reasons = plane.run(&["get", "events", "--output=jsonpath={.items[*].reason}"]).await;
        ensure(reasons.contains("SetAltered"), &reasons)
    })
    .await;

    rig.configure("maxmemory-policy", "allkeys-lfu").await;
    let unsafe_ = plane.wait_for(RESOURCE, "Safe", "False").await;
    assert_eq!(condition(&unsafe_, "Safe")["reason"], "RedisMayEvict");
    exports.put("/vip", lines(&members(0..200)));
    sync_now(&plane, "3").await;
    rig.indexes().assert_equal(&members(0..100)).await;

    rig.configure("maxmemory-policy", "noeviction").await;
    plane.wait_for(RESOURCE, "Ready", "True").await;
    rig.indexes().assert_equal(&members(0..200)).await;
}

#[tokio::test]
async fn status_lists_the_unhealthy_first_among_hundreds() {
    let (plane, exports) = (ControlPlane::with_crds().await, Exports::start().await);
    let mut rig = Rig::start().await;
    exports.put("/sound", "ann\n");
    exports.put("/held", "");
    rig.redis.query::<()>(&["SADD", "a:cohort:y-held", "bob"]).await;
    exports.serve("/hung", Export::hang());
    for number in 0..297 {
        rig.sync.list_url(&format!("sound-{number}"), &exports.url("/sound"));
    }
    for (id, path) in [("x-hung", "/hung"), ("y-held", "/held"), ("z-missing", "/missing")] {
        rig.sync.list_url(id, &exports.url(path))["timeout"] = "1h".into();
    }
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();

    plane.apply(&rig.sync.manifest.to_string()).await;

    let mut expected = vec!["Failed", "Held", "Loading"];
    expected.resize(300, "Synced");
    eventually("each cohort's state", async || {
        let query = "--output=jsonpath={.status.cohorts[*].state}";
        let states = plane.run(&["get", RESOURCE, query]).await;
        ensure(states == expected.join(" "), &states)
    })
    .await;
    assert_eq!(rig.redis.query::<usize>(&["SCARD", "a:member:ann"]).await, 297);
}
