//! Guarantee 1 under random kills of consumers, gateways and connections to Redis.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, RedisResult, cmd};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::rig::Rig;
use crate::support::{ensure, eventually};

type Bag = HashMap<Vec<u8>, i64>;

/// The elements whose `ACK` was confirmed, and those whose `ACK` was sent and not confirmed.
#[derive(Default)]
struct Acks {
    sure: Bag,
    unsure: Bag,
}

/// Consumes on one connection, until that fails or the dice say to drop it.
async fn consume(
    url: &str,
    queues: &[String],
    random: &mut fastrand::Rng,
    acks: &Mutex<Acks>,
) -> RedisResult<()> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let mut gateway =
        redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?;
    loop {
        let mut pop = cmd("BLMPOP");
        pop.arg(0.05)
            .arg(2)
            .arg(&queues[random.usize(..3)..][..2])
            .arg("LEFT")
            .arg("COUNT")
            .arg(random.u8(1..4));
        let Some((queue, elements)): Option<(String, Vec<Vec<u8>>)> =
            pop.query_async(&mut gateway).await?
        else {
            return Ok(());
        };
        for element in elements {
            match random.u8(..30) {
                0 => return Ok(()),
                1..4 => cmd("NACK").arg(&queue).arg(&element).exec_async(&mut gateway).await?,
                _ => {
                    *acks.lock().unsure.entry(element.clone()).or_default() += 1;
                    cmd("ACK").arg(&queue).arg(&element).exec_async(&mut gateway).await?;
                    let mut acks = acks.lock();
                    *acks.unsure.get_mut(&element).unwrap() -= 1;
                    *acks.sure.entry(element).or_default() += 1;
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn pushed_is_acknowledged_or_queued_or_dead(mut rig: Rig) {
    let (queues, url, mut random) =
        (rig.queues[..4].to_vec(), rig.gateway.url(), fastrand::Rng::with_seed(11));
    let (mut missing, acks, stop) =
        (Bag::new(), Mutex::<Acks>::default(), CancellationToken::new());
    for queue in &queues {
        let element = |n: u16| {
            if n.is_multiple_of(4) {
                vec![0, 255, b' ', b'\n']
            } else {
                [&n.to_le_bytes()[..], queue.as_bytes()].concat()
            }
        };
        let elements: Vec<_> = (0..2000).map(element).collect();
        cmd("RPUSH")
            .arg(queue)
            .arg(&elements)
            .exec_async(&mut rig.redis.master_of(queue).connect().await)
            .await
            .unwrap();
        elements.into_iter().for_each(|element| *missing.entry(element).or_default() += 1);
    }
    let consumer = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        while !stop.is_cancelled() {
            if consume(&url, &queues, &mut random, &acks).await.is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    };
    let faults = async {
        for round in 1..=16 {
            eventually("progress", async || {
                ensure(acks.lock().sure.values().sum::<i64>() > round * 250, "none")
            })
            .await;
            match random.bool() {
                true => rig.gateway.restart().await,
                false => {
                    rig.redis
                        .master_of(&queues[random.usize(..4)])
                        .query(&["CLIENT", "KILL", "TYPE", "normal"])
                        .await
                }
            }
        }
        stop.cancel();
    };
    tokio::join!(join_all((0..8).map(consumer)), faults);

    let (Acks { sure, unsure }, mut dead_letters) = (acks.into_inner(), 0);
    for queue in &queues {
        rig.wait_until(&format!("HLEN weir:{{{queue}}}:holds"), "0").await;
        let dead: Vec<(String, HashMap<String, Vec<u8>>)> =
            rig.run(&format!("XRANGE weir:{{{queue}}}:dead - +")).await;
        dead_letters += dead.len();
        let queued: Vec<Vec<u8>> = rig.run(&format!("LRANGE {queue} 0 -1")).await;
        for element in dead.into_iter().map(|(_, fields)| fields["element"].clone()).chain(queued) {
            *missing.get_mut(&element).unwrap() -= 1;
        }
    }
    assert!(dead_letters > 0);
    for (element, missing) in missing {
        let [sure, unsure] = [&sure, &unsure].map(|bag| bag.get(&element).copied().unwrap_or(0));
        assert!(
            (sure..=sure + unsure).contains(&missing),
            "{element:?}: {missing} gone, {sure} acknowledged, {unsure} perhaps"
        );
    }
}

#[tokio::test]
async fn pushed_is_acknowledged_or_queued_or_dead_on_one_server() {
    pushed_is_acknowledged_or_queued_or_dead(
        Rig::standalone(json!({"leaseDuration": "2s", "maxDeliveries": 2})).await,
    )
    .await;
}

#[tokio::test]
async fn pushed_is_acknowledged_or_queued_or_dead_on_a_cluster() {
    pushed_is_acknowledged_or_queued_or_dead(
        Rig::cluster(json!({"leaseDuration": "2s", "maxDeliveries": 2})).await,
    )
    .await;
}
