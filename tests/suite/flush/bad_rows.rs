//! Guarantee 5: a bad row costs one dead letter, and a bad sink costs none.

use serde_json::{Value, json};

use super::rig::{LIST, Rig, Sink, push, row, rows};

async fn export(rig: &Rig<impl Sink>) -> Vec<Value> {
    let lines = rig.flush.command(&["dead-letters", "export"]).run().await.success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn one_bad_row_in_fifty_thousand_costs_one_dead_letter_and_few_inserts() {
    let mut rig = Rig::clickhouse().await;
    rig.batches(50_000, 2);
    rig.flush.set(json!({"leaseDuration": "15s"}));
    let mut elements = rows(0..50_000);
    elements[31_337] = r#"{"n":"many"}"#.into();
    push(&rig.redis, LIST, &elements).await;
    rig.flush_all().await;

    rig.assert_flushed((0..50_000).filter(|n| *n != 31_337)).await;
    assert!(rig.sink.inserts.count() <= 8, "{} inserts", rig.sink.inserts.count());
    let letters = export(&rig).await;
    assert_eq!((letters.len(), letters[0]["element"].as_str()), (1, Some(&*elements[31_337])));
    assert!(letters[0]["error"].as_str().unwrap().contains("Cannot parse"), "{}", letters[0]);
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

    let letters = export(&rig).await;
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
async fn dead_letters_are_listed_requeued_and_discarded() {
    let mut rig = Rig::clickhouse().await;
    push(&rig.redis, LIST, &[r#"{"n":0,"extra":1}"#, "junk", &row(1)]).await;
    rig.flush_all().await;
    let listed = rig.flush.command(&["dead-letters", "list"]).run().await.success();
    assert!(listed.contains("2 of 2") && listed.contains("Unknown field"), "{listed}");

    let letters = export(&rig).await;
    let junk = letters.iter().find(|letter| letter["element"] == "junk").unwrap();
    let discard = ["dead-letters", "discard", "--id", junk["id"].as_str().unwrap()];
    rig.flush.command(&discard).run().await.success();
    rig.flush.command(&discard).run().await.failure();
    rig.flush.command(&["dead-letters", "requeue", "--all"]).run().await.success();
    rig.flush.set(json!({"unknownFields": "Ignore"}));
    rig.flush_all().await;
    rig.assert_flushed(0..2).await;
    assert_eq!(rig.dead().await, 0);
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

#[tokio::test]
async fn integer_out_of_range_is_a_dead_letter_at_any_depth() {
    let columns = "n UInt64, a Array(Array(Nullable(UInt8))), m Map(UInt8, Int8), \
        t Tuple(s String, `i j` UInt8), u Tuple(String, UInt8), x SimpleAggregateFunction(max, UInt8)";
    let table = format!("CREATE TABLE $db.events ({columns}) ENGINE = MergeTree ORDER BY n");
    let rig = Rig::clickhouse_with(&[&format!("{table} {}", super::rig::DEDUPLICATING)]).await;
    let bad = [
        r#"{"a":[[1],[null,256]]}"#,
        r#"{"m":{"300":1}}"#,
        r#"{"m":{"1":-129}}"#,
        r#"{"t":{"s":"","i j":"300"}}"#,
        r#"{"t":["",300]}"#,
        r#"{"u":["",-1]}"#,
        r#"{"x":300}"#,
    ];
    let good =
        r#"{"n":1,"a":[[255]],"m":{"255":-128},"t":{"s":"300","i j":255},"u":["300",0],"x":255}"#;
    push(&rig.redis, LIST, &Vec::from_iter(bad.into_iter().flat_map(|row| [row, good]))).await;
    rig.flush_all().await;
    rig.assert_flushed([1; 7]).await;
    assert_eq!(rig.dead().await, 7);
}
