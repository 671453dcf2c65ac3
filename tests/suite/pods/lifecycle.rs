//! A resource from `kubectl apply` to `kubectl delete`.

use std::time::Duration;

use serde_json::json;

use super::{AUDIENCES, Scene, incarnations};
use crate::support::{
    Indexes, Node, PATIENCE, consistently, ensure, eventually, eventually_within, lines, members,
};

const MILLION: usize = 1_000_000;

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn a_million_members_stay_exact_through_a_change_and_a_lost_pod() {
    let node = Node::shared("million").await;
    let mut scene = Scene::new(&node).await;
    scene.publish(members(0..MILLION));
    node.expose("redis", scene.redis.port()).await;
    let mut manifest = scene.manifest();
    manifest["spec"]["redis"]["url"] = json!(format!("redis://redis:{}", scene.redis.port()));

    node.apply(&manifest.to_string()).await;
    node.run(&["wait", AUDIENCES, "--for=condition=Ready", "--timeout=240s"]).await;
    scene.indexes().assert_equal(&scene.members).await;

    scene.publish(members(10_000..MILLION + 20_000));
    scene.wait_until_synced().await;

    // Pausing writes holds the refresh part of the way through, however long the deletion takes.
    let before = scene.members.len();
    scene.publish(members(10_000..MILLION + 300_000));
    eventually("the refresh to begin writing", async || {
        ensure(scene.indexes().count().await > before, "no new member")
    })
    .await;
    scene.redis.query::<()>(&["CLIENT", "PAUSE", "120000", "WRITE"]).await;
    assert!(scene.indexes().count().await < scene.members.len(), "the refresh had finished");
    let lost = incarnations(&node).await;
    // The next worker finds a version without any of the members that were being added.
    scene.publish(members(0..MILLION));
    node.run(&["delete", "pods", "--all", "--now"]).await;
    scene.redis.query::<()>(&["CLIENT", "UNPAUSE"]).await;

    scene.wait_until_synced().await;
    node.wait_for(AUDIENCES, "Ready", "True").await;
    assert_ne!(incarnations(&node).await, lost);
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn a_spec_edit_reaches_the_running_pod() {
    let node = Node::shared("edit").await;
    let scene = Scene::new(&node).await;
    node.apply(&scene.manifest().to_string()).await;
    node.wait_for(AUDIENCES, "Ready", "True").await;
    let before = incarnations(&node).await;

    let beta = members(500..1500);
    scene.exports.put("/beta", lines(&beta));
    let cohorts = [scene.cohort("premium"), scene.cohort("beta")];
    node.patch(AUDIENCES, json!({"spec": {"interval": "2s", "cohorts": cohorts}})).await;

    node.wait_for(AUDIENCES, "Ready", "True").await;
    Indexes::new(&scene.redis, "audiences", "beta").assert_equal(&beta).await;
    scene.indexes().assert_equal(&scene.members).await;
    assert_eq!(incarnations(&node).await, before);
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn deleting_a_resource_removes_its_pods_and_keeps_its_data() {
    let node = Node::shared("delete").await;
    let mut scene = Scene::new(&node).await;
    node.apply(&scene.manifest().to_string()).await;
    node.wait_for(AUDIENCES, "Ready", "True").await;

    node.run(&["delete", AUDIENCES]).await;

    // The garbage collector takes up to half a minute to learn of a new CRD.
    let kinds = "deployments,serviceaccounts,roles,rolebindings,workerreports,pods";
    eventually_within(2 * PATIENCE, "everything that the resource owned to go", async || {
        let left = node.run(&["get", kinds, "--output=name"]).await;
        ensure(!left.contains("audiences"), left)
    })
    .await;
    scene.indexes().assert_equal(&scene.members).await;

    scene.publish(members(100..1200));
    node.apply(&scene.manifest().to_string()).await;
    scene.wait_until_synced().await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn a_settled_operator_and_worker_make_no_api_writes() {
    let node = Node::shared("steady").await;
    let scene = Scene::new(&node).await;
    node.apply(&scene.manifest().to_string()).await;
    eventually("status to show the load", async || {
        let status = node.wait_for(AUDIENCES, "Ready", "True").await["status"].take();
        ensure(status["cohorts"][0]["members"] == scene.members.len(), status)
    })
    .await;
    let refreshes = || scene.exports.requests("/premium").len();
    // The Events of the last transition may still be on their way.
    let soon = refreshes() + 3;
    eventually("three more refreshes", async || ensure(refreshes() >= soon, refreshes())).await;
    let (settled, refreshed) = (node.writes_by_weir().len(), refreshes());
    assert!(settled > 0, "the audit log misses Weir's writes");

    // Longer than the 30 seconds for which a figure in status may lag.
    consistently(Duration::from_secs(35), "no API write", async || {
        let writes = node.writes_by_weir().split_off(settled);
        ensure(writes.is_empty(), format!("{writes:#?}"))
    })
    .await;
    assert!(refreshes() > refreshed, "the worker had stopped");
}
