//! The objects that the operator makes for a resource, and those that it leaves alone.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    RESOURCE, World, message,
    stand_in::{CHILD, DEPLOYMENT},
};

fn image(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]["image"]
}

#[tokio::test]
async fn worker_is_a_restricted_pod_with_rights_to_its_own_objects_alone() {
    let world = World::start().await;
    let enforce = "pod-security.kubernetes.io/enforce=restricted";
    world.plane.run(&["label", "namespace/default", enforce]).await;
    let _operator = world.pods_operator().await;
    world.apply_with_password().await;
    world.edit(json!({"workers": {"scratch": {"size": "1Gi", "storageClassName": "fast"}}})).await;
    let uid = world.ready("WorkerStarting").await["metadata"]["uid"].take();

    let pod = world.create_pod("one").await;

    let volumes = &pod["spec"]["volumes"];
    assert_eq!(volumes[0]["ephemeral"]["volumeClaimTemplate"]["spec"]["storageClassName"], "fast");
    assert_eq!(volumes[1]["secret"]["secretName"], "redis");
    assert_eq!(volumes[1]["secret"]["optional"], true);
    for kind in ["deployment", "serviceaccount", "role", "rolebinding", "workerreport"] {
        let child = world.plane.get(&format!("{kind}/{CHILD}")).await;
        assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], uid);
    }
    let account = format!("--as=system:serviceaccount:default:{CHILD}");
    for (verb, object, allowed) in [
        ("watch", RESOURCE, true),
        ("patch", RESOURCE, false),
        ("get", "cohortsync/other", false),
        ("patch", "workerreport/other-cohortsync", false),
        ("get", "secret/redis", false),
    ] {
        let answer = world.plane.attempt(&["auth", "can-i", verb, object, &account], "").await;
        assert_eq!(answer.status.success(), allowed, "{verb} {object}");
    }
}

#[tokio::test]
async fn drift_is_repaired_and_what_others_own_is_kept() {
    let world = World::start().await;
    let _operator = world.pods_operator().await;
    world.apply().await;
    world.ready("WorkerStarting").await;

    world.plane.run(&["scale", DEPLOYMENT, "--replicas=3"]).await;
    world.plane.run(&["rollout", "restart", DEPLOYMENT]).await;
    world.plane.run(&["set", "image", DEPLOYMENT, "worker=other"]).await;

    let repaired = world.until(DEPLOYMENT, |it| image(it) == "weir:test").await;
    assert_eq!(repaired["spec"]["replicas"], 3);
    let annotations = &repaired["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string());

    world.plane.run(&["label", DEPLOYMENT, "weir.dev/kind-"]).await;
    world.until(DEPLOYMENT, |it| it["metadata"]["labels"]["weir.dev/kind"] == "cohortsync").await;
    world.plane.run(&["label", DEPLOYMENT, "weir.dev/name-"]).await;
    world.until(DEPLOYMENT, |it| it["metadata"]["labels"]["weir.dev/name"].is_string()).await;
    let role = format!("role/{CHILD}");
    world.plane.run(&["delete", &role, "--wait=false"]).await;
    world.until(&role, |_| true).await;

    world.edit(json!({"interval": "5m", "workers": {"replicas": 0}})).await;
    world.ready("ScaledToZero").await;
    assert_eq!(world.plane.get(DEPLOYMENT).await["spec"]["template"], repaired["spec"]["template"]);
}

#[tokio::test]
async fn restarted_operator_writes_nothing_when_all_is_right() {
    let world = World::start().await;
    let mut operator = world.pods_operator().await;
    world.apply_with_password().await;
    world.ready("WorkerStarting").await;
    world.until("events", |events| events["items"] != json!([])).await;
    operator.terminate().await.success();
    let before = world.plane.writes().len();

    let _operator = world.pods_operator().await;

    world.assert_no_api_writes(Duration::from_secs(3), before).await;
}

#[tokio::test]
async fn field_that_was_added_while_no_operator_ran_is_removed() {
    let world = World::start().await;
    let mut operator = world.pods_operator().await;
    world.apply().await;
    world.ready("WorkerStarting").await;
    operator.kill();
    world.plane.patch(DEPLOYMENT, json!({"spec": {"paused": true, "replicas": 3}})).await;

    let _operator = world.pods_operator().await;

    let repaired = world.until(DEPLOYMENT, |it| it["spec"]["paused"].is_null()).await;
    assert_eq!(repaired["spec"]["replicas"], 3);
}

#[tokio::test]
async fn object_of_the_same_name_is_left_alone_until_it_goes() {
    let world = World::start().await;
    let account = format!("serviceaccount/{CHILD}");
    world.plane.run(&["create", "serviceaccount", CHILD]).await;
    let theirs = world.plane.get(&account).await;
    let _operator = world.pods_operator().await;

    world.apply().await;

    let stalled = world.plane.wait_for(RESOURCE, "Stalled", "NameTaken").await;
    assert!(message(&stalled, "Stalled").contains(&format!("ServiceAccount {CHILD}")));
    assert_eq!(world.plane.get(&account).await, theirs);
    let bindings = world.plane.run(&["get", "rolebindings,deployments", "--output=name"]).await;
    assert!(!bindings.contains(CHILD), "{bindings}");

    world.plane.run(&["delete", &account, "--wait=false"]).await;
    world.ready("WorkerStarting").await;

    // Nothing collects garbage here, so the children outlive their resource.
    world.plane.run(&["delete", RESOURCE]).await;
    world.apply().await;
    assert!(message(&world.ready("WorkerStarting").await, "Ready").contains("garbage collector"));
}

#[tokio::test]
async fn deployment_that_the_api_server_refuses_is_reported_until_the_spec_is_mended() {
    let world = World::start().await;
    let _operator = world.pods_operator().await;
    world.apply().await;

    let resources = json!({"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}});
    world.edit(json!({"workers": {"resources": resources}})).await;
    let stalled = world.plane.wait_for(RESOURCE, "Stalled", "WorkerRefused").await;
    assert!(message(&stalled, "Stalled").contains("memory limit"), "{stalled}");

    world.edit(json!({"workers": null})).await;
    world.ready("WorkerStarting").await;
}
