//! FlagRollout on real workloads.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::flag_observer::Observer;
use crate::support::{Node, repository, two_flags, workload};

const ROLLOUT: &str = "flagrollout/r";
const APP: [(&str, &str); 1] = [("Deployment", "app")];

async fn deploy(node: &Node, workload: &Value) {
    node.load_app().await;
    node.apply(&workload.to_string()).await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn upgrade_then_metadata_then_cleanup_and_back_across_three_kinds_of_workload() {
    let node = Node::shared("flag-order").await;
    let (observer, targets) =
        (Observer::start(&node).await, [APP[0], ("StatefulSet", "set"), ("DaemonSet", "daemon")]);
    for (kind, name) in targets {
        deploy(&node, &workload(kind, name, 1, &[])).await;
    }
    node.apply(&two_flags("Manage", &targets, 2).to_string()).await;
    node.wait_for(ROLLOUT, "Enforced", "True").await;
    for (kind, name) in targets {
        node.wait_for_flag(0, "Blocked", &format!("{kind} {name} has version 1, below 2")).await;
        node.run(&["set", "image", &format!("{kind}/{name}"), "app=localhost/app:2"]).await;
        node.run(&["rollout", "status", &format!("{kind}/{name}"), "--timeout=60s"]).await;
    }
    node.wait_for_flag(0, "On", "").await;
    node.wait_for_flag(1, "On", "").await;

    node.apply(&two_flags("Manage", &targets, 0).to_string()).await;
    node.wait_for_flag(1, "Off", "").await;
    node.wait_for_flag(0, "Off", "").await;
    node.wait_for(ROLLOUT, "Ready", "True").await;
    observer.assert_in_order();
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn slow_pod_pause_crash_loop_and_no_pods_each_hold_the_next_flag_and_are_named() {
    let node = Node::shared("flag-holds").await;
    let (observer, mut app) = (Observer::start(&node).await, workload("Deployment", "app", 1, &[]));
    app["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 600.into();
    app["spec"]["template"]["spec"]["containers"][0]["command"] =
        json!(["sh", "-c", "until [ -e /dev/shm/end ]; do sleep 0.2; done"]);
    deploy(&node, &app).await;
    node.run(&["rollout", "status", "deployment/app", "--timeout=60s"]).await;
    let slow = node.run(&["get", "pods", "--output=jsonpath={.items[0].metadata.name}"]).await;
    node.apply(&two_flags("Manage", &APP, 2).to_string()).await;

    node.run(&["rollout", "pause", "deployment/app"]).await;
    node.apply(&workload("Deployment", "app", 2, &[]).to_string()).await;
    node.wait_for_flag(0, "Blocked", "Deployment app is paused").await;
    let crash = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "command": ["false"]}]}}}});
    node.run(&["patch", "deployment/app", "--patch", &crash.to_string()]).await;
    node.run(&["rollout", "resume", "deployment/app"]).await;
    node.wait_for_flag(0, "Blocked", "keeps restarting").await;

    let mend = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/command"}]);
    node.run(&["patch", "deployment/app", "--type=json", "--patch", &mend.to_string()]).await;
    node.run(&["rollout", "status", "deployment/app", "--timeout=60s"]).await;
    node.wait_for_flag(
        0,
        "Blocked",
        &format!("pod {slow} has version 1, below 2, and is terminating"),
    )
    .await;
    node.run(&["scale", "deployment/app", "--replicas=0"]).await;
    node.attempt(&["exec", &slow, "--", "touch", "/dev/shm/end"], "").await;
    node.wait_for_flag(0, "Unknown", "Deployment app has no pods").await;

    node.run(&["scale", "deployment/app", "--replicas=2"]).await;
    node.wait_for_flag(1, "On", "").await;
    observer.assert_in_order();
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn stateful_set_holds_the_next_flag_below_its_partition_and_until_its_pods_are_deleted() {
    let node = Node::shared("flag-sets").await;
    let mut set = workload("StatefulSet", "set", 2, &[]);
    (set["spec"]["replicas"], set["spec"]["updateStrategy"]) =
        (2.into(), json!({"rollingUpdate": {"partition": 1}}));
    deploy(&node, &set).await;
    node.apply(&two_flags("Manage", &[("StatefulSet", "set")], 2).to_string()).await;
    node.wait_for_flag(
        1,
        "Blocked",
        "pod set-0 has meta off; StatefulSet set keeps old pods below its partition",
    )
    .await;
    node.patch(
        "statefulset/set",
        json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}),
    )
    .await;
    node.wait_for_flag(1, "Blocked", "updates OnDelete").await;
    node.run(&["delete", "pod/set-0"]).await;
    node.wait_for_flag(1, "Enabling", "pod set-0 has clean off (and 1 more)").await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn every_way_to_make_an_out_of_order_change_is_refused_with_the_operator_up_and_down() {
    let node = Node::exclusive("flag-guard").await;
    let chart = TempDir::new().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 0.1.0}")
        .unwrap();
    let helm = async |version, on: &[&str]| {
        fs::write(
            chart.path().join("templates/app.yaml"),
            format!("{:#}", workload("Deployment", "app", version, on)),
        )
        .unwrap();
        node.helm(&[
            "upgrade",
            "--install",
            "app",
            chart.path().to_str().unwrap(),
            "--force-conflicts",
        ])
        .await
    };
    node.load_app().await;
    helm(1, &[]).await.success();
    node.run(&["rollout", "status", "deployment/app", "--timeout=60s"]).await;
    helm(2, &["META"]).await.success();
    node.run(&["rollout", "status", "deployment/app", "--timeout=60s"]).await;
    node.apply(&two_flags("Guard", &APP, 1).to_string()).await;
    node.wait_for_flag(0, "On", "").await;
    node.wait_for(ROLLOUT, "Enforced", "True").await;

    let [good, early] = [&["META"][..], &["META", "CLEAN"]]
        .map(|on| workload("Deployment", "app", 2, on).to_string());
    for is_up in [true, false] {
        if !is_up {
            node.stop_operator().await;
        }
        for (args, input, rule) in [
            (&["set", "env", "deployment/app", "CLEAN=true"][..], "", "clean may not be turned on"),
            (&["set", "image", "deployment/app", "app=localhost/app:1"], "", "stay at 2"),
            (&["rollout", "undo", "deployment/app", "--to-revision=1"], "", "FlagRollout r"),
            (&["replace", "--filename=-"], &early, "clean may not be turned on"),
        ] {
            let refusal = node.attempt(args, input).await.failure();
            assert!(refusal.contains(rule), "{args:?}: {refusal}");
        }
        assert!(helm(2, &["META", "CLEAN"]).await.failure().contains("clean may not be turned on"));
        node.run(&["scale", "deployment/app", "--replicas=2"]).await;
        node.run(&["rollout", "restart", "deployment/app"]).await;
        node.run(&["set", "env", "deployment/app", &format!("UNRELATED={is_up}")]).await;
    }
    for is_up in [false, true] {
        if is_up {
            node.start_operator().await;
            node.wait_for_flag(0, "On", "").await;
        }
        let refusal = node.attempt(&["replace", "--force", "--filename=-"], &early).await.failure();
        assert!(refusal.contains("clean may not be turned on"), "{refusal}");
        node.attempt(&["create", "--filename=-"], &good).await.success();
    }
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn two_flag_example_runs_to_its_end() {
    let node = Node::shared("flag-example").await;
    node.load_app().await;
    let example = fs::read_to_string(repository("examples/flag-rollout/two-flags.yaml")).unwrap();
    node.apply(
        &example
            .replace("busybox:1.37", "localhost/app:2")
            .replace("name: cleanup-order", "name: r"),
    )
    .await;
    node.wait_for_flag(0, "On", "").await;
    node.wait_for_flag(1, "On", "").await;
}
