//! Services that speak Redis's protocol and are something else. A proxy gives a real Redis their `INFO`.

use serde_json::json;

use super::audience::{Audience, indexes};
use crate::support::{
    ControlPlane, Manifest, Port, Postgres, Redis, RedisProxy, condition, ensure, eventually,
    members,
};

/// As ElastiCache Serverless is said to answer.
fn serverless(line: &str) -> String {
    match line.split(':').next().unwrap() {
        "run_id" => "run_id:0".into(),
        "master_replid" | "master_repl_offset" | "maxmemory_policy" => String::new(),
        _ => line.into(),
    }
}

#[tokio::test]
async fn info_that_hides_failovers_and_eviction_is_safe_unknown_and_work_goes_on() {
    let (plane, redis, postgres) =
        tokio::join!(ControlPlane::with_crds(), Redis::start(), Postgres::start());
    let (proxy, port) = (RedisProxy::start(redis.port()).await, Port::reserve());
    proxy.edit_info(serverless);
    postgres.execute("create table events (n int)").await;
    redis.query::<()>(&["RPUSH", "rows", r#"{"n":1}"#]).await;
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    let url = json!({"name": "keys", "key": "url"});
    for (kind, spec) in [
        (
            "CohortSync",
            json!({"cohorts": [{"id": "c", "postgres": {"urlSecretRef": url, "query": "select 1"}}]}),
        ),
        (
            "BufferFlush",
            json!({"listKey": "rows", "sink": {"postgres": {"urlSecretRef": url, "table": "events"}}}),
        ),
        (
            "QueueHandoff",
            json!({"queues": ["q"], "ack": "Explicit", "listen": {"port": port.number(), "passwordSecretRef": url}}),
        ),
    ] {
        let mut manifest = Manifest::new(kind, spec);
        manifest.set(json!({"redis": {"url": proxy.url()}}));
        manifest.secrets = json!({"url": postgres.url()});
        plane.apply(&manifest.text()).await;
        let resource = plane.wait_for(&format!("{kind}/a"), "Ready", "True").await;
        let safe = condition(&resource, "Safe");
        assert_eq!([&safe["status"], &safe["reason"]], ["Unknown", "StoreUnverified"], "{kind}");
        let checked = manifest.command(&["check", "--connect"]).run().await;
        let lacking = "run_id, master_replid, master_repl_offset, maxmemory_policy";
        assert!(
            checked.status.success() && checked.stderr.contains(lacking),
            "{}",
            checked.output()
        );
    }
    postgres.wait_until("select count(*) from events", "1").await;
    assert!(redis.query::<bool>(&["SISMEMBER", "a:cohort:c", "1"]).await);
}

#[tokio::test]
async fn eviction_policy_that_weir_does_not_know_is_not_taken_for_safe() {
    let redis = Redis::start().await;
    let proxy = RedisProxy::start(redis.port()).await;
    proxy.edit_info(|line| line.replace("noeviction", "whatever-fits"));
    let audience = Audience::new(json!({"url": proxy.url()}));
    audience.export(&members(0..10));
    audience.once().run().await.success();
    let mut worker = audience.worker().spawn();
    worker.wait_for_output("no usable maxmemory_policy").await;
    indexes(&redis).wait_until_equal(&members(0..10)).await;
}

#[tokio::test]
async fn dragonfly_is_refused_by_name() {
    let redis = Redis::start().await;
    let proxy = RedisProxy::start(redis.port()).await;
    proxy.edit_info(|line| line.replace("redis_git_sha1", "dragonfly_version"));
    let refusal = Audience::new(json!({"url": proxy.url()})).refused("RedisUnsupported").await;
    assert!(refusal.contains("is Dragonfly"), "{refusal}");
}

#[tokio::test]
async fn sharding_proxy_is_refused_by_name() {
    // A Cluster of one node refuses scripts across slots, as such a proxy does.
    let bus = Port::reserve();
    let options = ["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()];
    let redis = Redis::options().args(options).start().await;
    redis.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await;
    eventually("its slots", async || {
        ensure(
            redis.query::<String>(&["CLUSTER", "INFO"]).await.contains("cluster_state:ok"),
            "none",
        )
    })
    .await;
    let proxy = RedisProxy::start(redis.port()).await;
    proxy.edit_info(|line| {
        line.replace("mode:cluster", "mode:standalone").replace("cluster_enabled:1", "")
    });
    let refusal = Audience::new(json!({"url": proxy.url()})).refused("RedisUnsupported").await;
    assert!(refusal.contains("is a sharding proxy"), "{refusal}");
}
