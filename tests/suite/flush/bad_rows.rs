//! Guarantee 5: a bad row costs one dead letter, and a bad sink costs none.

use serde_json::{Value, json};

use super::{
    inserts::Fault,
    rig::{LIST, Rig, Sink, create, push, row, rows},
};
use crate::support::{ClickHouse, PATIENCE, ensure, eventually_within};

#[tokio::test]
async fn one_bad_row_in_fifty_thousand_costs_one_dead_letter_and_no_insert() {
    let mut rig = Rig::clickhouse().await;
    rig.large_batches();
    let mut elements = rows(0..50_000);
    elements[31_337] = r#"{"n":"many"}"#.into();
    push(&rig.redis, LIST, &elements).await;
    rig.flush_all().await;

    rig.assert_flushed((0..50_000).filter(|n| *n != 31_337)).await;
    assert!(rig.sink.inserts.count() == 1, "{} inserts", rig.sink.inserts.count());
    let letters = rig.letters().await;
    assert_eq!((letters.len(), letters[0]["element"].as_str()), (1, Some(&*elements[31_337])));
    assert!(letters[0]["error"].as_str().unwrap().contains("field \"n\""), "{}", letters[0]);
}

async fn each_bad_element_is_one_dead_letter(mut rig: Rig<impl Sink>) {
    rig.flush.set(json!({"leaseDuration": "15s"}));
    let huge = format!(r#"{{"n":1,"text":"{}"}}"#, "x".repeat(8 << 20));
    let bad: [&[u8]; 10] = [
        b"",
        b"not JSON",
        br#"{"n":1}{"n":2}"#,
        br#"{"n":1"#,
        br#"[{"n":1}]"#,
        b"{\"text\":\"\xff\"}",
        br#"{"n":1,"unknown":1}"#,
        br#"{"n":1,"small":70000}"#,
        br#"{"n":"one"}"#,
        huge.as_bytes(),
    ];
    for (element, n) in bad.iter().zip(0..) {
        push(&rig.redis, LIST, &[element, row(n).as_bytes()]).await;
    }
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;

    let letters = rig.letters().await;
    assert_eq!(letters.len(), bad.len());
    for element in bad {
        let is_it = |letter: &Value| letter["element"].as_str() == str::from_utf8(element).ok();
        assert!(letters.iter().any(is_it), "{}", element[..element.len().min(30)].escape_ascii());
    }
}

#[tokio::test]
async fn each_bad_element_is_one_dead_letter_with_clickhouse() {
    each_bad_element_is_one_dead_letter(Rig::clickhouse().await).await;
}

#[tokio::test]
async fn each_bad_element_is_one_dead_letter_with_postgres() {
    each_bad_element_is_one_dead_letter(Rig::postgres().await).await;
}

#[tokio::test]
async fn outage_missing_table_and_dropped_column_make_no_dead_letter() {
    let rig = Rig::clickhouse().await;
    rig.push(0..100).await;
    rig.flush_all().await;
    rig.push(100..400).await;
    let waits_with = async |reason: &str| {
        let output = rig.flush.once().await.failure();
        assert!(output.contains(reason), "{output}");
        assert_eq!((rig.waiting().await, rig.dead().await), (300, 0));
    };

    rig.sink.inserts.set_down(true);
    waits_with("SinkUnreachable").await;
    rig.sink.inserts.set_down(false);
    rig.sql("RENAME TABLE $db.events TO $db.away").await;
    waits_with("SinkNotFound").await;
    rig.sql("RENAME TABLE $db.away TO $db.events").await;
    rig.sql("ALTER TABLE $db.events DROP COLUMN text").await;
    waits_with("SinkRejectsRows").await;

    rig.sql("ALTER TABLE $db.events ADD COLUMN text String").await;
    rig.flush_all().await;
    rig.assert_flushed(0..400).await;
}

#[tokio::test]
async fn good_rows_among_bad_ones_are_found_whatever_the_error() {
    let columns =
        "n UInt64, text String, kind Enum8('a' = 1) MATERIALIZED text, at DateTime DEFAULT now()";
    let engine = format!(
        "ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY n {}",
        super::rig::DEDUPLICATING
    );
    let mut rig = Rig::clickhouse_with(&[
        &format!("CREATE TABLE $db.events ({columns}) {engine}"),
        &format!("CREATE TABLE $db.copies (n UInt64, at DateTime) {engine}"),
        "CREATE MATERIALIZED VIEW $db.copier TO $db.copies AS SELECT n, at FROM $db.events",
    ])
    .await;
    rig.batches(100, 2);
    let good = |n: u64| format!(r#"{{"n":{n},"text":"a","at":1}}"#);
    let bad = [
        r#"{"text":"b","at":1}"#,
        r#"{"n":"while pushing to view","at":1}"#,
        r#"{"text":"a"}"#,
        r#"{"x":1,"at":1}"#,
    ];
    let elements =
        [&[good(0)][..], &bad.map(String::from), &[good(1), good(2), good(3), bad[0].into()]]
            .concat();
    push(&rig.redis, LIST, &elements).await;
    rig.flush_all().await;
    rig.assert_flushed(0..4).await;
    assert_eq!(rig.dead().await, 5);
}

async fn good_rows_between_runs_of_bad_ones_land(mut rig: Rig<impl Sink>, bad: &str) {
    rig.large_batches();
    let elements = [vec![bad.to_owned(); 170], rows(0..100), vec![bad.to_owned(); 100]].concat();
    push(&rig.redis, LIST, &elements).await;
    let _worker = rig.flush.serve();
    let limit = 4 * PATIENCE;
    eventually_within(limit, "the bad rows before the good ones to be dead", async || {
        let seen = (rig.dead().await, rig.waiting().await);
        ensure(seen == (170, 100), format!("{seen:?}"))
    })
    .await;
    assert_eq!(rig.sink.numbers().await, Vec::from_iter(0..100));
}

#[tokio::test]
async fn good_rows_between_runs_of_rows_that_weir_finds_bad_land() {
    good_rows_between_runs_of_bad_ones_land(Rig::clickhouse().await, r#"{"small":300}"#).await;
}

#[tokio::test]
async fn good_rows_between_runs_of_rows_that_clickhouse_refuses_land() {
    let rig = Rig::with_columns("text String, CONSTRAINT low CHECK n < 1000").await;
    good_rows_between_runs_of_bad_ones_land(rig, r#"{"n":1000}"#).await;
}

#[tokio::test]
async fn good_rows_between_runs_of_rows_that_postgres_refuses_land() {
    good_rows_between_runs_of_bad_ones_land(Rig::postgres().await, r#"{"small":"7x"}"#).await;
}

#[tokio::test]
async fn row_that_clickhouse_refuses_is_one_dead_letter_whatever_the_code() {
    let columns = "text String, d Dynamic, j JSON, at DateTime, \
        busy UInt8 MATERIALIZED throwIf(text = 'busy', 'no', toInt32(241))";
    let server = ClickHouse::start().await;
    let custom = "allow_custom_error_code_in_throwif";
    let table = create("events", columns);
    server
        .post()
        .query(&[(custom, "1")])
        .body(table.replace("$db", ClickHouse::DATABASE))
        .send()
        .await
        .unwrap();
    let mut rig = Rig::on_clickhouse(server, &[]).await;
    rig.large_batches();
    rig.sink_spec()["settings"] = json!({"date_time_overflow_behavior": "throw", custom: 1});
    let deep = format!("{}{}", "[".repeat(2000), "]".repeat(2000));
    let bad = [
        (format!(r#"{{"d":{deep}}}"#), "d"),
        (format!(r#"{{"j":{{"a":{deep}}}}}"#), "j"),
        (r#"{"j":{"a":1,"a":2}}"#.into(), "j"),
        (r#"{"at":"1965-06-01 00:00:00"}"#.into(), "at"),
        (r#"{"text":"busy"}"#.into(), ""),
    ];
    for ((element, field), n) in bad.iter().zip(0..) {
        push(&rig.redis, LIST, &[element, &row(n)]).await;
        rig.flush_all().await;
        let letters = rig.letters().await;
        assert_eq!(letters.len() as u64, n + 1);
        assert_eq!(
            letters[n as usize]["field"].as_str().unwrap_or(""),
            *field,
            "{}",
            letters[n as usize]["error"]
        );
    }
    rig.assert_flushed(0..5).await;
}

#[tokio::test]
async fn row_that_was_left_out_of_a_batch_of_unknown_outcome_is_not_taken_for_stored() {
    let rig = Rig::clickhouse().await;
    push(&rig.redis, LIST, &[&row(0), r#"{"n":1,"late":1}"#, &row(2)]).await;
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.flush.once().await.failure();
    rig.sql("ALTER TABLE $db.events ADD COLUMN late UInt8").await;
    rig.flush_all().await;
    rig.assert_flushed(0..3).await;
    assert_eq!(rig.dead().await, 0);
}
