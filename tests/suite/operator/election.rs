//! Two operators, of which one writes.

use std::{fs, time::Duration};

use serde_json::{Value, json};

use super::World;
use crate::support::{Process, Weir, consistently, ensure, eventually};

/// An operator that the audit log knows as the ServiceAccount `name`.
async fn candidate(world: &World, name: &str) -> Process {
    let plane = &world.plane;
    plane.run(&["create", "serviceaccount", name]).await;
    plane
        .run(&[
            "create",
            "clusterrolebinding",
            name,
            "--clusterrole=cluster-admin",
            &format!("--serviceaccount=default:{name}"),
        ])
        .await;
    let mut config: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["token"] = plane.run(&["create", "token", name]).await.trim().into();
    let path = plane.kubeconfig().with_extension(name);
    fs::write(&path, config.to_string()).unwrap();
    Weir::new(["operator", "--worker-image", name, "--leader-election=weir"])
        .kubeconfig(&path)
        .spawn()
}

#[tokio::test]
async fn frozen_leader_is_replaced_and_writes_nothing_when_it_wakes() {
    let world = World::start().await;
    let writes_of = |name: &str| {
        let writes = world.plane.writes().into_iter();
        writes.filter(|write| write.user.ends_with(name) && !write.uri.contains("/leases")).count()
    };
    let has_image = async |name: &str| {
        let is_theirs = |deployment: &Value| {
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] == name
        };
        world.until(super::stand_in::DEPLOYMENT, is_theirs).await;
    };
    let mut first = candidate(&world, "first").await;
    first.wait_for_output("this replica leads").await;
    let mut second = candidate(&world, "second").await;
    world.apply().await;
    has_image("first").await;
    world.ready("WorkerStarting").await;
    assert_eq!(writes_of(":second"), 0);

    first.freeze();
    has_image("second").await;
    world.edit(json!({"interval": "9s"})).await;
    let before = writes_of(":first");
    first.thaw();
    first.wait_for_output("no longer leads").await;
    assert_eq!(writes_of(":first"), before);

    second.terminate().await.success();
    has_image("first").await;
}

#[tokio::test]
async fn deleting_the_lease_ends_no_term_and_a_leader_that_finds_it_taken_stops_at_once() {
    let world = World::start().await;
    let mut first = candidate(&world, "first").await;
    first.wait_for_output("this replica leads").await;
    let second = candidate(&world, "second").await;
    let renewals = || world.plane.writes().iter().filter(|it| it.user.ends_with(":first")).count();
    let wanted = renewals() + 2;
    eventually("two renewals", async || ensure(renewals() >= wanted, renewals())).await;

    first.freeze();
    world.plane.run(&["delete", "lease/weir"]).await;
    let waits = async || ensure(!second.output().contains("leads"), "it leads");
    consistently(Duration::from_secs(3), "the standby to wait", waits).await;
    first.thaw();
    world.until("lease/weir", |_| true).await;

    world.plane.patch("lease/weir", json!({"spec": {"holderIdentity": "a third"}})).await;
    first.wait_for_output("another replica has the Lease").await;
    first.wait_for_output("no longer leads").await;
}
