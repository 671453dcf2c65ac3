//! `weir worker`, started with the arguments and the rights that the operator gives it.

use std::{fs, os::unix::fs::symlink, time::Duration};

use serde_json::json;
use tempfile::TempDir;

use super::{
    RESOURCE, World,
    stand_in::{CHILD, REPORTS},
};
use crate::support::{
    Indexes, Port, Process, Redis, Weir, consistently, ensure, eventually, http_client,
};

/// The worker of a new pod, with `root` for the pod's file system.
async fn worker_of(world: &World, name: &str, root: &TempDir) -> Weir {
    let pod = world.start_pod(name).await;
    let args = pod["spec"]["containers"][0]["args"].as_array().unwrap();
    let args = args.iter().map(|arg| arg.as_str().unwrap()).filter(|arg| !arg.contains("--listen"));
    let args = args.map(|arg| arg.replace("-dir=", &format!("-dir={}", root.path().display())));
    Weir::new(args).env("WEIR_POD", name).kubeconfig(&world.kubeconfig_of(CHILD))
}

async fn start_worker(world: &World, root: &TempDir) -> Process {
    worker_of(world, "one", root).await.spawn()
}

/// Writes a version of the Secret `redis` and swaps it in, as the kubelet does.
fn mount_password(root: &TempDir, password: &str) {
    let folder = root.path().join("var/run/weir/secrets/redis");
    let version = format!("..{}", fastrand::u64(..));
    fs::create_dir_all(folder.join(&version)).unwrap();
    fs::write(folder.join(&version).join("password"), password).unwrap();
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

#[tokio::test]
async fn worker_follows_its_mounted_secret_and_then_makes_no_api_writes() {
    let world = World::with(Redis::options().password("sesame").start().await).await;
    let (_operator, root) = (world.pods_operator().await, TempDir::new().unwrap());
    world.apply_with_password().await;
    let _worker = start_worker(&world, &root).await;

    world.ready("SecretMissing").await;
    mount_password(&root, "hunter2");
    world.ready("RedisAuthFailed").await;
    mount_password(&root, "sesame");
    world.ready("True").await;
    world.indexes().assert_equal(&["ann", "bob"]).await;

    world.refreshes().await;
    world.assert_no_api_writes(Duration::from_secs(35), world.plane.writes().len()).await;
}

#[tokio::test]
async fn worker_ignores_a_generation_that_needs_another_pod_unless_it_suspends() {
    let world = World::start().await;
    let (_operator, root) = (world.pods_operator().await, TempDir::new().unwrap());
    world.apply().await;
    let mut worker = start_worker(&world, &root).await;
    world.edit(json!({"prune": true, "workers": {"replicas": 1}})).await;
    world.ready("True").await;

    world.edit(json!({"workers": {"nodeSelector": {"disk": "ssd"}}})).await;
    world.refreshes().await;
    assert_eq!(world.ready("WorkerStarting").await["status"]["workers"][0]["generation"], 2);

    world.edit(json!({"suspend": true})).await;
    world.ready("Suspended").await;

    world.plane.run(&["delete", RESOURCE]).await;
    worker.wait().await.success();
}

#[tokio::test]
async fn worker_reports_again_to_a_new_object_and_outlives_the_control_plane() {
    let world = World::start().await;
    let (_operator, root) = (world.pods_operator().await, TempDir::new().unwrap());
    world.apply().await;
    let mut worker = start_worker(&world, &root).await;
    world.ready("True").await;

    world.plane.run(&["delete", REPORTS, "--wait=false"]).await;
    world.until(REPORTS, |it| it["spec"]["reports"]["one"].is_string()).await;
    world.ready("True").await;

    drop(world.plane);
    worker.wait_for_output("cannot watch the resource").await;
    world.exports.put("/vip", "ann\ncat\n");
    let indexes = Indexes::new(&world.redis, "audiences", "vip");
    indexes.wait_until_equal(&["ann", "cat"]).await;
    worker.terminate().await.success();
}

#[tokio::test]
async fn pod_is_not_ready_while_its_secret_is_missing_and_status_says_why() {
    let world = World::with(Redis::options().password("sesame").start().await).await;
    let (_operator, root, port) =
        (world.pods_operator().await, TempDir::new().unwrap(), Port::reserve());
    world.apply_with_password().await;
    let address = format!("127.0.0.1:{}", port.number());
    let worker = worker_of(&world, "one", &root).await.arg(format!("--listen={address}"));
    world.mark_ready("one", "False").await;
    let _worker = worker.spawn();
    let probe = async || {
        http_client().get(format!("http://{address}/readyz")).send().await.unwrap().status()
    };

    world.ready("SecretMissing").await;
    assert_eq!(probe().await, 503);
    mount_password(&root, "sesame");
    eventually("the pod to be ready", async || ensure(probe().await == 200, "it is not")).await;
}

#[tokio::test]
async fn one_replica_of_a_suspended_resource_runs_a_command() {
    let world = World::start().await;
    let (_operator, root) = (world.pods_operator().await, TempDir::new().unwrap());
    let other_root = TempDir::new().unwrap();
    world.apply().await;
    let workers =
        [worker_of(&world, "one", &root).await, worker_of(&world, "two", &other_root).await];
    let _workers = workers.map(Weir::spawn);
    world.ready("True").await;
    world.edit(json!({"suspend": true})).await;
    world.ready("Suspended").await;
    world.until(RESOURCE, |it| it["status"]["workers"][1]["generation"] == 2).await;

    // Unlike the command, this leaves its request in place for every replica to see.
    let request = json!({"id": "1", "command": {"verify": {"repair": false}}}).to_string();
    world
        .plane
        .patch(RESOURCE, json!({"metadata": {"annotations": {"weir.dev/command": request}}}))
        .await;
    world.until(RESOURCE, |it| it["status"]["lastAnswer"]["id"] == "1").await;
    consistently(Duration::from_secs(3), "one answer", async || {
        let reports = world.plane.get(REPORTS).await["spec"]["reports"].to_string();
        ensure(reports.matches("problems").count() == 1, reports)
    })
    .await;
}

#[tokio::test]
async fn worker_keeps_asking_through_an_outage_of_the_api_server_and_sees_the_edit_after_it() {
    let world = World::start().await;
    let (_operator, root) = (world.pods_operator().await, TempDir::new().unwrap());
    world.apply().await;
    let (relay, kubeconfig) = world.plane.relay(&world.kubeconfig_of(CHILD)).await;
    let worker = worker_of(&world, "one", &root).await.kubeconfig(&kubeconfig).spawn();
    world.ready("True").await;

    let port = relay.shut();
    world.edit(json!({"interval": "2s"})).await;
    // Pauses that doubled would allow fewer than ten tries in a minute.
    eventually("20 tries", async || {
        let tries = worker.output().matches("cannot watch the resource").count();
        ensure(tries >= 20, tries)
    })
    .await;
    relay.point_at(port);
    world.until(RESOURCE, |it| it["status"]["workers"][0]["generation"] == 2).await;
}
