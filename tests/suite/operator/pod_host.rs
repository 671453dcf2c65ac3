//! `weir worker`, started with the arguments and the rights that the operator gives it.

use std::{fs, os::unix::fs::symlink, time::Duration};

use serde_json::json;
use tempfile::TempDir;

use super::{
    RESOURCE, World,
    stand_in::{CHILD, REPORTS},
};
use crate::support::{Indexes, Process, Redis, Weir};

/// Starts the worker of a new pod, with `root` for the pod's file system.
async fn start_worker(world: &World, root: &TempDir) -> Process {
    let pod = world.start_pod("one").await;
    let args = pod["spec"]["containers"][0]["args"].as_array().unwrap();
    let args = args.iter().map(|arg| arg.as_str().unwrap()).filter(|arg| !arg.contains("--listen"));
    let args = args.map(|arg| arg.replace("-dir=", &format!("-dir={}", root.path().display())));
    Weir::new(args).env("WEIR_POD", "one").kubeconfig(&world.kubeconfig_of(CHILD)).spawn()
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
