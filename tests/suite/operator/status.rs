//! The status contract, with workers in the operator's process.

use std::time::Duration;

use serde_json::json;

use super::{RESOURCE, World, message};
use crate::support::{condition, ensure, eventually};

#[tokio::test]
async fn resource_is_unseen_until_an_operator_makes_it_ready_and_safe() {
    let world = World::start().await;
    world.apply().await;
    assert_eq!(world.plane.get(RESOURCE).await["status"], json!({"observedGeneration": -1}));

    let _operator = world.in_process_operator();

    let object = world.ready("True").await;
    world.indexes().assert_equal(&["ann", "bob"]).await;
    let worker = json!({"pod": "in-process", "generation": 1, "role": "Active"});
    assert_eq!(object["status"]["workers"], json!([worker]));
    assert_eq!(object["status"]["observedGeneration"], 1);
    assert_eq!(object["status"]["conditions"].as_array().unwrap().len(), 2);
    let table = world.plane.run(&["get", "weir"]).await;
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "READY", "SAFE", "MEMBERS", "AGE", "MESSAGE"]);
    assert_eq!(rows[1][..4], ["cohortsync.weir.dev/audiences", "True", "True", "2"]);
    assert_eq!(rows[1][5..].join(" "), message(&object, "Ready"));
}

#[tokio::test]
async fn steady_state_makes_no_api_writes() {
    let world = World::start().await;
    let _operator = world.in_process_operator();
    world.apply().await;
    world.ready("True").await;
    world.refreshes().await;

    // Longer than the gap at which a worker passes on its figures.
    world.assert_no_api_writes(Duration::from_secs(35), world.plane.writes().len()).await;
}

#[tokio::test]
async fn undecodable_resource_is_stalled_and_stops_no_other() {
    let world = World::start().await;
    // As after a downgrade: the stored resource has a value that this release does not know.
    let choices = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/publish/enum";
    let patch = json!([{"op": "remove", "path": choices}]).to_string();
    world.plane.run(&["patch", "crd/cohortsyncs.weir.dev", "--type=json", "-p", &patch]).await;
    let mut odd = world.manifest("a-odd");
    odd["spec"]["publish"] = "Telepathic".into();
    eventually("the looser schema to be served", async || {
        let outcome = world.plane.try_apply(&odd.to_string()).await;
        ensure(outcome.status.success(), outcome.stderr)
    })
    .await;
    world.apply().await;

    let _operator = world.in_process_operator();

    world.ready("True").await;
    let stalled = world.plane.wait_for("cohortsync/a-odd", "Stalled", "InvalidSpec").await;
    assert!(message(&stalled, "Stalled").contains("spec.publish"), "{stalled}");
    world.plane.patch("cohortsync/a-odd", json!({"spec": {"publish": "Incremental"}})).await;
    world.plane.wait_for("cohortsync/a-odd", "Ready", "True").await;
}

#[tokio::test]
async fn suspended_resource_does_no_work_until_it_is_resumed() {
    let world = World::start().await;
    let _operator = world.in_process_operator();
    world.apply().await;
    world.ready("True").await;

    world.edit(json!({"suspend": true})).await;
    let object = world.ready("Suspended").await;
    assert_eq!(condition(&object, "Safe")["status"], "Unknown");
    assert_eq!(object["status"]["conditions"].as_array().unwrap().len(), 2);
    world.exports.put("/vip", "ann\ncat\n");
    world.assert_source_is_left_alone().await;

    world.edit(json!({"suspend": false})).await;
    world.ready("True").await;
    world.indexes().wait_until_equal(&["ann", "cat"]).await;
}

#[tokio::test]
async fn annotation_reaches_the_worker_and_is_echoed() {
    let world = World::start().await;
    let _operator = world.in_process_operator();
    world.apply().await;
    world.edit(json!({"interval": "1h"})).await;
    world.ready("True").await;
    world.exports.put("/vip", "ann\ncat\n");

    world.plane.run(&["annotate", RESOURCE, "weir.dev/sync=now"]).await;

    eventually("the request to be echoed", async || {
        let status = &world.plane.get(RESOURCE).await["status"];
        ensure(status["lastHandledSync"] == "now", status)
    })
    .await;
    world.indexes().assert_equal(&["ann", "cat"]).await;
}

#[tokio::test]
async fn worker_stops_at_zero_replicas_and_with_its_resource_and_the_data_stays() {
    let world = World::start().await;
    let _operator = world.in_process_operator();
    world.apply().await;
    world.ready("True").await;

    world.edit(json!({"workers": {"replicas": 0}})).await;
    assert!(world.ready("ScaledToZero").await["status"]["members"].is_null());
    world.edit(json!({"workers": null})).await;
    world.ready("True").await;

    world.plane.run(&["delete", RESOURCE]).await;
    eventually("the worker to disconnect", async || {
        let clients: String = world.redis.query(&["CLIENT", "LIST"]).await;
        ensure(clients.lines().count() == 1, clients)
    })
    .await;
    world.assert_source_is_left_alone().await;
    world.indexes().assert_equal(&["ann", "bob"]).await;
}
