//! Guarantee 9 in ClickHouse: a value is stored as it was meant, or its row is a dead letter that names
//! its field. `generated` has the same over random types.

use serde_json::{Value, json};

use super::{
    inserts::Fault,
    rig::{DEDUPLICATING, LIST, Rig, create, push},
};

/// A type, a value as JSON, and what `toString` must give. A leading `!` stands for a dead letter, and
/// is followed by the path of the field within its column.
type Case<'a> = (&'a str, &'a str, &'a str);

const MARCH_7: &str = "2024-03-07 03:00:00.123";

const CASES: &[Case] = &[
    ("DateTime64(3)", "1709780400123", MARCH_7),
    ("DateTime64(3)", "1709780400123456789", MARCH_7),
    ("DateTime64(3)", "1709780400.123", MARCH_7),
    ("DateTime64(3)", r#""2024-03-07T12:00:00.1239+09:00""#, MARCH_7),
    ("DateTime64(3)", r#""0001-01-01T00:00:00Z""#, "0001-01-01 00:00:00.000"),
    ("DateTime64(3)", "-315619200000", "1960-01-01 00:00:00.000"),
    ("DateTime64(3)", "157766400000", "!"),
    ("DateTime64(9)", r#""2262-05-01 00:00:00""#, "!"),
    ("DateTime", "1709780400123", "2024-03-07 03:00:00"),
    ("DateTime", r#""20240307""#, "2024-03-07 00:00:00"),
    ("DateTime", r#""1965-06-01 00:00:00""#, "!"),
    ("DateTime", r#""1 Jun 1965""#, "!"),
    ("DateTime", r#""03:00:00""#, "!"),
    ("DateTime", r#""0000-00-00 00:00:00""#, "!"),
    ("DateTime", "-1", "!"),
    ("DateTime('America/New_York')", r#""2024-03-10 02:30:00""#, "!"),
    ("Date", r#""1965-06-01""#, "!"),
    ("Date", r#""2026-13-45""#, "!"),
    ("Date", r#""2026-02-30""#, "!"),
    ("Date", "20240307", "2024-03-07"),
    ("Date", "1709780400123", "2024-03-07"),
    ("Date32", r#""1965-06-01""#, "1965-06-01"),
    ("Time", r#""12:61:00""#, "!"),
    ("Time64(3)", r#""-1:02:03.5""#, "-01:02:03.500"),
    ("SimpleAggregateFunction(max, UInt8)", "300", "!"),
    ("Enum8('a' = 1, 'b' = 2)", "258", "!"),
    ("Enum8('a' = 1, 'b' = 2)", "2", "b"),
    ("UInt128", "340282366920938463463374607431768211456", "!"),
    ("Int32", r#""""#, "!"),
    ("Int32", "3.0", "3"),
    ("Int32", "3.5", "!"),
    ("Float32", "1e39", "!"),
    ("Float32", r#""inf""#, "inf"),
    ("Decimal(9, 2)", "19.989999999999998", "19.99"),
    ("Decimal(4, 2)", "99.995", "!"),
    ("String", r#""\udc00""#, "!"),
    ("Array(Array(Nullable(UInt8)))", "[[1],[null,256]]", "![][]"),
    ("Map(UInt8, Int8)", r#"{"300":1}"#, "![]"),
    ("Map(String, DateTime64(3))", r#"{"k":1709780400123}"#, "{'k':'2024-03-07 03:00:00.123'}"),
    ("Tuple(s String, `i j` UInt8)", r#"{"s":"","extra":1}"#, "!.extra"),
    ("Tuple(s String, `i j` UInt8)", r#"{"i j":"300"}"#, "!.i j"),
    ("Point", "[1e400,1]", "![]"),
    ("JSON(a UInt8, b.c DateTime64(3))", r#"{"a":1.5}"#, "!.a"),
    (
        "JSON(b.c DateTime64(3))",
        r#"{"b":{"c":1709780400123}}"#,
        r#"{"b":{"c":"2024-03-07 03:00:00.123"}}"#,
    ),
    ("JSON", r#"{"a":{"day":"2024-02-30"}}"#, "!.a.day"),
    ("JSON", r#"{"ids":[9007199254740993,1.5]}"#, "!.ids[]"),
    ("JSON", r#"{"a":[true,2]}"#, "!.a[]"),
    (
        "JSON",
        r#"{"a":[true,2,"x"],"b":[9007199254740993]}"#,
        r#"{"a":[true,2,"x"],"b":[9007199254740993]}"#,
    ),
    ("DateTime", r#""2024-03-01T12:00:00+99:99""#, "!"),
    ("DateTime", "20240301", "!"),
];

/// Those that no block can hold.
const CASES_FOR_THE_SERVER: &[Case] = &[
    ("DateTime", r#""Thu, 07 Mar 2024 03:00:00 GMT""#, "2024-03-07 03:00:00"),
    ("DateTime", r#""07/03/24""#, "2024-03-07 00:00:00"),
    ("Dynamic", "[1,\"a\"]", "[1,'a']"),
    ("Dynamic", "1e400", "!"),
    ("Dynamic", r#"[{"a":9007199254740993},{"a":1.5}]"#, "![].a"),
    ("Variant(Array(UInt8), String)", "[300]", "[300]"),
    ("Variant(Array(Date), String)", r#"["1965-06-01"]"#, "![]"),
    ("Variant(Date, String)", r#""1965-06-01""#, "!"),
    ("Variant(Date, String)", r#""soon""#, "soon"),
    ("Variant(DateTime64(3), String)", "1709780400123", MARCH_7),
    ("Variant(DateTime64(3), UInt64)", "1709780400123", "1709780400123"),
    ("Variant(String, UInt8)", "300", "300"),
    ("QBit(Float32, 2)", "[1e39,1]", "![]"),
];

/// Flushes one row for each case, and returns how many inserts were sent as JSON.
async fn check(cases: &[Case<'_>], settings: Value) -> usize {
    let columns = cases.iter().enumerate().map(|(n, (type_, ..))| format!("c{n} {type_}"));
    let mut rig = Rig::with_columns(&Vec::from_iter(columns).join(", ")).await;
    rig.sink_spec()["settings"] = settings;
    let rows =
        cases.iter().enumerate().map(|(n, (_, json, _))| format!(r#"{{"n":{n},"c{n}":{json}}}"#));
    push(&rig.redis, LIST, &Vec::from_iter(rows.chain([r#"{"n":999}"#.into()]))).await;
    rig.flush.once().await.success();

    let letters = rig.letters().await;
    for (n, case @ (_, _, expected)) in cases.iter().enumerate() {
        let stored = rig
            .sql(&format!("SELECT toString(c{n}) FROM $db.events WHERE n = {n} FORMAT TSVRaw"))
            .await;
        let is_its =
            |it: &&Value| it["element"].as_str().unwrap().starts_with(&format!(r#"{{"n":{n},"#));
        let field = |it: &Value| it["field"].as_str().unwrap().replacen(&format!("c{n}"), "!", 1);
        let found =
            Vec::from_iter(stored.into_iter().chain(letters.iter().filter(is_its).map(field)));
        assert_eq!(found, [*expected], "{case:?}");
    }
    rig.sink.inserts.count_as_json()
}

#[tokio::test]
async fn value_in_a_block_is_stored_as_meant_or_named_in_a_dead_letter() {
    assert_eq!(check(CASES, json!({})).await, 0);
}

#[tokio::test]
async fn value_that_the_server_parses_is_stored_as_meant_or_named_in_a_dead_letter() {
    assert_eq!(check(&[CASES, CASES_FOR_THE_SERVER].concat(), json!({})).await, 1);
}

#[tokio::test]
async fn settings_that_say_what_a_value_means_are_followed() {
    let settings = json!({"date_time_overflow_behavior": "saturate", "input_format_read_datetime_number_as_raw_value": 1});
    let cases = [
        ("DateTime", r#""9999-12-31 23:59:59""#, "2106-02-07 06:28:15"),
        ("Date", r#""2026-13-45""#, "!"),
        ("DateTime64(3)", "157766400000", "1975-01-01 00:00:00.000"),
    ];
    assert_eq!(check(&cases, settings).await, 0);

    let settings = json!({"input_format_json_empty_as_default": 1, "input_format_json_map_as_array_of_tuples": 1});
    let cases = [
        ("Int32 DEFAULT 7", r#""""#, "7"),
        ("Map(String, UInt8)", r#"[{"keys":"a","values":1}]"#, "{'a':1}"),
        ("Map(String, UInt8)", r#"[{"keys":"a","values":300}]"#, "![]"),
    ];
    assert_eq!(check(&cases, settings).await, 1);
}

#[tokio::test]
async fn fields_find_their_columns_as_the_server_matches_them() {
    let mut rig =
        Rig::with_columns("Small UInt8, g Nested(x UInt8), made UInt8 MATERIALIZED 1").await;
    rig.sink_spec()["settings"] = json!({"input_format_import_nested_json": 1});
    let elements = [
        r#"{"small":300}"#,
        r#"{"g":{"x":[300]}}"#,
        r#"{"made":1}"#,
        r#"{"Small":1,"Small":2}"#,
        r#"{"SMALL":3,"g":{"x":[4]}}"#,
    ];
    push(&rig.redis, LIST, &elements).await;
    rig.flush.once().await.success();
    let fields = Vec::from_iter(rig.letters().await.iter().map(|it| it["field"].clone()));
    assert_eq!(fields, ["small", "g.x[]", "made", "Small"]);
    assert_eq!(rig.sql("SELECT Small, g.x FROM $db.events").await, ["3\t[4]"]);
}

#[tokio::test]
async fn batch_that_was_sent_unchecked_is_stored_once_though_its_values_are_read_otherwise_now() {
    let table = "(n UInt64, at DateTime64(3), small UInt8) ENGINE = MergeTree PARTITION BY toYear(at) ORDER BY n";
    let mut rig =
        Rig::clickhouse_with(&[&format!("CREATE TABLE $db.events {table} {DEDUPLICATING}")]).await;
    rig.sink_spec()["settings"] = json!({"date_time_input_format": "basic"});
    let elements = [r#"{"n":0,"at":1709780400123}"#, r#"{"n":1,"at":"2026-13-45"}"#, r#"{"n":2}"#];
    push(&rig.redis, LIST, &elements).await;
    rig.sink.inserts.spoil(1, Fault::Swallowed);
    rig.flush.once().await.failure();

    // This leaves Redis and the table as format 1 has them when the answer to an insert is lost.
    let record = "weir:{buffer}:ledger";
    let ledger: String = rig.redis.query(&["HGET", record, "ledger"]).await;
    let mut ledger: Value = serde_json::from_str(&ledger).unwrap();
    ledger["spans"][0]["state"]["Sent"].as_object_mut().unwrap().remove("leftOut").unwrap();
    rig.redis.query::<()>(&["HSET", record, "format", "1", "ledger", &ledger.to_string()]).await;
    let (segment, rows) = (ledger["segment"].as_str().unwrap(), elements.join("\n"));
    let settings = format!(
        "async_insert = 0, date_time_input_format = 'basic', insert_deduplication_token = '{segment}-0-3'"
    );
    rig.sql(&format!("INSERT INTO $db.events SETTINGS {settings} FORMAT JSONEachRow {rows}")).await;

    rig.flush_all().await;
    rig.assert_flushed(0..3).await;
    assert_eq!(rig.dead().await, 0);
}

#[tokio::test]
async fn earlier_row_of_a_batch_does_not_round_a_later_ones_integers() {
    let rig = Rig::with_columns("j JSON").await;
    let elements = [
        r#"{"j":{"a":[1.5]}}"#,
        r#"{"j":{"a":[9007199254740993]}}"#,
        r#"{"n":1,"j":{"b":[9007199254740993]}}"#,
    ];
    push(&rig.redis, LIST, &elements).await;
    rig.flush.once().await.success();
    assert_eq!(
        rig.sql("SELECT j FROM $db.events ORDER BY n").await,
        [r#"{"a":[1.5]}"#, r#"{"b":[9007199254740993]}"#]
    );
    assert_eq!(rig.letters().await[0]["field"], "j.a[]");
}

#[tokio::test]
async fn ephemeral_column_feeds_its_default() {
    let rig =
        Rig::with_columns("raw String EPHEMERAL, loud String DEFAULT upper(raw), any Dynamic")
            .await;
    for element in [r#"{"n":0,"raw":"block"}"#, r#"{"n":1,"raw":"json","any":1}"#, r#"{"n":2}"#] {
        push(&rig.redis, LIST, &[element]).await;
        rig.flush.once().await.success();
    }
    assert_eq!(rig.sql("SELECT loud FROM $db.events ORDER BY n").await, ["BLOCK", "JSON", ""]);
}

#[tokio::test]
async fn value_that_a_distributed_table_holds_and_its_shard_does_not_is_a_dead_letter() {
    let spread =
        "CREATE TABLE $db.events (n UInt64, v UInt32) ENGINE = Distributed(default, $db, local, n)";
    let rig = Rig::clickhouse_with(&[&create("local", "v UInt8"), spread]).await;
    push(&rig.redis, LIST, &[r#"{"v":300}"#, r#"{"v":255}"#]).await;
    rig.flush_all().await;
    assert_eq!(rig.sql("SELECT v FROM $db.local").await, ["255"]);
    assert_eq!(rig.letters().await[0]["field"], "v");
}
