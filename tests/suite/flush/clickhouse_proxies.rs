//! Guarantees 1 and 3 behind the proxies and balancers that ClickHouse is deployed with.

use serde_json::json;

use super::{
    inserts::Fault,
    rig::{DEDUPLICATING, LIST, ProxiedClickHouse, Rig, Sink, push, row},
};
use crate::support::ClickHouse;

/// Two servers that share no data, with a table of one uuid, as `ON CLUSTER` makes it.
async fn twins() -> (Rig<ProxiedClickHouse>, ClickHouse) {
    let table = format!(
        "CREATE TABLE $db.events UUID '00000000-0000-4000-8000-000000000001' (n UInt64, text String) \
         ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"
    );
    let mut servers = ClickHouse::cluster(json!({"shards": 2})).await;
    let other = servers.remove(1);
    other.query(&table).await;
    (Rig::on_clickhouse(servers.remove(0), &[&table]).await, other)
}

async fn count(server: &ClickHouse) -> String {
    server.query("SELECT count() FROM $db.events").await.remove(0)
}

#[tokio::test]
async fn equal_rows_all_land_once_behind_a_proxy_that_drops_parameters() {
    let mut rig = Rig::clickhouse().await;
    rig.batches(1, 1);
    rig.sink.inserts.drop_parameters();
    rig.sink.inserts.spoil(2, Fault::ReplyLost);
    push(&rig.redis, LIST, &[row(7), row(7), r#"{"n":8,"typo":1}"#.into(), row(7)]).await;
    let mut worker = rig.flush.serve();
    rig.assert_flushed([7; 3]).await;
    assert_eq!(rig.dead().await, 1);
    worker.wait_for_output("StoreUnverified").await;
}

#[tokio::test]
async fn balancer_over_servers_that_share_no_data_is_refused() {
    let (rig, other) = twins().await;
    rig.sink.inserts.balance(&[rig.sink.server.url(), other.url()]);
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.push(0..100).await;
    let refusal = rig.flush.once().await.failure();
    assert!(
        refusal.contains("SinkCannotDeduplicate") && refusal.contains("several servers"),
        "{refusal}"
    );
    assert_eq!(rig.sink.inserts.count(), 0);
}

#[tokio::test]
async fn batch_is_not_sent_again_to_the_server_that_a_balancer_has_switched_to() {
    let (rig, other) = twins().await;
    rig.push(0..100).await;
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.flush.once().await.failure();
    rig.sink.inserts.balance(&[other.url()]);
    let held = rig.flush.once().await.failure();
    assert!(held.contains("OutcomeUnknown") && held.contains("another server"), "{held}");

    rig.sink.inserts.balance(&[rig.sink.server.url()]);
    rig.flush_all().await;
    rig.assert_flushed(0..100).await;
    assert_eq!(count(&other).await, "0");
}

#[tokio::test]
async fn insert_stores_nothing_on_another_server_than_the_one_that_was_gauged() {
    let (rig, other) = twins().await;
    rig.push(0..100).await;
    let recorded = rig
        .proxy
        .hold(|command| command.words.iter().any(|it| it.windows(6).any(|it| it == b"\"Sent\"")));
    let mut flusher = rig.flush.spawn_once();
    let recorded = recorded.caught().await;
    rig.sink.inserts.balance(&[other.url()]);
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    recorded.release().await;
    flusher.wait().await.failure();

    rig.sink.inserts.balance(&[rig.sink.server.url()]);
    rig.flush_all().await;
    rig.assert_flushed(0..100).await;
    assert_eq!(count(&other).await, "0");
}

#[tokio::test]
async fn distributed_table_of_two_shards_takes_each_row_once_through_a_balancer() {
    let (mut rig, other) = twins().await;
    for server in [&rig.sink.server, &other] {
        server.query("CREATE TABLE $db.spread AS $db.events ENGINE = Distributed(default, $db, events, n)").await;
    }
    rig.sink_spec()["table"] = "spread".into();
    rig.sink.inserts.balance(&[rig.sink.server.url(), other.url()]);
    for n in [1, 3] {
        rig.sink.inserts.spoil(n, Fault::ReplyLost);
    }
    rig.push(0..300).await;
    rig.flush_all().await;
    assert_eq!(rig.sink.numbers().await, Vec::from_iter((0..300).step_by(2)));
    assert_eq!(count(&other).await, "150");
}
