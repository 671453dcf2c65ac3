//! Becoming active: a key has one owner of any kind, and what keeps a worker from its work is named.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Gateway, Manifest, Port, Postgres, Redis, consistently, ensure};

const KEY: &str = "cohort:vip";
const KINDS: [&str; 3] = ["BufferFlush", "QueueHandoff", "CohortSync"];

struct Stores {
    redis: Redis,
    postgres: Postgres,
    port: Port,
    members: tempfile::NamedTempFile,
}

impl Stores {
    async fn start() -> Self {
        let (redis, postgres) = tokio::join!(Redis::start(), Postgres::start());
        postgres.execute("create table events (n bigint)").await;
        let members = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&members, "ann\n").unwrap();
        Self { redis, postgres, port: Port::reserve(), members }
    }

    /// The resource `default/a` of `kind`, on the same key as the others.
    fn resource(&self, kind: &str) -> Manifest {
        let secret = |key| json!({"name": "keys", "key": key});
        let mut spec: Value = match kind {
            "BufferFlush" => {
                json!({"listKey": KEY, "sink": {"postgres": {"urlSecretRef": secret("sink"), "table": "events"}}})
            }
            "QueueHandoff" => {
                json!({"queues": [KEY], "ack": "Explicit", "listen": {"port": self.port.number(), "passwordSecretRef": secret("password")}})
            }
            _ => {
                json!({"keyTemplates": {"members": "cohort:<cohort>"}, "cohorts": [{"id": "vip", "file": {"path": self.members.path(), "format": "Lines"}}]})
            }
        };
        spec["redis"] = json!({"url": self.redis.url()});
        spec["leaseDuration"] = "2s".into();
        let mut manifest = Manifest::new(kind, spec);
        manifest.secrets = json!({"sink": self.postgres.url(), "password": Gateway::PASSWORD});
        manifest
    }
}

#[tokio::test]
async fn key_of_one_kind_is_refused_to_every_other_even_under_the_same_name() {
    let stores = Stores::start().await;
    for owner in KINDS {
        stores.redis.query::<()>(&["FLUSHALL"]).await;
        stores.resource(owner).once().await.success();
        for other in KINDS.into_iter().filter(|kind| *kind != owner) {
            let said = stores.resource(other).once().await.failure();
            assert!(said.contains(&format!("belongs to {owner} default/a")), "{other}: {said}");
        }
        stores.resource(owner).once().await.success();
    }
}

#[tokio::test]
async fn resource_that_does_not_own_a_key_cannot_touch_its_dead_letters() {
    let stores = Stores::start().await;
    stores.redis.query::<()>(&["RPUSH", KEY, "junk"]).await;
    stores.resource("BufferFlush").once().await.success();
    for kind in ["BufferFlush", "QueueHandoff"] {
        let mut other = stores.resource(kind);
        other.resource["metadata"]["name"] = "b".into();
        for command in [&["dead-letters", "discard", "--all"][..], &["check", "--connect"]] {
            let said = other.command(command).run().await.failure();
            assert!(said.contains("OwnedElsewhere"), "{kind}: {said}");
        }
    }
    assert_eq!(stores.redis.query::<u64>(&["XLEN", "weir:{cohort:vip}:dead"]).await, 1);
}

#[tokio::test]
async fn another_kind_takes_a_key_over_only_once_no_work_would_be_stranded() {
    let stores = Stores::start().await;
    let redis = json!({"url": stores.redis.url()});
    let mut gateway = Gateway::start(redis, &[KEY], json!({})).await;
    stores.redis.query::<()>(&["RPUSH", KEY, r#"{"n":1}"#]).await;
    let mut consumer = gateway.consumer().await;
    consumer.ask(&format!("BLPOP {KEY} 0")).await;

    let mut flush = stores.resource("BufferFlush");
    flush.annotate("weir.dev/take-over", "default/a");
    let said = flush.once().await.failure();
    assert!(said.contains("QueueHandoff default/a has unfinished work"), "{said}");

    drop(consumer);
    let _flusher = flush.serve();
    stores.postgres.wait_until("select count(*) from events", "1").await;
    gateway.process.wait_for_output("belongs to BufferFlush default/a").await;
}

#[tokio::test]
async fn user_that_may_not_take_the_lease_is_named_by_check_and_by_a_running_worker() {
    let stores = Stores::start().await;
    stores.redis.query::<()>(&["ACL", "SETUSER", "default", "-hset"]).await;
    for manifest in KINDS.map(|kind| stores.resource(kind)) {
        let said = manifest.command(&["check", "--connect"]).run().await.failure();
        assert!(said.contains("RedisForbidden") && said.contains("hset"), "{said}");
        manifest.serve().wait_for_output("RedisForbidden").await;
    }
}

#[tokio::test]
async fn failure_to_take_the_lease_reaches_status_though_every_check_passes() {
    let stores = Stores::start().await;
    for (kind, lease) in [
        ("BufferFlush", "weir:{cohort:vip}:ledger"),
        ("QueueHandoff", "weir:queuehandoff:default/a:worker"),
        ("CohortSync", "weir:cohortsync:default/a:worker"),
    ] {
        stores.redis.query::<()>(&["FLUSHALL"]).await;
        stores.redis.query::<()>(&["HSET", lease, "leaseHolder", "x", "leaseUntil", "junk"]).await;
        stores.resource(kind).serve().wait_for_output("RedisFailed").await;
    }
}

#[tokio::test]
async fn annotation_that_was_used_does_not_take_the_data_back() {
    let stores = Stores::start().await;
    let mut budget = stores.resource("BufferFlush");
    budget.resource["kind"] = "SinkBudget".into();
    budget.resource["spec"] = json!({"queue": "q", "postgres": {"urlSecretRef": {"name": "keys", "key": "sink"}}, "budget": {"default": 1}});
    let pairs = KINDS.map(|kind| [kind, kind]).into_iter().chain([["QueueHandoff", "BufferFlush"]]);
    let mut same_budget = stores.resource("BufferFlush");
    same_budget.resource = budget.resource.clone();
    let pairs = pairs.map(|kinds| kinds.map(|kind| stores.resource(kind)));
    for [mut first, mut second] in pairs.chain([[budget, same_budget]]) {
        stores.redis.query::<()>(&["FLUSHALL"]).await;
        second.resource["metadata"]["name"] = "b".into();
        first.once().await.success();
        second.annotate("weir.dev/take-over", "default/a");
        second.once().await.success();
        first.annotate("weir.dev/take-over", "default/b");
        first.once().await.success();

        let said = second.once().await.failure();
        assert!(said.contains("take-over=default/a#2"), "{said}");
        second.annotate("weir.dev/take-over", "default/a#2");
        second.once().await.success();
        assert!(first.once().await.failure().contains("OwnedElsewhere"));
    }
}

#[tokio::test]
async fn check_names_each_permission_that_a_worker_would_miss() {
    let stores = Stores::start().await;
    stores.redis.query::<()>(&["ACL", "SETUSER", "default", "-ltrim", "-zscore", "-sadd"]).await;
    for (kind, missing) in KINDS.into_iter().zip(["'ltrim'", "'zscore'", "'sadd'"]) {
        let said = stores.resource(kind).command(&["check", "--connect"]).run().await.failure();
        assert!(said.contains("RedisForbidden") && said.contains(missing), "{said}");
    }
}

#[tokio::test]
async fn gateway_that_loses_a_permission_does_not_keep_copying_what_it_holds() {
    let redis = Redis::start().await;
    let mut gateway = Gateway::start(json!({"url": redis.url()}), &[KEY], json!({})).await;
    redis.query::<()>(&["RPUSH", KEY, "job"]).await;
    let mut consumer = gateway.consumer().await;
    consumer.ask(&format!("BLPOP {KEY} 0")).await;
    redis.query::<()>(&["ACL", "SETUSER", "default", "-hdel"]).await;
    drop(consumer);

    gateway.process.wait_for_output("RedisForbidden").await;
    consistently(Duration::from_secs(2), "one copy at most", async || {
        let length = redis.query::<u64>(&["LLEN", KEY]).await;
        ensure(length <= 1, length)
    })
    .await;
}
