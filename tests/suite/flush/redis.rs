//! Guarantees 6 and 7, and each way to run Redis.

use futures::StreamExt;
use serde_json::json;

use super::{
    inserts::Fault,
    rig::{LIST, Rig, Sink, push, rows},
};
use crate::support::{Keyspace, PATIENCE, RedisCluster, RedisSentinel, ensure, eventually};

#[tokio::test]
async fn notifications_follow_the_commit_and_count_committed_rows() {
    let mut rig = Rig::clickhouse().await;
    rig.flush.set(
        json!({"notify": {"channel": "done", "countBy": "text", "message": "<value>=<count>"}}),
    );
    let mut channel =
        redis::Client::open(rig.redis.url()).unwrap().get_async_pubsub().await.unwrap();
    channel.subscribe("done").await.unwrap();
    let (a, quoted) = (r#"{"n":1,"text":"a"}"#, r#"{"n":2,"text":"\"<count>"}"#);
    push(&rig.redis, LIST, &[a, r#"{"text":"a""#, quoted, a]).await;
    rig.sink.inserts.spoil(1, Fault::Refused(500, 252));
    rig.flush.once().await.failure();
    rig.redis.query::<()>(&["PUBLISH", "done", "nothing is stored yet"]).await;
    rig.flush_all().await;

    let messages = channel.on_message().take(3).map(|it| it.get_payload::<String>().unwrap());
    let mut messages: Vec<_> = tokio::time::timeout(PATIENCE, messages.collect()).await.unwrap();
    messages[1..].sort();
    assert_eq!(messages, ["nothing is stored yet", r#""\"<count>"=1"#, r#""a"=2"#]);

    rig.redis.query::<()>(&["ACL", "SETUSER", "default", "-publish"]).await;
    rig.push(3..300).await;
    rig.flush.once().await.success();
    rig.assert_flushed([1, 1].into_iter().chain(2..300)).await;
}

#[tokio::test]
async fn redis_at_maxmemory_is_drained_and_one_that_may_evict_is_named() {
    let mut rig = Rig::postgres().await;
    rig.batches(1000, 2);
    push(&rig.redis, LIST, &["junk"]).await;
    rig.push(0..5000).await;
    rig.redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    rig.flush_all().await;
    rig.assert_flushed(0..5000).await;

    let evicting = ["CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru"];
    rig.redis.query::<()>(&evicting).await;
    let mut worker = rig.flush.serve();
    worker.wait_for_output("RedisMayEvict").await;
    rig.push(5000..5100).await;
    rig.assert_flushed(0..5100).await;
}

#[tokio::test]
async fn memory_follows_the_batch_and_not_the_backlog() {
    let mut rig = Rig::postgres().await;
    rig.flush.set(json!({"batch": {"maxBytes": "1Mi"}, "leaseDuration": "15s"}));
    let wide = format!(r#"{{"n":1,"text":"{}"}}"#, "x".repeat(20_000));
    let mut peaks = Vec::new();
    for (count, total) in [(500, 500), (5000, 5500)] {
        push(&rig.redis, LIST, &vec![&wide; count]).await;
        let mut worker = rig.flush.serve();
        rig.assert_flushed(vec![1; total]).await;
        peaks.push(worker.peak_rss() >> 20);
        worker.terminate().await.success();
    }
    assert!(peaks[1] < peaks[0] + 40, "{peaks:?} MiB for backlogs of 10 and 100 MB");
}

#[tokio::test]
async fn cluster_is_drained_with_the_old_lock_on_another_shard() {
    let (mut rig, cluster) = (Rig::postgres().await, RedisCluster::start().await);
    let mut locks = (0..).map(|n| format!("lock{n}"));
    let lock = locks.find(|lock| cluster.shard_of(lock) != cluster.shard_of(LIST));
    let redis = json!({"url": cluster.url(), "mode": "Cluster"});
    rig.flush.set(json!({"redis": redis, "legacyLockKey": lock, "notify": {"channel": "done"}}));
    push(cluster.master_of(LIST), LIST, &[rows(0..500), vec!["junk".into()]].concat()).await;
    assert!(rig.flush_all().await.contains("500 rows committed, 1 made dead letters"));
    assert_eq!(rig.sink.numbers().await, Vec::from_iter(0..500));
}

#[tokio::test]
async fn nothing_is_sent_that_a_replica_lacks_so_a_failover_doubles_nothing() {
    let (mut rig, mut sentinel) =
        (Rig::postgres().await, RedisSentinel::start_with_replica().await);
    rig.flush.set(json!({"redis": {"url": sentinel.sentinel.url(), "mode": "Sentinel"}}));
    push(&sentinel.master, LIST, &rows(0..500)).await;
    let replica = sentinel.replica.as_mut().unwrap();
    replica.catch_up_with(&sentinel.master).await;
    replica.freeze();
    let mut worker = rig.flush.serve();
    worker.wait_for_output("ReplicasBehind").await;
    assert_eq!(rig.sink.numbers().await, [0; 0]);

    replica.thaw();
    sentinel.fail_over().await;
    push(&sentinel.master, LIST, &rows(500..600)).await;
    eventually("every row once", async || {
        let numbers = rig.sink.numbers().await;
        ensure(numbers == Vec::from_iter(0..600), numbers.len())
    })
    .await;
}

#[tokio::test]
async fn documented_acl_user_can_flush_and_requeue() {
    let mut rig = Rig::postgres().await;
    let manual = std::fs::read_to_string(crate::support::repository("docs/redis.md")).unwrap();
    let rules = manual.lines().find(|line| line.starts_with("ACL SETUSER flusher")).unwrap();
    rig.redis.query::<()>(&Vec::from_iter(rules.split(' '))).await;
    let password = json!({"name": "keys", "key": "redis"});
    rig.flush.set(json!({"redis": {"url": rig.redis.url(), "username": "flusher", "passwordSecretRef": password}}));
    rig.flush.secrets["redis"] = "PASSWORD".into();
    push(&rig.redis, LIST, &[vec!["junk".into()], rows(0..300)].concat()).await;
    rig.flush_all().await;
    rig.assert_flushed(0..300).await;
    for command in
        [&["dead-letters", "list"][..], &["dead-letters", "requeue", "--all"], &["hand-back"]]
    {
        rig.flush.command(command).run().await.success();
    }
    assert_eq!((rig.waiting().await, rig.dead().await), (1, 0));
}

#[tokio::test]
async fn worker_that_dies_just_after_a_commit_loses_no_notification() {
    let mut rig = Rig::postgres().await;
    rig.flush.set(json!({"notify": {"channel": "done", "message": "<count>"}}));
    let mut channel =
        redis::Client::open(rig.redis.url()).unwrap().get_async_pubsub().await.unwrap();
    channel.subscribe("done").await.unwrap();
    rig.push(0..1).await;
    rig.flush_all().await;
    rig.push(1..8).await;
    let is_commit = |word: &Vec<u8>| String::from_utf8_lossy(word).contains(r#""committed":8"#);
    let recorded = rig.proxy.hold_reply(move |command| command.words.iter().any(is_commit));
    let mut flusher = rig.flush.spawn_once();
    let _recorded = recorded.caught().await;
    flusher.kill();
    let messages = channel.on_message().take(2).map(|it| it.get_payload::<String>().unwrap());
    assert_eq!(
        tokio::time::timeout(PATIENCE, messages.collect::<Vec<_>>()).await.unwrap(),
        ["1", "7"]
    );
}
