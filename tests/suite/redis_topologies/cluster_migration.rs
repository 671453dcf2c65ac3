//! Slots that move while a refresh reads or writes them.

use serde_json::json;

use super::audience::{
    Audience, COHORT, SET, away, home, indexes, proxy_for, stop_in_mid_scan, writes_reverse,
};
use crate::support::{Indexes, Keyspace, RedisCluster, ensure, eventually, members};

#[tokio::test]
async fn a_scan_of_a_set_that_moves_away_is_done_again() {
    let mut cluster = RedisCluster::start().await;
    let proxy = proxy_for(&cluster, home(&cluster)).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..2000)).await;

    let (mut weir, page) = stop_in_mid_scan(&mut audience, &proxy, &members(500..2500)).await;
    let (slot, to) = (cluster.slot_of(SET), away(&cluster));
    cluster.begin_migration(slot, to).await;
    cluster.finish_migration(slot, to).await;
    let reply = page.release().await;

    let output = weir.wait().await.success();
    assert!(reply.starts_with("-MOVED"), "{reply}");
    assert!(output.contains("500 added, 500 removed"), "{output}");
    indexes(&cluster).assert_equal(&members(500..2500)).await;
}

/// Redis gives no error here, as a proxy that hides a migration would give none. Only the count tells.
#[tokio::test]
async fn a_scan_that_ends_early_with_no_error_is_done_again() {
    let cluster = RedisCluster::start().await;
    let proxy = proxy_for(&cluster, home(&cluster)).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..2000)).await;

    let (mut weir, page) = stop_in_mid_scan(&mut audience, &proxy, &members(500..2500)).await;
    let (master, aside) = (cluster.master_of(SET), format!("{{{SET}}}:aside"));
    let recount = proxy.hold(|command| command.is("SCARD"));
    master.query::<()>(&["RENAME", SET, &aside]).await;
    page.release().await;
    let recount = recount.caught().await;
    master.query::<()>(&["RENAME", &aside, SET]).await;
    recount.release().await;

    let output = weir.wait().await.success();
    assert!(output.ends_with("500 added, 500 removed\n"), "{output}");
    indexes(&cluster).assert_equal(&members(500..2500)).await;
}

#[tokio::test]
async fn reverse_writes_follow_their_keys_to_the_importing_shard() {
    let mut cluster = RedisCluster::start().await;
    let (from, to) = (away(&cluster), home(&cluster));
    let proxy = proxy_for(&cluster, from).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.set("leaseDuration", json!("30s"));
    audience.sync(&members(0..1000)).await;

    let trap = proxy.hold(writes_reverse("SREM"));
    audience.export(&members(30..1030));
    let mut weir = audience.once().spawn();
    let write = trap.caught().await;
    let changed = members((0..30).chain(1000..1030));
    let keys = changed.iter().map(|member| format!("audiences:member:{member}"));
    let on_source = keys.filter(|key| cluster.shard_of(key) == from);
    let slots: Vec<_> = on_source.map(|key| cluster.slot_of(&key)).collect();
    for slot in &slots {
        cluster.begin_migration(*slot, to).await;
        cluster.move_keys(*slot, to, 100).await;
    }
    let reply = write.release().await;

    weir.wait().await.success();
    assert!(reply.starts_with("-ASK"), "{reply}");
    for slot in slots {
        cluster.finish_migration(slot, to).await;
    }
    indexes(&cluster).assert_equal(&members(30..1030)).await;
}

#[tokio::test]
async fn a_write_to_keys_on_both_sides_of_a_migration_waits_for_its_end() {
    let mut cluster = RedisCluster::start().await;
    let prefix = "audiences:member:{all}:";
    let (slot, from) = (cluster.slot_of(prefix), cluster.shard_of(prefix));
    let to = (from + 1) % RedisCluster::SHARDS;
    let proxy = proxy_for(&cluster, from).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.set("leaseDuration", json!("30s"));
    audience.set("keyTemplates", json!({"memberships": format!("{prefix}<member>")}));
    audience.sync(&members(0..1000)).await;

    let trap = proxy.hold(writes_reverse("SREM"));
    audience.export(&members(400..1400));
    let mut weir = audience.once().spawn();
    let write = trap.caught().await;
    cluster.begin_migration(slot, to).await;
    cluster.move_keys(slot, to, 500).await;
    write.release().await;
    eventually("a write to be told to try again", async || {
        let told = |shard| cluster.master(shard).info("errorstat_TRYAGAIN");
        ensure(!(told(from).await + &told(to).await).is_empty(), "none was")
    })
    .await;
    cluster.finish_migration(slot, to).await;

    weir.wait().await.success();
    Indexes::with_keys(&cluster, COHORT, SET, prefix).assert_equal(&members(400..1400)).await;
}
