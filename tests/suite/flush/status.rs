//! What status, Events, metrics and the commands say of a buffer.

use serde_json::json;

use super::rig::{LIST, Rig, push, row};
use crate::support::{ControlPlane, condition, ensure, eventually};

const RESOURCE: &str = "bufferflush/a";

#[tokio::test]
async fn status_follows_an_unsafe_table_and_dead_letters_go_through_the_worker() {
    let (plane, rig) = tokio::join!(ControlPlane::with_crds(), Rig::clickhouse());
    let window = "ALTER TABLE $db.events MODIFY SETTING non_replicated_deduplication_window";
    rig.sql(&format!("{window} = 0")).await;
    push(&rig.redis, LIST, &["private junk", &row(0)]).await;
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.flush.text()).await;
    let refused = plane.wait_for(RESOURCE, "Safe", "False").await;
    assert_eq!(condition(&refused, "Safe")["reason"], "SinkCannotDeduplicate");
    assert_eq!(refused["status"]["backlog"], 2);
    assert!(refused["status"]["oldestRowTime"].is_string());

    rig.sql(&format!("{window} = 100")).await;
    plane.wait_for(RESOURCE, "Ready", "True").await;
    rig.assert_flushed(0..1).await;
    eventually("an Event for the dead letter", async || {
        let reasons = plane.run(&["get", "events", "--output=jsonpath={.items[*].reason}"]).await;
        ensure(reasons.contains("DeadLettered"), &reasons)
    })
    .await;
    let status = plane.get(RESOURCE).await["status"].take();
    assert_eq!([&status["deadLetters"], &status["committedRows"], &status["backlog"]], [1, 1, 0]);

    let exported = plane.weir(&["dead-letters", "export", RESOURCE]).run().await.success();
    assert!(exported.contains("private junk"), "{exported}");
    assert!(!plane.get(RESOURCE).await.to_string().contains("private junk"));
    let running = plane.weir(&["hand-back", RESOURCE]).run().await.failure();
    assert!(running.contains("spec.suspend"), "{running}");
    plane.patch(RESOURCE, json!({"spec": {"suspend": true}})).await;
    plane.wait_for(RESOURCE, "Ready", "Suspended").await;
    plane.weir(&["hand-back", RESOURCE]).run().await.success();
}

#[tokio::test]
async fn metrics_show_the_backlog_the_commits_and_the_dead_letters() {
    let rig = Rig::clickhouse().await;
    rig.sink.inserts.set_down(true);
    push(&rig.redis, LIST, &["junk", &row(0), &row(1)]).await;
    let (_worker, metrics) = rig.flush.serve_with_metrics();
    metrics.wait_for("weir_flush_backlog_rows", 3).await;
    rig.sink.inserts.set_down(false);
    metrics.wait_for("weir_flush_committed_rows_total", 2).await;
    metrics.wait_for("weir_flush_dead_letters", 1).await;
    metrics.wait_for("weir_flush_oldest_row_age_seconds", 0).await;
}

#[tokio::test]
async fn second_resource_is_refused_until_it_is_told_to_take_over() {
    let mut rig = Rig::postgres().await;
    rig.flush_all().await;
    rig.push(0..10).await;
    rig.flush.resource["metadata"]["name"] = "b".into();
    assert!(rig.flush.once().await.failure().contains("OwnedElsewhere"));
    assert_eq!(rig.waiting().await, 10);
    rig.flush.annotate("weir.dev/take-over", "default/a");
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;
}

#[tokio::test]
async fn every_statement_for_a_table_with_many_views_is_printed_whole_and_works() {
    let (plane, rig) = tokio::join!(ControlPlane::with_crds(), Rig::clickhouse());
    for number in 0..6 {
        let view = format!("$db.daily_totals_by_customer_and_region_{number}");
        rig.sql(&format!("CREATE MATERIALIZED VIEW {view} ENGINE = MergeTree ORDER BY n AS SELECT n FROM $db.events")).await;
    }
    rig.sql("ALTER TABLE $db.events MODIFY SETTING non_replicated_deduplication_window = 0").await;
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.flush.text()).await;
    let refused = plane.wait_for(RESOURCE, "Ready", "SinkCannotDeduplicate").await;
    let message = condition(&refused, "Ready")["message"].as_str().unwrap();
    assert!(message.ends_with("print all 7 fixes."), "{message}");

    let status = plane.weir(&["status", RESOURCE]).run().await.success();
    let check = rig.flush.command(&["check", "--connect"]).run().await.failure();
    let script = |said: &str| {
        let lines =
            said.lines().filter(|line| line.starts_with("-- ") || line.starts_with("ALTER"));
        lines.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(script(&status), script(&check));
    assert_eq!(script(&status).iter().filter(|line| line.contains("and_region_")).count(), 6);
    for statement in script(&status).chunks(2) {
        rig.sql(&statement.join("\n")).await;
    }
    let ready = plane.wait_for(RESOURCE, "Ready", "True").await;
    assert!(ready["status"]["statements"].is_null());
}
