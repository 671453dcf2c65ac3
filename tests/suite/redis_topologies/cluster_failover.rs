//! Shards that fail over or restart, and lose writes as they do.

use super::audience::{Audience, away, home, indexes, proxy_for, stop_in_mid_scan};
use crate::support::{RedisCluster, members};

#[tokio::test]
async fn a_scan_whose_master_steps_down_is_done_again() {
    let mut cluster = RedisCluster::start().await;
    let home = home(&cluster);
    let proxy = proxy_for(&cluster, home).await;
    cluster.add_replica(home).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..2000)).await;

    let (mut weir, page) = stop_in_mid_scan(&mut audience, &proxy, &members(500..2500)).await;
    cluster.replica(home).catch_up_with(cluster.master(home)).await;
    cluster.fail_over(home).await;
    cluster.replica(home).catch_up_with(cluster.master(home)).await;
    let reply = page.release().await;

    let output = weir.wait().await.success();
    assert!(reply.starts_with("-MOVED"), "{reply}");
    assert!(output.contains("500 added, 500 removed"), "{output}");
    indexes(&cluster).assert_equal(&members(500..2500)).await;
}

#[tokio::test]
async fn a_scan_whose_master_dies_changes_nothing() {
    let mut cluster = RedisCluster::start().await;
    let home = home(&cluster);
    let proxy = proxy_for(&cluster, home).await;
    cluster.add_replica(home).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..2000)).await;

    let (mut weir, page) = stop_in_mid_scan(&mut audience, &proxy, &members(500..2500)).await;
    cluster.replica(home).catch_up_with(cluster.master(home)).await;
    cluster.master_mut(home).kill();
    cluster.fail_over(home).await;
    drop(page);

    let output = weir.wait().await.failure();
    assert!(output.contains("RedisUnreachable"), "{output}");
    indexes(&cluster).assert_equal(&members(0..2000)).await;
    audience.sync(&members(500..2500)).await;
    indexes(&cluster).assert_equal(&members(500..2500)).await;
}

#[tokio::test]
async fn adds_and_removals_that_a_failover_lost_are_repaired() {
    let mut cluster = RedisCluster::start().await;
    let audience = Audience::on_cluster(&cluster);
    audience.sync(&members(0..1000)).await;
    for (shard, version) in
        [(away(&cluster), members(300..1300)), (home(&cluster), members(600..1600))]
    {
        cluster.add_replica(shard).await;
        cluster.replica(shard).stop_replicating().await;
        audience.sync(&version).await;
        cluster.master_mut(shard).kill();
        cluster.fail_over(shard).await;
        let loss = indexes(&cluster).compare(&version).await.unwrap_err();
        assert!(!loss.contains("missing 0") && !loss.contains("extra 0"), "{loss}");

        let output = audience.sync(&version).await;
        assert!(output.contains("RedisRestarted"), "{output}");
        indexes(&cluster).assert_equal(&version).await;
    }
}

#[tokio::test]
async fn a_running_worker_refills_a_shard_that_restarts_empty() {
    let mut cluster = RedisCluster::start().await;
    let audience = Audience::on_cluster(&cluster);
    audience.export(&members(0..1000));
    let _worker = audience.worker().spawn();
    indexes(&cluster).wait_until_equal(&members(0..1000)).await;

    // The second loses the set, and with it all that leads to the entries of those who left.
    for (shard, version) in
        [(away(&cluster), members(0..1000)), (home(&cluster), members(300..1300))]
    {
        cluster.master_mut(shard).kill();
        audience.export(&version);
        cluster.master_mut(shard).restart().await;
        cluster.wait_until_settled().await;
        indexes(&cluster).wait_until_equal(&version).await;
    }
}
