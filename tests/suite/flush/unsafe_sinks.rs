//! Guarantee 3: a ClickHouse table that cannot deduplicate gets no insert.

use serde_json::json;

use super::{
    inserts::Fault,
    rig::{DEDUPLICATING, LIST, Rig, Sink, push},
};
use crate::support::{Certificates, HttpServer, ensure, eventually};

const COLUMNS: &str = "(n UInt64, text String)";

#[tokio::test]
async fn missing_windows_are_refused_with_the_statements_that_start_the_flush() {
    let rig = Rig::clickhouse_with(&[
        &format!("CREATE TABLE $db.events {COLUMNS} ENGINE = MergeTree ORDER BY n"),
        "CREATE TABLE $db.copies (n UInt64) ENGINE = MergeTree ORDER BY n",
        "CREATE MATERIALIZED VIEW $db.copier TO $db.copies AS SELECT n FROM $db.events",
    ])
    .await;
    rig.push(0..200).await;
    let mut worker = rig.flush.serve();
    worker.wait_for_output("SinkCannotDeduplicate").await;
    let advice = rig.flush.command(&["check", "--connect"]).run().await.failure();
    let fixes = advice.split("Run: ").skip(1).map(|it| it.split([';', '\n']).next().unwrap());
    let fixes: Vec<_> = fixes.collect();
    assert_eq!(fixes.len(), 2, "{advice}");

    rig.sql(fixes[0]).await;
    assert!(rig.flush.once().await.failure().contains("`copies`"));
    assert_eq!(rig.sink.inserts.count(), 0);
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.sql(fixes[1]).await;
    rig.assert_flushed(0..200).await;
    assert_eq!(rig.sql("SELECT count() FROM $db.copies").await, ["200"]);
}

#[tokio::test]
async fn window_that_is_taken_away_stops_the_next_insert() {
    let rig = Rig::clickhouse().await;
    let mut worker = rig.flush.serve();
    rig.push(0..100).await;
    rig.assert_flushed(0..100).await;
    rig.sql("ALTER TABLE $db.events RESET SETTING non_replicated_deduplication_window").await;
    rig.push(100..200).await;
    worker.wait_for_output("SinkCannotDeduplicate").await;
    assert_eq!((rig.sink.inserts.count(), rig.waiting().await), (1, 100));
}

#[tokio::test]
async fn tables_that_would_store_a_retry_again_are_refused() {
    let rig = Rig::clickhouse_with(&[&format!(
        "CREATE TABLE $db.shard {COLUMNS} ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"
    )])
    .await;
    rig.push(0..10).await;
    let partitioned =
        format!("ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY n {DEDUPLICATING}");
    for (definition, cause) in [
        (format!("{COLUMNS} ENGINE = Memory"), "engine Memory"),
        (format!("{COLUMNS} ENGINE = Buffer($db, shard, 1, 1, 1, 1, 1, 1, 1)"), "engine Buffer"),
        (format!("{COLUMNS} ENGINE = Distributed(default, $db, shard, rand())"), "sharding key"),
        (
            format!("(n UInt64, text String, at DateTime MATERIALIZED now()) {partitioned}"),
            "partition key",
        ),
        (
            format!("(n UInt64, text String, at DateTime DEFAULT now()) {partitioned}"),
            "leaves out `at`",
        ),
    ] {
        rig.sql(&format!("CREATE TABLE $db.events {definition}")).await;
        let output = rig.flush.once().await.failure();
        assert!(output.contains("SinkCannotDeduplicate") && output.contains(cause), "{output}");
        rig.sql("DROP TABLE $db.events").await;
    }
    assert_eq!((rig.sink.inserts.count(), rig.dead().await), (0, 0));

    rig.sql(&format!(
        "CREATE TABLE $db.events {COLUMNS} ENGINE = Distributed(default, $db, shard, n)"
    ))
    .await;
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;
}

#[tokio::test]
async fn throwing_view_doubles_nothing() {
    let view = "CREATE MATERIALIZED VIEW $db.copier TO $db.copies AS SELECT";
    let rig = Rig::clickhouse_with(&[
        &format!("CREATE TABLE $db.events {COLUMNS} ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"),
        &format!(
            "CREATE TABLE $db.copies (n UInt64) ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"
        ),
        &format!("{view} toUInt64(text) AS n FROM $db.events"),
    ])
    .await;
    rig.push(0..100).await;
    for _ in 0..2 {
        let output = rig.flush.once().await.failure();
        assert!(output.contains("SinkViewFailed"), "{output}");
    }
    rig.sql("ALTER TABLE $db.copier MODIFY QUERY SELECT n FROM $db.events").await;
    rig.flush_all().await;
    rig.assert_flushed(0..100).await;
    assert_eq!(rig.sql("SELECT count() FROM $db.copies").await, ["100"]);
    assert_eq!(rig.dead().await, 0);
}

#[tokio::test]
async fn settings_cannot_switch_a_guarantee_off() {
    let mut rig = Rig::clickhouse().await;
    for name in ["insert_deduplicate", "async_insert", "max_insert_block_size", "query"] {
        rig.flush.resource["spec"]["sink"]["clickhouse"]["settings"] = json!({name: 0});
        assert!(rig.flush.once().await.failure().contains("Weir decides the settings"));
    }
    let lenient = json!({"date_time_input_format": "best_effort", "max_threads": 1});
    rig.flush.resource["spec"]["sink"]["clickhouse"]["settings"] = lenient;
    rig.push(0..10).await;
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;
}

#[tokio::test]
async fn odd_table_column_and_key_names_stay_names() {
    let (table, list) = (r"a`b'; DROP \ .c", "odd {key} \"}");
    let quoted = r"$db.`a\`b'; DROP \\ .c`";
    let mut rig = Rig::clickhouse_with(&[&format!(
        "CREATE TABLE {quoted} (`x' \"y` String) ENGINE = MergeTree ORDER BY () {DEDUPLICATING}"
    )])
    .await;
    rig.flush.resource["spec"]["sink"]["clickhouse"]["table"] = table.into();
    rig.flush.set(json!({"listKey": list}));
    push(&rig.redis, list, &[r#"{"x' \"y":"); --"}"#]).await;
    rig.flush_all().await;
    assert_eq!(rig.sql(&format!("SELECT * FROM {quoted}")).await, ["); --"]);
}

#[tokio::test]
async fn tls_needs_the_right_authority_and_the_login_the_right_password() {
    let (mut rig, certificates) = (Rig::clickhouse().await, Certificates::generate());
    let front = HttpServer::with_tls(rig.sink.inserts.url(), &certificates).await;
    let sink = &mut rig.flush.resource["spec"]["sink"]["clickhouse"];
    (sink["url"], sink["tls"]) = (json!(front.url), json!({"secretName": "keys"}));
    push(&rig.redis, LIST, &[r#"{"n":1}"#]).await;

    rig.flush.secrets =
        json!({"ca.crt": Certificates::generate().pem("ca.crt"), "sink": "hunter2"});
    assert!(rig.flush.once().await.failure().contains("TlsFailed"));
    rig.flush.secrets["ca.crt"] = certificates.pem("ca.crt").into();
    let refused = rig.flush.once().await.failure();
    assert!(refused.contains("SinkAuthFailed") && !refused.contains("hunter2"), "{refused}");
    rig.flush.secrets["sink"] = rig.sink.server.password().into();
    let _worker = rig.flush.serve();
    eventually("the row", async || ensure(rig.sink.numbers().await == [1], "none")).await;
}
