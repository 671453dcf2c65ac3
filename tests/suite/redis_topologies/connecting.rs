//! The mode, the database and the script cache.

use serde_json::json;

use super::audience::{Audience, indexes, keys, proxy_for, writes_reverse};
use crate::support::{Keyspace, Redis, RedisCluster, RedisProxy, RedisSentinel, members};

#[tokio::test]
async fn a_wrong_mode_names_the_right_one() {
    let (cluster, group) = tokio::join!(
        RedisCluster::start(),
        RedisSentinel::start_with(Redis::options(), Redis::options())
    );
    let servers = [
        ("Standalone", group.master.url()),
        ("Cluster", cluster.url()),
        ("Sentinel", group.sentinel.url()),
    ];
    for (right, url) in &servers {
        for (wrong, _) in servers.iter().filter(|(mode, _)| mode != right) {
            let audience = Audience::new(json!({"url": url, "mode": wrong}));
            let output = audience.refused("RedisUnsupported").await;
            assert!(output.contains(&format!("Set redis.mode to {right}")), "{wrong}: {output}");
        }
    }
}

#[tokio::test]
async fn the_database_in_the_address_is_the_one_written() {
    let group = RedisSentinel::start_with(Redis::options(), Redis::options()).await;
    for (mode, server) in [("Standalone", &group.master), ("Sentinel", &group.sentinel)] {
        let audience = Audience::new(json!({"url": server.url() + "/3", "mode": mode}));
        audience.sync(&members(0..200)).await;
        assert_eq!(keys(&group, "*").await, [""; 0]);
        group.master.query::<()>(&["SWAPDB", "0", "3"]).await;
        indexes(&group).assert_equal(&members(0..200)).await;
        group.master.query::<()>(&["FLUSHALL"]).await;
    }
}

#[tokio::test]
async fn a_database_that_the_server_lacks_points_at_the_address() {
    let redis = Redis::start().await;
    let output =
        Audience::new(json!({"url": redis.url() + "/99"})).refused("RedisUnsupported").await;
    assert!(output.contains("database") && output.contains("redis.url"), "{output}");
}

#[tokio::test]
async fn a_script_cache_flushed_in_mid_refresh_is_filled_again() {
    let redis = Redis::start().await;
    let proxy = RedisProxy::start(redis.port()).await;
    survives_a_flush(&redis, &proxy, Audience::new(json!({"url": proxy.url()}))).await;

    let cluster = RedisCluster::start().await;
    let proxy = proxy_for(&cluster, 0).await;
    survives_a_flush(&cluster, &proxy, Audience::on_cluster(&cluster)).await;
}

async fn survives_a_flush(keyspace: &dyn Keyspace, proxy: &RedisProxy, audience: Audience) {
    audience.sync(&members(0..1000)).await;
    let trap = proxy.hold(writes_reverse("SADD"));
    audience.export(&members(300..2000));
    let mut weir = audience.once().spawn();
    let write = trap.caught().await;
    for master in keyspace.masters() {
        master.query::<()>(&["SCRIPT", "FLUSH"]).await;
    }
    let reply = write.release().await;

    weir.wait().await.success();
    assert!(reply.starts_with("-NOSCRIPT"), "{reply}");
    indexes(keyspace).assert_equal(&members(300..2000)).await;
}
