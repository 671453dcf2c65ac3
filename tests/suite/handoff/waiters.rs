//! Guarantees 2, 4 and 6: who is served, and who never is.

use futures::future::join_all;
use serde_json::json;

use super::rig::Rig;

#[tokio::test]
async fn waiters_that_timed_out_disconnected_or_were_reset_take_nothing() {
    for rig in Rig::both(json!({})).await {
        let (all, mut leavers) = (rig.queues.join(" "), Vec::new());
        let mut timed_out = rig.gateway.consumer().await;
        assert_eq!(timed_out.ask(&format!("BLPOP {all} 0.01")).await, "*-1");
        for keys in rig.queues.iter().chain([&all]) {
            assert_eq!(timed_out.ask(&format!("BLPOP {keys} 0.01")).await, "*-1");
            for _ in 0..2 {
                leavers.push(rig.gateway.consumer().await);
                leavers.last_mut().unwrap().send(&format!("BLPOP {keys} 0")).await;
            }
        }
        rig.wait_for_waiters(64).await;
        // The others are dropped, which closes them in good order.
        leavers.into_iter().step_by(2).for_each(|consumer| consumer.reset());
        rig.wait_for_waiters(0).await;

        for queue in &rig.queues {
            rig.run::<()>(&format!("RPUSH {queue} x y")).await;
        }
        assert_eq!(timed_out.ask("BLPOP q7 0").await, "*2 q7 x");
        rig.gateway.metrics.wait_for("weir_handoff_queue_depth", 31).await;
        for master in rig.redis.masters() {
            let pops = master.info("cmdstat_lpop").await;
            assert!(
                pops.is_empty() || pops.starts_with("calls=1,"),
                "Redis was touched for a ghost: {pops}"
            );
        }
    }
}

#[tokio::test]
async fn waiters_are_served_in_order_and_a_dead_one_at_the_head_yields() {
    for rig in Rig::both(json!({})).await {
        let mut line = Vec::new();
        for (command, waiting) in
            [("BLPOP q0 0", 1), ("BLPOP q1 q0 0", 3), ("BRPOP q0 0", 4), ("BLPOP q0 0", 5)]
        {
            line.push(rig.gateway.consumer().await);
            line.last_mut().unwrap().send(command).await;
            rig.wait_for_waiters(waiting).await;
        }
        drop(line.remove(0));
        rig.wait_for_waiters(4).await;
        rig.run::<()>("RPUSH q0 a b c d").await;
        assert_eq!(
            join_all(line.iter_mut().map(|it| it.reply())).await,
            ["*2 q0 a", "*2 q0 d", "*2 q0 b"]
        );
    }
}

#[tokio::test]
async fn wait_on_keys_in_different_slots_takes_exactly_one_and_tries_them_in_order() {
    let rig = Rig::cluster(json!({})).await;
    let (mut consumer, all) = (rig.gateway.consumer().await, rig.queues.join(" "));
    for _ in 0..5 {
        consumer.send(&format!("BLPOP {all} 0")).await;
        rig.wait_for_waiters(16).await;
        join_all(
            rig.queues.iter().map(async |queue| rig.run::<()>(&format!("RPUSH {queue} x")).await),
        )
        .await;
        let taken = consumer.reply().await;
        for queue in rig.queues.iter().filter(|queue| taken != format!("*2 {queue} x")) {
            assert_eq!(consumer.ask(&format!("BLPOP {all} 0")).await, format!("*2 {queue} x"));
        }
        rig.wait_for_waiters(0).await;
    }
    rig.gateway.metrics.wait_for("weir_handoff_held_elements", 80).await;
    for queue in &rig.queues {
        assert_eq!(rig.redis.master_of(queue).info("cmdstat_lpush").await, "", "one was put back");
    }
}

#[tokio::test]
async fn commands_behind_a_blocked_one_are_kept() {
    let rig = Rig::standalone(json!({})).await;
    let mut consumer = rig.gateway.consumer().await;
    consumer.send("BZPOPMAX q0 0\nPING one").await;
    rig.wait_for_waiters(1).await;
    consumer.send("ACK q0 m\nPING two").await;
    rig.run::<()>("ZADD q0 1.5 m").await;
    for expected in ["*3 q0 m 1.5", "one", "+OK", "two"] {
        assert_eq!(consumer.reply().await, expected);
    }
}

#[tokio::test]
async fn full_redis_is_still_drained() {
    let rig = Rig::standalone(json!({})).await;
    rig.run::<()>("RPUSH q0 a b").await;
    rig.run::<()>("CONFIG SET maxmemory 1").await;
    let mut consumer = rig.gateway.consumer().await;
    for (command, reply) in [
        ("BLPOP q1 0.1", "*-1"),
        ("BLPOP q0 0", "*2 q0 a"),
        ("NACK q0 a", "+OK"),
        ("BRPOP q0 0", "*2 q0 b"),
        ("ACK q0 b", "+OK"),
    ] {
        assert_eq!(consumer.ask(command).await, reply);
    }
}

#[tokio::test]
async fn waiter_on_many_keys_keeps_its_place_on_the_last() {
    let rig = Rig::standalone(json!({})).await;
    let (mut first, mut second) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
    assert_eq!(first.ask(&format!("PING\nBLPOP {} 0", rig.queues.join(" "))).await, "+PONG");
    assert_eq!(second.ask("PING").await, "+PONG");
    second.send("BLPOP q15 0").await;
    rig.wait_for_waiters(17).await;
    rig.run::<()>("RPUSH q15 a b").await;
    assert_eq!([first.reply().await, second.reply().await], ["*2 q15 a", "*2 q15 b"]);
}
