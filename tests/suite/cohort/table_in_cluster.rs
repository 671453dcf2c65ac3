//! A table's cohorts in status, and the commands that name one of them.

use serde_json::json;

use super::table::Table;
use crate::support::{ControlPlane, condition, members};

const RESOURCE: &str = "cohortsync/a";

#[tokio::test]
async fn status_stays_small_and_each_command_reaches_one_cohort() {
    let (plane, mut table) = tokio::join!(ControlPlane::with_crds(), Table::start(1100));
    table
        .postgres
        .execute("delete from people where cohort_id > 2 and user_id <> 'user-' || cohort_id")
        .await;
    table.sync.set(json!({"interval": "1h", "history": {}}));
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    let weir = async |command: &str, more: &[&str]| {
        plane.weir(&[&[command, RESOURCE], more].concat()).run().await
    };
    plane.apply(&table.sync.text()).await;

    let status = plane.wait_for(RESOURCE, "Ready", "True").await["status"].take();
    assert_eq!(
        (&status["cohortCounts"], &status["members"]),
        (&json!({"Synced": 1100}), &json!(1498))
    );
    assert_eq!(status["cohorts"].as_array().unwrap().len(), 50);
    assert!(weir("status", &[]).await.success().contains("50 of 1100 cohorts"));
    let all = weir("status", &["--cohorts"]).await.success();
    assert_eq!(all.lines().count(), 1101);
    assert!(all.lines().any(|line| line.split_whitespace().eq(["2", "200", "Synced"])), "{all}");

    table.postgres.execute("delete from people where user_id = 'user-100'").await;
    assert!(weir("sync", &["--cohort=1"]).await.success().contains("1 removed"));
    table.indexes(2).assert_equal(&members(2..202)).await;
    assert!(weir("sync", &["--cohort=nobody"]).await.failure().contains("No cohort has the id"));

    table.postgres.execute("delete from people where cohort_id = 2 and user_id <> 'user-2'; update cohorts set version = 2 where id = 2").await;
    assert!(weir("sync", &[]).await.failure().contains("RemovalHeld"));
    let held = plane.get(RESOURCE).await["status"]["cohorts"][0]["heldDigest"]
        .as_str()
        .unwrap()
        .to_owned();
    let diff = weir("diff", &[]).await.success();
    assert!(
        diff.contains("199 to remove") && diff.contains(&held) && diff.contains("Unchanged: 1099"),
        "{diff}"
    );
    assert!(!plane.get(RESOURCE).await.to_string().contains("user-"));
    weir("approve", &["--cohort=1"]).await.failure();
    weir("approve", &["--cohort=2", "0123"]).await.failure();
    weir("approve", &["--cohort=2"]).await.success();
    table.indexes(2).assert_equal(&members([2])).await;
    plane.wait_for(RESOURCE, "Ready", "True").await;

    weir("rollback", &["--cohort=2"]).await.success();
    table.indexes(2).assert_equal(&members(2..202)).await;
    let stalled = plane.wait_for(RESOURCE, "Stalled", "True").await;
    assert_eq!(condition(&stalled, "Stalled")["reason"], "RollbackHeld");
    assert!(weir("status", &["--cohort=2"]).await.success().contains("rolled back"));
    weir("approve", &[stalled["status"]["awaitingApproval"][0].as_str().unwrap()]).await.success();
    table.indexes(2).assert_equal(&members([2])).await;

    table.redis.query::<()>(&["DEL", "a:member:user-900"]).await;
    weir("verify", &["--cohort=901"]).await.success();
    weir("verify", &["--cohort=900", "--repair"]).await.success();
    table.indexes(900).assert_equal(&members([900])).await;

    table.postgres.execute("alter table cohorts rename to gone").await;
    assert!(weir("sync", &[]).await.failure().contains("\"cohorts\" does not exist"));
}
