//! A rotation of passwords, an upgrade, a namespaced install and an uninstall, with every kind under load.

use serde_json::{Value, json};

use super::world::{Layout, PLANTED, World};
use crate::support::{Keyspace, Kubectl, Node, Weir, ensure, eventually};

const WORKERS: &str = "--selector=app.kubernetes.io/managed-by=weir";

async fn workers(kubectl: &Kubectl, field: &str) -> Vec<String> {
    let listed = kubectl
        .run(&["get", "pods", WORKERS, &format!("--output=jsonpath={{.items[*].{field}}}")])
        .await;
    listed.split(' ').map(str::to_owned).collect()
}

/// All that Weir shows: logs, metrics, Events, resources, and what its commands print.
async fn everything_shown(node: &Node) -> String {
    let logs = ["logs", "--selector=app.kubernetes.io/managed-by", "--tail=-1"];
    let mut shown = node.run(&logs).await + &node.operator().run(&logs).await;
    shown += &node.run(&["get", "weir,workerreports,events,deployments", "--output=json"]).await;
    for pod in workers(node, "metadata.name").await {
        shown += &node
            .run(&[
                "get",
                "--raw",
                &format!("/api/v1/namespaces/day-two/pods/{pod}:8080/proxy/metrics"),
            ])
            .await;
    }
    for command in [
        &["status"][..],
        &["status", "sinkbudget/http"],
        &["dead-letters", "list", "bufferflush/events", "--timeout=5s"],
    ] {
        shown += &Weir::new(command)
            .arg("--namespace=day-two")
            .kubeconfig(node.kubeconfig())
            .run()
            .await
            .output();
    }
    shown
}

async fn rotate_passwords(world: &mut World) {
    let before = workers(&world.node, "status.containerStatuses[0].containerID").await;
    for command in [
        &["ACL", "SETUSER", "weir", "resetpass", &format!(">{PLANTED}-2")][..],
        &["CLIENT", "KILL", "USER", "weir"],
    ] {
        world.redis.masters()[0].query::<()>(command).await;
    }
    for postgres in [&world.queue, &world.sink] {
        postgres.server.execute(&format!("alter user weir password '{PLANTED}-2'")).await;
        postgres.relay.cut();
    }
    let kubectl = Kubectl::clone(&world.node);
    world.under_load(kubectl.wait_for("sinkbudget/sql", "Ready", "PostgresAuthFailed")).await;
    for resource in ["cohortsync/audiences", "bufferflush/events", "queuehandoff/jobs"] {
        kubectl.wait_for(resource, "Stalled", "True").await;
    }
    let budget = kubectl.get("poddisruptionbudget/jobs-queuehandoff").await;
    let gateways = kubectl.get("deployment/jobs-queuehandoff").await;
    assert_eq!(budget["spec"]["selector"], gateways["spec"]["selector"]);
    let shown = everything_shown(&world.node).await;
    assert!(shown.contains("RedisAuthFailed") && shown.contains("weir_handoff_waiters"));
    assert_eq!(shown.lines().find(|line| line.contains(PLANTED)), None);

    world.apply_secret(2).await;
    // Any change to a pod makes the kubelet sync its Secrets now, and not within a minute.
    kubectl.run(&["annotate", "pods", WORKERS, "rotated=1"]).await;
    world.assert_exact().await;
    assert_eq!(workers(&kubectl, "status.containerStatuses[0].containerID").await, before);
}

async fn upgrade_to_a_namespaced_install(world: &mut World) {
    let (kubectl, crd) = (Kubectl::clone(&world.node), "crd/bufferflushes.weir.dev");
    let columns =
        async || kubectl.get(crd).await["spec"]["versions"][0]["additionalPrinterColumns"].take();
    let current: Value = columns().await;
    let older = json!([{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns/2"}]);
    kubectl.run(&["patch", crd, "--type=json", "--patch", &older.to_string()]).await;
    world.node.load_image("localhost/weir:next").await;

    let chart = crate::support::repository("charts/weir").display().to_string();
    let upgrade = async {
        let values = "--set=image.tag=next,watchNamespaces={day-two}";
        kubectl
            .in_namespace("weir-system")
            .helm(&["upgrade", "weir", &chart, "--reuse-values", "--force-conflicts", values])
            .await
            .success();
        crate::support::eventually_within(
            2 * crate::support::PATIENCE,
            "every worker to be replaced",
            async || {
                let images = workers(&kubectl, "spec.containers[0].image").await;
                ensure(images == ["localhost/weir:next"; 12], images.join(" "))
            },
        )
        .await;
    };
    world.under_load(upgrade).await;
    world.assert_exact().await;
    assert_eq!(columns().await, current);
    kubectl.attempt(&["get", "clusterrole/weir"], "").await.failure();
    let logs = world
        .node
        .operator()
        .run(&["logs", "--selector=app.kubernetes.io/name=weir", "--tail=-1"])
        .await;
    assert!(logs.contains("this replica leads"), "{logs}");
    assert_eq!(logs.lines().find(|line| line.to_lowercase().contains("forbidden")), None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root: real pods, through dev/test"]
async fn rotation_upgrade_and_uninstall_lose_nothing_and_show_no_secret() {
    let mut world = World::start(Node::exclusive("day-two").await, Layout::Standalone).await;
    rotate_passwords(&mut world).await;
    upgrade_to_a_namespaced_install(&mut world).await;

    world.node.operator().helm(&["uninstall", "weir", "--wait"]).await.success();
    world.feed().await;
    world.assert_exact().await;
    world.node.run(&["delete", "namespace/day-two", "--wait=false"]).await;
    eventually("the namespace to go", async || {
        ensure(
            !world.node.attempt(&["get", "namespace/day-two"], "").await.status.success(),
            "it is there",
        )
    })
    .await;
    assert_eq!(
        world.redis.masters()[0].query::<usize>(&["SCARD", "audiences:cohort:vip"]).await,
        2000
    );
}
