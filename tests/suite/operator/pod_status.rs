//! What pods and their reports mean for status.

use serde_json::json;

use super::{
    World, message,
    stand_in::{DEPLOYMENT, REPORTS, working},
};
use crate::support::{condition, ensure, eventually};

#[tokio::test]
async fn report_counts_only_while_its_pod_is_ready_and_goes_with_it() {
    let world = World::start().await;
    let _operator = world.pods_operator().await;
    world.apply().await;
    world.start_pod("one").await;
    world.report("one", &working().with_detail(&json!({"members": 7}))).await;
    assert_eq!(world.ready("True").await["status"]["members"], 7);

    world.mark_ready("one", "False").await;
    let object = world.ready("WorkerStarting").await;
    assert_eq!(condition(&object, "Safe")["status"], "Unknown");
    assert!(object["status"]["members"].is_null());

    world.plane.run(&["delete", "pod/one"]).await;
    world.until(REPORTS, |it| it["spec"]["reports"]["one"].is_null()).await;
}

#[tokio::test]
async fn pod_that_cannot_run_gives_its_own_reason_and_a_fix() {
    let world = World::start().await;
    let _operator = world.pods_operator().await;
    world.apply().await;
    world.create_pod("one").await;
    let expect = async |reason, fix| {
        eventually(fix, async || {
            let object = world.ready(reason).await;
            ensure(message(&object, "Ready").contains(fix), object)
        })
        .await;
    };
    let container = |waiting, last| {
        json!({"conditions": [], "containerStatuses": [{
            "name": "worker", "image": "weir:test", "imageID": "", "ready": false, "restartCount": 1,
            "state": {"waiting": {"reason": waiting}}, "lastState": {"terminated": last},
        }]})
    };
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "message": "0/1 nodes"});
    let exit = |reason, code| json!({"reason": reason, "exitCode": code});

    for (status, reason, fix) in [
        (json!({"conditions": [unscheduled]}), "WorkerUnschedulable", "Add capacity"),
        (container("ImagePullBackOff", json!(null)), "ImageUnavailable", "--worker-image"),
        (container("CrashLoopBackOff", exit("OOMKilled", 137)), "WorkerCrashing", "memory limit"),
        (container("CrashLoopBackOff", exit("Error", 101)), "WorkerCrashing", "kubectl logs"),
    ] {
        world.set_status("pod/one", status).await;
        expect(reason, fix).await;
    }

    world.plane.run(&["delete", "pod/one"]).await;
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
    world.set_status(DEPLOYMENT, json!({"conditions": [failure]})).await;
    expect("WorkerRefused", "exceeded quota").await;
}
