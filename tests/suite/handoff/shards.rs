//! Guarantee 5: a stuck shard is an error for its own waiters, and nothing to the others.

use serde_json::json;

use super::rig::names;
use crate::support::{Gateway, Keyspace, RedisCluster, RedisSentinel};

#[tokio::test]
async fn frozen_shard_fails_its_waiters_serves_the_others_and_does_not_hold_up_a_stop() {
    let (mut cluster, queues) = (RedisCluster::start().await, names());
    let mut gateway =
        Gateway::start(json!({"url": cluster.url(), "mode": "Cluster"}), &queues, json!({})).await;
    let [stuck, sound] =
        [0, 1].map(|shard| queues.iter().find(|it| cluster.shard_of(it) == shard).unwrap());
    let (mut endless, mut brief, mut other) =
        (gateway.consumer().await, gateway.consumer().await, gateway.consumer().await);
    cluster.master_of(stuck).query::<()>(&["RPUSH", stuck, "held"]).await;
    endless.ask(&format!("BLPOP {stuck} 0")).await;
    endless.send(&format!("BLPOP {stuck} 0")).await;
    gateway.metrics.wait_for("weir_handoff_waiters", 1).await;

    cluster.master_mut(0).freeze();
    brief.send(&format!("BLPOP {stuck} 0.05")).await;
    for round in ["before", "after"] {
        other.send(&format!("BLPOP {sound} 0")).await;
        cluster.master(1).query::<()>(&["RPUSH", sound, round]).await;
        assert_eq!(other.reply().await, format!("*2 {sound} {round}"));
        assert_eq!(other.ask(&format!("ACK {sound} {round}")).await, "+OK");
        if round == "before" {
            for reply in [endless.reply().await, brief.reply().await] {
                assert!(reply.starts_with("-ERR RedisUnreachable"), "{reply}");
            }
        }
    }
    drop(endless);
    gateway.process.terminate().await.success();
}

#[tokio::test]
async fn hold_and_its_acknowledgement_follow_a_failover() {
    let mut sentinel = RedisSentinel::start_with_replica().await;
    let gateway = Gateway::start(
        json!({"url": sentinel.sentinel.url(), "mode": "Sentinel"}),
        &["q"],
        json!({}),
    )
    .await;
    sentinel.master.query::<()>(&["RPUSH", "q", "a"]).await;
    let mut consumer = gateway.consumer().await;
    consumer.ask("BLPOP q 0").await;
    sentinel.replica.as_ref().unwrap().catch_up_with(&sentinel.master).await;
    sentinel.fail_over().await;
    sentinel.master.query::<()>(&["RPUSH", "q", "b"]).await;
    crate::support::eventually("the next element", async || {
        let reply = consumer.ask("BLPOP q 1").await;
        crate::support::ensure(reply == "*2 q b", reply)
    })
    .await;
    assert_eq!(consumer.ask("ACK q a").await, "+OK");
    assert_eq!(sentinel.master.query::<u8>(&["HLEN", "weir:{q}:holds"]).await, 1);
}
