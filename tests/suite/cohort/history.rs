//! Guarantee 13: the history tells exactly who entered and who left, whatever crashed.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::rig::{Rig, SET, version, wide_members};
use crate::support::{
    CohortSync, Indexes, Keyspace, RedisCluster, ensure, eventually, members, nth,
};

pub const HISTORY: &str = "weir:{a:cohort:vip}:history";
const PUBLICATIONS: &str = "weir:cohortsync:default/a:publications";

type Entry = HashMap<String, String>;

pub async fn entries(redis: &dyn Keyspace, key: &str) -> Vec<Entry> {
    let all: Vec<redis::Value> = redis.master_of(key).query(&["XRANGE", key, "-", "+"]).await;
    all.into_iter()
        .map(|entry| redis::from_redis_value::<(String, Entry)>(entry).unwrap().1)
        .collect()
}

/// Replays the history as a follower would. No member may enter twice, or leave without being there.
pub async fn assert_replays_to(redis: &dyn Keyspace, model: &[String]) {
    let (mut followed, entries) = (BTreeSet::new(), entries(redis, HISTORY).await);
    for (entry, number) in entries.iter().zip(1..) {
        assert_eq!(entry["n"], number.to_string());
        if entry["change"] == "published" {
            assert_eq!(entry["size"], followed.len().to_string());
            continue;
        }
        for member in entry["members"].splitn(entry["count"].parse().unwrap(), '\n') {
            let is_news = if entry["change"] == "entered" {
                followed.insert(member)
            } else {
                followed.remove(member)
            };
            assert!(is_news, "{member} {} twice", entry["change"]);
        }
    }
    assert_eq!(entries.last().unwrap()["change"], "published");
    assert!(
        followed == model.iter().map(String::as_str).collect(),
        "the history leads to another set"
    );
}

async fn kill_at_every_command(publish: &str) {
    let mut rig = Rig::publishing(publish).await.with(json!({"history": {}}));
    rig.load(&version(0, 150)).await;
    for step in 1.. {
        let announced = entries(&rig.redis, PUBLICATIONS).await.len();
        let trap = rig.proxy.hold_reply(nth(step, |_| true));
        if !rig.kill_at(trap, &version(2 * step - 1, 150)).await {
            return assert!(step > 10);
        }
        // Every other time the source stays, so that nothing but recovery completes the history.
        let next = version(2 * step - step % 2, 150);
        rig.load(&next).await;
        assert_replays_to(&rig.redis, &next).await;
        assert!(entries(&rig.redis, PUBLICATIONS).await.len() > announced, "step {step}");
        rig.load(&version(2 * step, 150)).await;
    }
}

#[tokio::test]
async fn incremental_refresh_killed_at_any_command_leaves_a_whole_history() {
    kill_at_every_command("Incremental").await;
}

#[tokio::test]
async fn atomic_refresh_killed_at_any_command_leaves_a_whole_history() {
    kill_at_every_command("Atomic").await;
}

#[tokio::test]
async fn history_and_rollback_work_on_a_cluster_whose_first_load_sweeps_first() {
    let cluster = RedisCluster::start().await;
    let mut sync = CohortSync::new("a", "");
    sync.set(json!({"redis": {"url": cluster.master(0).url(), "mode": "Cluster"}, "history": {}}));
    cluster.master_of("a:member:stale").query::<()>(&["SADD", "a:member:stale", "vip"]).await;
    for version in [members(0..25_000), members(500..25_500)] {
        sync.put("vip", &version);
        sync.once().await.success();
        Indexes::new(&cluster, "a", "vip").assert_equal(&version).await;
    }

    sync.command("rollback").arg("--cohort=vip").run().await.success();

    Indexes::new(&cluster, "a", "vip").assert_equal(&members(0..25_000)).await;
    assert_replays_to(&cluster, &members(0..25_000)).await;
}

#[tokio::test]
async fn history_stays_within_its_size_and_its_age() {
    let mut rig =
        Rig::publishing("Incremental").await.with(json!({"history": {"maxBytes": "1Mi"}}));
    rig.load(&wide_members(0..10, 1000)).await;
    rig.load(&wide_members(10..3000, 1000)).await;
    let bytes: usize =
        entries(&rig.redis, HISTORY).await.iter().flat_map(Entry::values).map(String::len).sum();
    assert!((900_000..=1 << 20).contains(&bytes), "{bytes}");
    let said = rig.sync.command("rollback").arg("--cohort=vip").run().await.failure();
    assert!(said.contains("history.maxBytes"), "{said}");
    rig.indexes().assert_equal(&wide_members(10..3000, 1000)).await;

    rig.sync.set(json!({"history": {"retention": "1s"}, "interval": "1s"}));
    let _worker = rig.sync.serve();
    eventually("the history to empty", async || {
        ensure(entries(&rig.redis, HISTORY).await.is_empty(), "it has entries")
    })
    .await;
}

#[tokio::test]
async fn history_goes_when_it_is_turned_off_and_outlives_a_pruned_cohort() {
    let mut rig = Rig::start().await.with(json!({"history": {}}));
    rig.redis.query::<()>(&["SADD", SET, "two\nlines", "user-1"]).await;
    rig.load(&members(0..10)).await;
    assert_eq!(entries(&rig.redis, HISTORY).await[0]["members"], "two\nlines");

    rig.sync.set(json!({"history": null}));
    rig.load(&members(0..10)).await;
    assert!(!rig.redis.query::<bool>(&["EXISTS", HISTORY]).await);

    rig.sync.unlist("vip");
    rig.sync.set(json!({"history": {"retention": "1h"}, "prune": true}));
    rig.sync.once().await.success();
    let last = &entries(&rig.redis, HISTORY).await[0];
    assert_eq!([&last["n"], &last["change"], &last["count"]], ["1", "left", "10"]);
    assert!((3000..=3600).contains(&rig.redis.query::<i64>(&["TTL", HISTORY]).await));
    assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 2);
}
