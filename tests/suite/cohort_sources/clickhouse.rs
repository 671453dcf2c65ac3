//! The `clickhouse` source, and cohorts from a table in ClickHouse.

use serde_json::{Value, json};

use super::rig::{PLANTED, Rig};
use crate::support::{ClickHouse, Indexes, Manifest, members};

/// A user who may only read, and one whose profile cuts answers short without a word.
async fn start() -> (Rig, ClickHouse) {
    let user = |name: &str| {
        format!("<{name}><password>{PLANTED}</password><profile>{name}</profile></{name}>")
    };
    let profiles = "<default/><reader><readonly>1</readonly></reader>\
        <capped><max_rows_to_group_by>10</max_rows_to_group_by><group_by_overflow_mode>any</group_by_overflow_mode></capped>";
    let options = json!({"users": user("reader") + &user("capped"), "profiles": profiles});
    let (mut rig, mut servers) = tokio::join!(Rig::start(), ClickHouse::cluster(options));
    rig.secret("keys", json!({"password": PLANTED}));
    (rig, servers.remove(0))
}

fn login(server: &ClickHouse, user: &str, query: &str) -> Value {
    json!({"url": server.url(), "username": user, "passwordSecretRef": {"name": "keys", "key": "password"}, "query": query})
}

#[tokio::test]
async fn values_arrive_as_text_and_an_error_in_mid_answer_changes_nothing() {
    let (rig, server) = start().await;
    let query = |text: &str| json!({"clickhouse": login(&server, "reader", text)});
    let cases: [(&str, &[&str]); 3] = [
        ("SELECT toUInt64(18446744073709551615);\n", &["18446744073709551615"]),
        (
            r#"SELECT arrayJoin(['a\\b', NULL, '\\N', 'Code: 1. "x"/']) -- why"#,
            &[r"a\b", r"\N", "Code: 1. \"x\"/"],
        ),
        ("WITH 7 AS n SELECT n SETTINGS limit = 0", &["7"]),
    ];
    for (text, model) in cases {
        rig.check(&query(text)).await.success();
        rig.assert_loads(&query(text), model).await;
    }
    rig.assert_loads(
        &query("SELECT concat('user-', toString(number)) FROM numbers(30000)"),
        &members(0..30_000),
    )
    .await;

    for (text, reason, words) in [
        (
            "SELECT number + throwIf(number = 400000, 'out of luck') FROM numbers(500000)",
            "SourceRefused",
            "out of luck",
        ),
        ("SELECT 1 SETTINGS read_overflow_mode='break'", "InvalidSpec", "leave rows out"),
        ("SELECT id FROM nowhere", "SourceNotFound", "nowhere"),
        ("SELECT 1, 2", "SourceInvalid", "2 columns"),
        ("SELECT unhex('ff')", "SourceInvalid", "row 1"),
        ("DROP DATABASE analytics", "SourceRefused", "Syntax error"),
    ] {
        rig.assert_fails(&query(text), reason, words).await;
    }
    let grouped = "SELECT toString(number) AS n FROM numbers(200000) GROUP BY n";
    rig.assert_fails(
        &json!({"clickhouse": login(&server, "capped", grouped)}),
        "SourceRefused",
        "GROUP BY",
    )
    .await;
    rig.assert_fails(
        &json!({"clickhouse": login(&server, "nobody", "SELECT 1")}),
        "SourceAuthFailed",
        "login",
    )
    .await;
    rig.check(&query("SELECT 1, 2")).await.failure();
}

#[tokio::test]
async fn table_in_clickhouse_binds_each_id_and_skips_unchanged_versions() {
    let (rig, server) = start().await;
    let hostile = r"x' OR 1 -- \N \t {cohort:String} &a=+%";
    let quoted = hostile.replace('\\', r"\\").replace('\'', r"\'");
    server
        .query("CREATE TABLE $db.people (cohort String, version UInt8, id String) ENGINE = Memory")
        .await;
    server
        .query(&format!(
            "INSERT INTO $db.people VALUES ('a', 1, 'ann'), ('b', 1, 'bob'), ('{quoted}', 1, 'eve')"
        ))
        .await;
    let mut queries = login(
        &server,
        "reader",
        "SELECT cohort, max(version) FROM analytics.people GROUP BY cohort",
    );
    queries["membersQuery"] =
        "SELECT id FROM analytics.people WHERE cohort = {cohort:String}".into();
    let spec = json!({"redis": {"url": rig.redis.url()}, "cohortsFrom": {"clickhouse": queries}});
    let mut sync = Manifest::new("CohortSync", spec);
    sync.secrets = json!({"password": PLANTED});
    sync.command(&["check", "--connect"]).run().await.success();
    sync.once().await.success();

    server.query("INSERT INTO $db.people VALUES ('a', 2, 'amy'), ('b', 1, 'ben')").await;
    sync.once().await.success();

    for (id, model) in [("a", &["ann", "amy"][..]), ("b", &["bob"]), (hostile, &["eve"])] {
        Indexes::new(&rig.redis, "a", id).assert_equal(model).await;
    }
}
