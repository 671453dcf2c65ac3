//! Connections that fall silent, inserts that are only slow, and the pause after a failure.

use serde_json::json;

use super::{
    inserts::Fault,
    rig::{DEDUPLICATING, LIST, Rig, Sink, push},
};
use crate::support::{Relay, Silence};

/// Rows that do not compress, so that their upload is large.
async fn push_large(rig: &Rig<impl Sink>) {
    let text =
        |n: u64| (0..16).map(move |part| blake3::hash(&(n * 16 + part).to_le_bytes()).to_string());
    let row = |n| format!(r#"{{"n":{n},"text":"{}"}}"#, text(n).collect::<String>());
    push(&rig.redis, LIST, &Vec::from_iter((0..4000).map(row))).await;
}

async fn assert_recovers(mut rig: Rig<impl Sink>, relay: Relay, silence: Silence) {
    rig.flush.set(json!({"batch": {}, "leaseDuration": "15s"}));
    relay.silence(silence);
    push_large(&rig).await;
    let mut worker = rig.flush.serve();
    worker
        .wait_for_output("for 12s it neither answered nor showed that the insert was running")
        .await;
    rig.assert_flushed(0..4000).await;
    assert!(relay.has_silenced());
    assert_eq!(worker.output().matches("WARN").count(), 1, "{}", worker.output());
}

#[tokio::test]
async fn silent_connection_to_clickhouse_is_given_up() {
    let scenario = async |silence| {
        let mut rig = Rig::clickhouse().await;
        let relay =
            Relay::to(rig.sink.server.url().rsplit(':').next().unwrap().parse().unwrap()).await;
        rig.sink_spec()["url"] = format!("http://{}", relay.address).into();
        assert_recovers(rig, relay, silence).await;
    };
    tokio::join!(
        scenario(Silence::AfterRequest("query=INSERT")),
        scenario(Silence::InRequest("query=INSERT", 1_500_000))
    );
}

#[tokio::test]
async fn silent_connection_to_postgres_is_given_up() {
    let scenario = async |silence| {
        let mut rig = Rig::postgres().await;
        let relay = Relay::to(rig.sink.port()).await;
        rig.flush.secrets["sink"] = relay.in_url(&rig.sink.url(), rig.sink.port()).into();
        assert_recovers(rig, relay, silence).await;
    };
    tokio::join!(
        scenario(Silence::AfterRequest("begin isolation")),
        scenario(Silence::InRequest("json_to_recordset", 1_500_000)),
        scenario(Silence::AfterRequest("commit\0"))
    );
}

#[tokio::test]
async fn insert_that_is_still_running_is_not_cut_off() {
    let clickhouse = async {
        let slow =
            "(n UInt64, text String, slow UInt8 DEFAULT sleep(20)) ENGINE = MergeTree ORDER BY n";
        let mut rig = Rig::clickhouse().await;
        rig.sql("DROP TABLE $db.events").await;
        let allowed = "SETTINGS function_sleep_max_microseconds_per_block = 0";
        rig.sql(&format!("CREATE TABLE $db.events {slow} {DEDUPLICATING} {allowed}")).await;
        rig.sink_spec()["settings"] = json!({"function_sleep_max_microseconds_per_block": 0});
        rig.flush.set(json!({"leaseDuration": "15s"}));
        rig.push(0..10).await;
        rig.flush.once().await.success();
        assert_eq!((rig.sink.numbers().await.len(), rig.sink.inserts.count()), (10, 1));
    };
    let postgres = async {
        let mut rig = Rig::postgres().await;
        let slow = "create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(20); return null; end';
            create trigger slow after insert on events execute function slow()";
        rig.sink.execute(slow).await;
        rig.flush.set(json!({"leaseDuration": "15s"}));
        rig.push(0..10).await;
        rig.flush.once().await.success();
        rig.assert_flushed(0..10).await;
    };
    tokio::join!(clickhouse, postgres);
}

#[tokio::test]
async fn pause_after_a_failure_does_not_grow_while_batches_commit() {
    let mut rig = Rig::clickhouse().await;
    rig.batches(10, 1);
    for n in (4..200).step_by(4) {
        rig.sink.inserts.spoil(n, Fault::Refused(500, 252));
    }
    rig.push(0..1200).await;
    let _worker = rig.flush.serve();
    // With pauses that double up to 10s, its 40 failures take over five minutes.
    rig.assert_flushed(0..1200).await;
}
