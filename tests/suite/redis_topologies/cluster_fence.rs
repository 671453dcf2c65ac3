//! Holders that die or freeze on a Cluster, where most writes cannot see the lease.

use futures::future::join_all;
use serde_json::json;

use super::audience::{Audience, SET, away, home, indexes, keys, proxy_for, writes_reverse};
use crate::support::{Keyspace, RedisCluster, RedisCommand, members};

#[tokio::test]
async fn a_killed_incremental_refresh_is_undone_by_the_next_version() {
    kill_at_each_step("Incremental").await;
}

#[tokio::test]
async fn a_killed_atomic_refresh_is_undone_by_the_next_version() {
    kill_at_each_step("Atomic").await;
}

async fn kill_at_each_step(publish: &str) {
    let cluster = RedisCluster::start().await;
    let (at_home, elsewhere) =
        tokio::join!(proxy_for(&cluster, home(&cluster)), proxy_for(&cluster, away(&cluster)));
    let mut audience = Audience::on_cluster(&cluster);
    audience.set("publish", json!(publish));
    // Two versions, so that every script is loaded and the command that is caught really runs.
    let mut live = members(0..1000);
    audience.sync(&members(0..1100)).await;
    audience.sync(&live).await;

    let intents = format!("weir:{{{SET}}}:intents");
    let changes_set = move |command: &RedisCommand| command.has(SET) && command.has(&intents);
    for step in 0..3 {
        let trap = match step {
            0 => elsewhere.hold_reply(writes_reverse("SREM")),
            1 => elsewhere.hold_reply(writes_reverse("SADD")),
            _ => at_home.hold(changes_set.clone()),
        };
        audience.export(&members(300..1300));
        let mut doomed = audience.once().spawn();
        let caught = trap.caught().await;
        doomed.kill();
        drop(caught);
        assert!(indexes(&cluster).compare(&live).await.is_err(), "step {step} left no trace");

        // It keeps what the dead attempt was removing, and lacks what that was adding.
        live = members((0..1000).chain([5000 + step]));
        audience.sync(&live).await;
        indexes(&cluster).assert_equal(&live).await;
        assert_eq!(keys(cluster.master_of(SET), "weir:{audiences:cohort:*").await.len(), 1);
    }
}

#[tokio::test]
async fn a_frozen_holders_late_write_to_another_slot_changes_nothing() {
    let cluster = RedisCluster::start().await;
    let proxy = proxy_for(&cluster, away(&cluster)).await;
    let audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..1000)).await;

    let trap = proxy.hold(writes_reverse("SADD"));
    audience.export(&members(0..2000));
    let mut stale = audience.once().spawn();
    let late_write = trap.caught().await;
    stale.freeze();
    let successor = members((0..1000).chain(5000..5200));
    audience.sync(&successor).await;
    let before = digests(&cluster).await;

    let reply = late_write.release().await;
    stale.thaw();
    let output = stale.wait().await.failure();
    proxy.drained().await;

    indexes(&cluster).assert_equal(&successor).await;
    assert_eq!(digests(&cluster).await, before);
    assert!(reply.starts_with("-FENCED"), "{reply}");
    assert!(output.contains("LeaseLost"), "{output}");
}

async fn digests(cluster: &RedisCluster) -> Vec<String> {
    join_all(cluster.masters().iter().map(|master| master.query(&["DEBUG", "DIGEST"]))).await
}
