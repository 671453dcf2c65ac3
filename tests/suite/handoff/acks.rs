//! Guarantees 1 and 3: what goes back, where to, and at what cost.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::rig::{Rig, names};
use crate::support::{Gateway, Redis, RedisProxy, Relay, ensure, eventually};

async fn proxied(fields: Value) -> (Rig, RedisProxy) {
    let redis = Redis::start().await;
    let proxy = RedisProxy::start(redis.port()).await;
    let gateway = Gateway::start(json!({"url": proxy.url()}), &names()[..1], fields).await;
    (Rig { redis: Box::new(redis), queues: names(), gateway }, proxy)
}

#[tokio::test]
async fn what_was_never_delivered_goes_back_to_its_end_in_order_and_at_no_cost() {
    let (rig, proxy) = proxied(json!({"maxDeliveries": 1})).await;
    let (list, set) = (
        ("RPUSH q0 a b c d", "LRANGE q0 0 -1", "a b c d"),
        (
            "ZADD q0 -inf a 0.1 b 3 c 1e+300 d",
            "ZRANGE q0 0 -1 WITHSCORES",
            "a -inf b 0.1 c 3 d 1e+300",
        ),
    );
    for ((fill, read, all), pop, end) in [
        (list, "BLMPOP", "Left"),
        (list, "BLMPOP", "Right"),
        (set, "BZMPOP", "Min"),
        (set, "BZMPOP", "Max"),
    ] {
        for loses_reply in [false, true] {
            rig.run::<()>("DEL q0").await;
            rig.run::<()>(fill).await;
            let (take, mut consumer) =
                (proxy.hold_reply(move |command| command.has(end)), rig.gateway.consumer().await);
            consumer.send(&format!("{pop} 0 1 q0 {end} COUNT 3")).await;
            let take = take.caught().await;
            rig.wait_until("HLEN weir:{q0}:holds", "3").await;
            consumer.0.get_mut().shutdown().await.unwrap();
            assert_eq!(consumer.reply().await, "");
            if !loses_reply {
                take.release().await;
            } else {
                drop(take);
            }
            rig.wait_until(read, all).await;
        }
    }
    rig.wait_until("XLEN weir:{q0}:dead", "0").await;
}

#[tokio::test]
async fn what_is_not_acknowledged_comes_back_until_it_is_a_dead_letter() {
    for rig in Rig::both(json!({"ackTimeout": "1s", "maxDeliveries": 3})).await {
        rig.run::<()>("RPUSH q0 x y").await;
        let (mut first, mut second) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
        assert_eq!(first.ask("BLPOP q0 0").await, "*2 q0 x");
        drop(first);
        rig.wait_until("LRANGE q0 0 -1", "x y").await;
        assert_eq!(second.ask("BLPOP q0 0").await, "*2 q0 x");
        rig.wait_until("LRANGE q0 0 -1", "x y").await;
        assert!(second.ask("ACK q0 x").await.starts_with("-ERR"));

        // An equal element has a count of its own.
        rig.run::<()>("LPUSH q0 x").await;
        assert_eq!(second.ask("BLMPOP 0 1 q0 LEFT COUNT 2").await, "*2 q0 *2 x x");
        assert_eq!([second.ask("NACK q0 x").await, second.ask("NACK q0 x").await], ["+OK"; 2]);
        rig.wait_until("LRANGE q0 0 -1", "x y").await;
        rig.gateway.metrics.wait_for("weir_handoff_redeliveries_total", 2).await;
        let weir = async |args: &[&str]| rig.gateway.manifest.command(args).run().await.success();
        assert!(weir(&["dead-letters", "list"]).await.contains("not acknowledged in 3 deliveries"));
        weir(&["dead-letters", "requeue", "--all"]).await;
        rig.wait_until("LRANGE q0 0 -1", "x y x").await;
    }
}

#[tokio::test]
async fn extended_hold_outlasts_the_ack_timeout_and_the_lease() {
    let rig = Rig::standalone(json!({"ackTimeout": "2s", "leaseDuration": "2s"})).await;
    rig.run::<()>("RPUSH q0 x").await;
    let mut consumer = rig.gateway.consumer().await;
    consumer.ask("BLPOP q0 0").await;
    crate::support::consistently(std::time::Duration::from_secs(3), "it to be held", async || {
        crate::support::ensure(
            consumer.ask("EXTEND q0 x").await == "+OK" && rig.run::<u8>("LLEN q0").await == 0,
            "it is back",
        )
    })
    .await;
    assert_eq!(consumer.ask("ACK q0 x").await, "+OK");
    rig.wait_until("EXISTS weir:{q0}:holds weir:{q0}:deadlines", "0").await;
}

#[tokio::test]
async fn holds_of_a_killed_gateway_are_restored_in_order_by_another() {
    let mut rig = Rig::standalone(json!({"leaseDuration": "2s"})).await;
    let all: Vec<_> = (0..1500).map(|number| number.to_string()).collect();
    rig.run::<()>(&format!("RPUSH q0 {}", all.join(" "))).await;
    let mut consumer = rig.gateway.consumer().await;
    for _ in 0..2 {
        consumer.ask("BLMPOP 0 1 q0 LEFT COUNT 700").await;
    }
    rig.gateway.restart().await;
    rig.wait_until("LRANGE q0 0 -1", &all.join(" ")).await;
}

#[tokio::test]
async fn stop_turns_waiters_away_and_lets_a_holder_acknowledge() {
    let mut rig = Rig::standalone(json!({})).await;
    rig.run::<()>("RPUSH q0 x").await;
    let (mut holder, mut waiter) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
    holder.ask("BLPOP q0 0").await;
    waiter.send("BLPOP q0 0").await;
    rig.wait_for_waiters(1).await;
    rig.gateway.process.signal(crate::support::Signal::TERM);
    assert!(waiter.reply().await.contains("stopping"));
    assert_eq!(holder.ask("ACK q0 x").await, "+OK");
    rig.gateway.process.wait().await.success();
    rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
}

#[tokio::test]
async fn second_resource_is_refused_until_it_is_told_to_take_over() {
    let mut rig = Rig::standalone(json!({})).await;
    rig.gateway.manifest.resource["metadata"]["name"] = "b".into();
    assert!(rig.gateway.manifest.once().await.failure().contains("OwnedElsewhere"));
    rig.gateway.manifest.annotate("weir.dev/take-over", "default/a");
    rig.gateway.manifest.once().await.success();
    assert!(rig.gateway.consumer().await.ask("BLPOP q0 0").await.contains("OwnedElsewhere"));
}

#[tokio::test]
async fn hold_outlasts_a_stall_of_redis_and_acks_sent_before_a_close_count() {
    let rig = Rig::standalone(json!({"leaseDuration": "2s"})).await;
    rig.run::<()>("RPUSH q0 a b c").await;
    let mut consumer = rig.gateway.consumer().await;
    consumer.ask("BLMPOP 0 1 q0 LEFT COUNT 3").await;
    rig.run::<()>("DEBUG SLEEP 2.5").await;
    consumer.send("ACK q0 a\nACK q0 b\nACK q0 c").await;
    consumer.0.get_mut().shutdown().await.unwrap();
    rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
}

#[tokio::test]
async fn outage_of_redis_costs_no_delivery_whichever_gateway_is_back_first() {
    let redis = Redis::start().await;
    let relays = [Relay::to(redis.port()).await, Relay::to(redis.port()).await];
    let start = async |relay: &Relay| {
        let fields = json!({"leaseDuration": "6s", "maxDeliveries": 1});
        Gateway::start(json!({"url": format!("redis://{}", relay.address)}), &["q"], fields).await
    };
    let (holder, other) = tokio::join!(start(&relays[0]), start(&relays[1]));
    redis.query::<()>(&["RPUSH", "q", "a"]).await;
    let mut consumer = holder.consumer().await;
    assert_eq!(consumer.ask("BLPOP q 0").await, "*2 q a");

    let ports = relays.each_ref().map(Relay::shut);
    eventually("the hold to lapse", async || {
        let now = jiff::Timestamp::now().as_millisecond().to_string();
        ensure(
            redis.query::<u8>(&["ZCOUNT", "weir:{q}:deadlines", "0", &now]).await == 1,
            "it has not",
        )
    })
    .await;
    relays[1].point_at(ports[1]);
    other.metrics.wait_for("weir_handoff_queue_depth", 0).await;
    assert_eq!(other.consumer().await.ask("BLPOP q 0.6").await, "*-1");
    relays[0].point_at(ports[0]);
    holder.metrics.wait_for("weir_handoff_queue_depth", 0).await;
    assert_eq!(consumer.ask("ACK q a").await, "+OK");
    assert_eq!(redis.query::<u8>(&["XLEN", "weir:{q}:dead"]).await, 0);
}

#[tokio::test]
async fn large_and_empty_elements_come_back_whole_and_leave_nothing_behind() {
    let mut rig = Rig::standalone(json!({"leaseDuration": "2s"})).await;
    let large = "x".repeat(20_000);
    let all = format!("{large}a  {large}b {large}c");
    rig.run::<()>(&format!("RPUSH q0 {all}")).await;
    let mut consumer = rig.gateway.consumer().await;
    consumer.ask("BLMPOP 0 1 q0 LEFT COUNT 4").await;
    assert_eq!(rig.run::<u8>("HGET weir:{q0}:handoff format").await, 2);
    rig.gateway.restart().await;
    rig.wait_until("LRANGE q0 0 -1", &all).await;

    let (mut consumer, mut other) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
    consumer.ask("BLMPOP 0 1 q0 LEFT COUNT 4").await;
    assert_eq!(
        [
            other.ask(&format!("ACK q0 {large}b")).await,
            consumer.ask(&format!("ACK q0 {large}c")).await
        ],
        ["+OK"; 2]
    );
    drop(consumer);
    rig.wait_until("LRANGE q0 0 -1", &format!("{large}a ")).await;
    rig.wait_until("EXISTS weir:{q0}:holds weir:{q0}:large", "0").await;
    rig.wait_until("HMGET weir:{q0}:handoff format", "1").await;
}
