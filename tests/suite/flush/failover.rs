//! Guarantees 1 and 2 through failovers that lose writes, of Redis and of the sink.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::rig::{LIST, Rig, SEGMENT, Sink, push, rows};
use crate::support::{
    Keyspace, Postgres, Redis, Relay, ReplicatedRedis, consistently, ensure, eventually,
};

/// Pushes 2,000 rows a second until a push fails. It never returns.
async fn produce<Never>(
    mut connection: redis::aio::MultiplexedConnection,
    next: &mut u64,
) -> Never {
    loop {
        *next += 20;
        let push = redis::cmd("RPUSH").arg(LIST).arg(rows(*next - 20..*next)).take();
        if push.exec_async(&mut connection).await.is_err() {
            return std::future::pending().await;
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// Waits until `master` is drained, rows pushed to it now included, and asserts that none is doubled.
async fn assert_none_doubled(rig: &Rig<Postgres>, master: &Redis, next: &mut u64) {
    push(master, LIST, &rows(*next..*next + 1)).await;
    rig.sink.wait_until(&format!("select count(*) > 0 from events where n = {next}"), "t").await;
    *next += 1;
    eventually("Redis to be drained", async || {
        ensure(master.query::<u8>(&["EXISTS", LIST, SEGMENT]).await == 0, "it has rows")
    })
    .await;
    assert_eq!(rig.sink.value("select count(*) - count(distinct n) from events").await, "0");
}

/// Default settings, under which rows wait in the list for up to a second.
async fn rig_on(redis: serde_json::Value) -> Rig<Postgres> {
    let mut rig = Rig::postgres().await;
    rig.flush.set(json!({"redis": redis, "batch": {}, "leaseDuration": "15s"}));
    rig
}

async fn rows_are_flowing(rig: &Rig<Postgres>) {
    let before = rig.sink.value("select count(*) from events").await;
    rig.sink.wait_until(&format!("select count(*) > {before} + 1000 from events"), "t").await;
}

async fn forced_failover_and_stall_double_nothing(mut redis: ReplicatedRedis) {
    let (rig, shard, mut next) = (rig_on(redis.spec()).await, redis.shard_of(LIST), 0);
    let _worker = rig.flush.serve();
    for is_forced in [true, false] {
        let connection = redis.master_of(LIST).connect().await;
        let fail_over = async {
            rows_are_flowing(&rig).await;
            // The middle of the wait for the next batch, when the list has rows that both servers know.
            sleep(Duration::from_millis(500)).await;
            match is_forced {
                true => redis.force_failover(shard).await,
                false => redis.shards[shard].master.freeze(),
            }
            redis.wait_for_promotion(shard).await;
            if !is_forced {
                redis.shards[shard].replica.thaw();
            }
            redis.settle().await;
        };
        tokio::select! {
            () = fail_over => {}
            never = produce(connection, &mut next) => never,
        }
        assert_none_doubled(&rig, redis.master_of(LIST), &mut next).await;
    }
}

#[tokio::test]
async fn sentinel_failover_doubles_no_row() {
    forced_failover_and_stall_double_nothing(
        ReplicatedRedis::under_sentinels(Redis::options()).await,
    )
    .await;
}

#[tokio::test]
async fn cluster_failover_doubles_no_row() {
    forced_failover_and_stall_double_nothing(ReplicatedRedis::as_cluster(Redis::options()).await)
        .await;
}

#[tokio::test]
async fn replica_that_sentinel_does_not_list_is_waited_for_too() {
    let redis = ReplicatedRedis::under_sentinels(Redis::options()).await;
    let (rig, master) = (rig_on(redis.spec()).await, redis.master_of(LIST));
    let replica = &redis.shards[0].replica;
    replica.query::<()>(&["CONFIG", "SET", "replica-announced", "no"]).await;
    let sentinel = redis::Client::open(redis.spec()["url"].as_str().unwrap()).unwrap();
    let mut sentinel = sentinel.get_multiplexed_async_connection().await.unwrap();
    eventually("Sentinel to hide the replica", async || {
        let list = redis::cmd("SENTINEL").arg(&["REPLICAS", "main"]).take();
        let listed: Vec<redis::Value> = list.query_async(&mut sentinel).await.unwrap();
        ensure(listed.is_empty(), listed.len())
    })
    .await;
    push(master, LIST, &rows(0..100)).await;
    let mut worker = rig.flush.serve();
    rig.sink.wait_until("select count(*) from events", "100").await;

    replica.stop_replicating().await;
    push(master, LIST, &rows(100..200)).await;
    worker.wait_for_output("ReplicasBehind").await;
    assert_eq!(rig.sink.numbers().await.len(), 100);
}

#[tokio::test]
async fn replica_that_has_lost_its_link_is_waited_for_and_one_that_is_down_is_not() {
    let (sentinels, cluster) = tokio::join!(
        ReplicatedRedis::under_sentinels(Redis::options()),
        ReplicatedRedis::as_cluster(Redis::options())
    );
    let scenario = async |mut redis: ReplicatedRedis| {
        let (rig, shard) = (rig_on(redis.spec()).await, redis.shard_of(LIST));
        push(redis.master_of(LIST), LIST, &rows(0..100)).await;
        redis.shards[shard].replica.catch_up_with(redis.master_of(LIST)).await;
        redis.shards[shard].replica.stop_replicating().await;
        let mut worker = rig.flush.serve();
        worker.wait_for_output("ReplicasBehind").await;
        assert_eq!(rig.sink.numbers().await, [0; 0]);

        redis.shards[shard].replica.kill();
        rig.sink.wait_until("select count(*) from events", "100").await;
    };
    tokio::join!(scenario(sentinels), scenario(cluster));
}

#[tokio::test]
async fn promotion_behind_one_name_doubles_no_row_even_for_a_new_worker() {
    let master = Redis::options().args(["--repl-diskless-sync-delay", "0"]).start().await;
    let replica = Redis::options()
        .args(["--replicaof", "127.0.0.1", &master.port().to_string()])
        .start()
        .await;
    replica.catch_up_with(&master).await;
    let name = Relay::to(master.port()).await;
    let rig = rig_on(json!({"url": format!("redis://{}", name.address)})).await;
    push(&master, LIST, &rows(0..100)).await;
    rig.flush_all().await;

    push(&master, LIST, &rows(100..200)).await;
    replica.catch_up_with(&master).await;
    replica.query::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    let mut worker = rig.flush.serve();
    worker.wait_for_output("ReplicasBehind").await;
    name.send_new_connections_to(replica.port());
    assert_none_doubled(&rig, &replica, &mut 200).await;
    assert_eq!(rig.sink.numbers().await, Vec::from_iter(0..=200));
}

#[tokio::test]
async fn redis_that_restarts_from_an_older_file_is_reported() {
    let mut rig = Rig::postgres().await;
    rig.flush_all().await;
    rig.push(0..10).await;
    rig.flush_all().await;
    rig.push(10..110).await;
    rig.redis.query::<()>(&["SAVE"]).await;
    let mut worker = rig.flush.serve();
    rig.assert_flushed(0..110).await;
    rig.redis.restart().await;
    worker.wait_for_output("before the last 100 rows were committed").await;
}

#[tokio::test]
async fn rows_stay_in_redis_until_a_synchronous_standby_has_them() {
    let scenario = async |interruption: &str| {
        let mut rig = Rig::postgres().await;
        rig.push(0..1).await;
        rig.flush_all().await;
        rig.sink.execute("alter user postgres set synchronous_commit = local").await;
        let standby = rig.sink.start_standby().await;
        standby.stop_following(&rig.sink).await;
        rig.sink.set("synchronous_standby_names", "*").await;
        rig.flush.secrets["sink"] = rig.sink.url_with(&standby).into();
        rig.batches(1000, 1);
        rig.push(1..1001).await;
        let _worker = rig.flush.serve();

        let first = rig.sink.commit_that_waits("").await;
        rig.sink.execute(&format!("select {interruption}({first})")).await;
        rig.sink.commit_that_waits(&first).await;
        consistently(Duration::from_secs(1), "the rows to stay", async || {
            ensure(rig.waiting().await == 1000, "they are gone")
        })
        .await;
        drop(std::mem::replace(&mut rig.sink, standby));
        rig.sink.set("synchronous_standby_names", "").await;
        rig.sink.promote().await;
        rig.assert_flushed(0..1001).await;
    };
    tokio::join!(scenario("pg_terminate_backend"), scenario("pg_cancel_backend"));
}
