//! ClickHouse's own users, grants and profiles.

use std::fs;

use serde_json::json;

use super::{
    inserts::Fault,
    rig::{DEDUPLICATING, LIST, ProxiedClickHouse, Rig, Sink, push, rows},
};
use crate::support::{ClickHouse, repository};

fn table(name: &str) -> String {
    format!(
        "CREATE TABLE $db.{name} (n UInt64, text String) ENGINE = MergeTree ORDER BY n {DEDUPLICATING}"
    )
}

fn user(name: &str, profile: &str, grants: &[String]) -> String {
    let grants: String = grants.iter().map(|it| format!("<query>{it}</query>")).collect();
    format!(
        "<{name}><password>pw</password><profile>{profile}</profile><grants>{grants}</grants></{name}>"
    )
}

/// The grants of the manual's block that starts with `comment`.
fn documented_grants(comment: &str) -> Vec<String> {
    let manual = fs::read_to_string(repository("docs/buffer-flush.md")).unwrap();
    let block = manual.lines().skip_while(|line| !line.starts_with(comment)).skip(1);
    let grants: Vec<_> =
        block.map_while(|line| line.strip_suffix(" TO weir;")).map(str::to_owned).collect();
    assert!(!grants.is_empty(), "{comment}");
    grants
}

fn log_in(rig: &mut Rig<ProxiedClickHouse>, name: &str) {
    rig.sink_spec()["username"] = name.into();
    rig.flush.secrets["sink"] = "pw".into();
}

/// A table with a view, for a user whose profile has `settings`.
async fn with_profile(settings: &str) -> Rig<ProxiedClickHouse> {
    let users = user("weir", "own", &["GRANT ALL ON *.*".into()]);
    let options = json!({"users": users, "profiles": format!("<default/><own>{settings}</own>")});
    let view = "CREATE MATERIALIZED VIEW $db.copier TO $db.copies AS SELECT * FROM $db.events";
    let server = ClickHouse::cluster(options).await.remove(0);
    let mut rig = Rig::on_clickhouse(server, &[&table("events"), &table("copies"), view]).await;
    log_in(&mut rig, "weir");
    rig.flush.set(json!({"leaseDuration": "15s"}));
    rig.batches(50_000, 1);
    rig
}

#[tokio::test]
async fn documented_grants_are_enough_for_a_table_a_view_and_two_shards() {
    let [plain, view, spread] =
        ["-- Any table", "-- A view", "-- A Distributed table"].map(documented_grants);
    let users = user("plain", "default", &plain)
        + &user("viewer", "default", &[&plain[..], &view].concat())
        + &user("spreader", "default", &[&plain[..], &spread].concat());
    let mut servers = ClickHouse::cluster(json!({"shards": 2, "users": users})).await;
    let other = servers.remove(1);
    let mut rig = Rig::on_clickhouse(servers.remove(0), &[&table("events")]).await;
    let flush_as = async |rig: &mut Rig<ProxiedClickHouse>, name, numbers| {
        log_in(rig, name);
        rig.push(numbers).await;
        rig.sink.inserts.spoil(1, Fault::ReplyLost);
        let lost = rig.flush.once().await.failure();
        assert!(lost.contains("SinkUnreachable"), "{name}: {lost}");
        rig.flush_all().await;
        assert!(rig.flush.command(&["check", "--connect"]).run().await.success().ends_with("ok\n"));
    };
    flush_as(&mut rig, "plain", 0..100).await;

    rig.sql(&table("totals")).await;
    rig.sql("CREATE MATERIALIZED VIEW $db.totals_view TO $db.totals AS SELECT * FROM $db.events")
        .await;
    flush_as(&mut rig, "viewer", 100..200).await;
    rig.assert_flushed(0..200).await;
    assert_eq!(rig.sql("SELECT count() FROM $db.totals").await, ["100"]);

    rig.sql("DROP TABLE $db.totals_view").await;
    rig.sql("DROP TABLE $db.events").await;
    other.query(&table("events_local")).await;
    rig.sql(&table("events_local")).await;
    rig.sql("CREATE TABLE $db.events AS $db.events_local ENGINE = Distributed(default, $db, events_local, n)").await;
    flush_as(&mut rig, "spreader", 0..100).await;
    rig.assert_flushed(0..100).await;
}

#[tokio::test]
async fn view_that_the_user_cannot_see_is_never_taken_for_safe() {
    let grants = documented_grants("-- Any table");
    let narrow = Vec::from_iter(grants.iter().filter(|it| !it.contains("*.*")).cloned());
    let users = user("wide", "default", &grants) + &user("narrow", "default", &narrow);
    let server = ClickHouse::cluster(json!({"users": users})).await.remove(0);
    let target = "CREATE TABLE $db.copies (n UInt64) ENGINE = MergeTree ORDER BY n";
    let view = "CREATE MATERIALIZED VIEW $db.copier TO $db.copies AS SELECT n FROM $db.events";
    let mut rig = Rig::on_clickhouse(server, &[&table("events"), target, view]).await;
    for (name, advice) in [("narrow", "GRANT SHOW TABLES ON *.*"), ("wide", "GRANT SHOW ON")] {
        log_in(&mut rig, name);
        let said = rig.flush.command(&["check", "--connect"]).run().await.output();
        assert!(said.contains(advice) && !said.contains(": ok"), "{name}: {said}");
    }
}

#[tokio::test]
async fn password_with_no_username_is_that_of_the_user_default() {
    let mut rig = Rig::clickhouse().await;
    rig.sink_spec().as_object_mut().unwrap().remove("username");
    // This engine's `default` has an empty password, so the login itself is looked at.
    rig.flush.secrets["sink"] = "pw".into();
    rig.flush.once().await.failure();
    assert_eq!(rig.sink.inserts.last_login().unwrap(), "Basic ZGVmYXVsdDpwdw==");
}

#[tokio::test]
async fn profile_that_splits_blocks_does_not_let_a_bad_row_double_its_neighbours() {
    let splitting = "<use_strict_insert_block_limits>1</use_strict_insert_block_limits>\
        <max_insert_block_size_bytes>100000</max_insert_block_size_bytes>\
        <input_format_max_block_size_bytes>100000</input_format_max_block_size_bytes>";
    let rig = with_profile(splitting).await;
    push(
        &rig.redis,
        LIST,
        &[rows(0..19_000), vec![r#"{"n":"x"}"#.into()], rows(19_000..20_000)].concat(),
    )
    .await;
    rig.flush_all().await;
    rig.assert_flushed(0..20_000).await;
}

#[tokio::test]
async fn profile_that_keeps_part_of_a_cut_upload_loses_no_row() {
    let rig =
        with_profile("<input_format_connection_handling>1</input_format_connection_handling>")
            .await;
    let noisy = |n: u64| format!(r#"{{"n":{n},"text":"{}"}}"#, blake3::hash(&n.to_le_bytes()));
    push(&rig.redis, LIST, &Vec::from_iter((0..50_000).map(noisy))).await;
    rig.sink.inserts.spoil(1, Fault::Cut);
    rig.flush_all().await;
    rig.assert_flushed(0..50_000).await;
}

#[tokio::test]
async fn profile_that_cuts_results_short_hides_no_view_and_no_row() {
    let cutting = "<limit>1</limit><max_result_rows>100</max_result_rows><result_overflow_mode>break</result_overflow_mode>";
    let rig = with_profile(cutting).await;
    rig.push(0..100).await;
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.flush_all().await;
    rig.assert_flushed(0..100).await;
    assert_eq!(rig.sql("SELECT count() FROM $db.copies").await, ["100"]);
}

#[tokio::test]
async fn setting_that_cannot_be_pinned_is_refused_by_name() {
    let name = "use_strict_insert_block_limits";
    let fixed =
        format!("<{name}>1</{name}><constraints><{name}><readonly/></{name}></constraints>");
    let mut rig = with_profile(&fixed).await;
    rig.push(0..10).await;
    let refusal = rig.flush.command(&["check", "--connect"]).run().await.failure();
    assert!(refusal.contains("SinkCannotDeduplicate") && refusal.contains(name), "{refusal}");

    rig.sink_spec()["username"] = ClickHouse::USER.into();
    rig.flush.secrets["sink"] = rig.sink.server.password().into();
    rig.sql("ALTER TABLE $db.copies MODIFY SETTING async_insert = true").await;
    let refusal = rig.flush.once().await.failure();
    assert!(
        refusal.contains("SinkCannotDeduplicate") && refusal.contains("async_insert"),
        "{refusal}"
    );
    assert_eq!(rig.sink.inserts.count(), 0);
    rig.sql(refusal.split_once('\n').unwrap().1).await;
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;
}

#[tokio::test]
async fn shard_whose_own_profile_turns_deduplication_off_doubles_nothing() {
    let off = "<insert_deduplicate>0</insert_deduplicate><deduplicate_insert>disable</deduplicate_insert>";
    let fixed = "<constraints><deduplicate_insert><readonly/></deduplicate_insert></constraints>";
    for (constraints, said, rows) in
        [("", "100 rows committed", 100), (fixed, "A shard keeps deduplicate_insert", 0)]
    {
        let options = json!({
            "shards": 2, "users": user("weir", "own", &["GRANT ALL ON *.*".into()]),
            "profiles": format!("<default>{off}{constraints}</default><own><insert_deduplicate>1</insert_deduplicate><deduplicate_insert>enable</deduplicate_insert></own>"),
        });
        let mut servers = ClickHouse::cluster(options).await;
        servers[1].query(&table("part")).await;
        let spread =
            "CREATE TABLE $db.events AS $db.part ENGINE = Distributed(default, $db, part, n)";
        let mut rig = Rig::on_clickhouse(servers.remove(0), &[&table("part"), spread]).await;
        log_in(&mut rig, "weir");
        rig.push(0..100).await;
        rig.sink.inserts.spoil(1, Fault::ReplyLost);
        rig.flush.once().await.failure();
        let output = rig.flush.once().await.output();
        assert!(output.contains(said), "{output}");
        assert_eq!(rig.sink.numbers().await.len(), rows);
    }
}
