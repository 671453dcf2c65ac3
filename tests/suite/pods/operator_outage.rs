//! What happens while the operator is stopped or frozen.

use serde_json::json;

use super::{AUDIENCES, Scene, incarnations};
use crate::support::{Indexes, Node, condition, ensure, eventually, members};

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn workers_carry_on_and_a_new_resource_does_not_look_healthy() {
    let node = Node::exclusive("outage").await;
    let mut scene = Scene::new(&node).await;
    node.apply(&scene.manifest().to_string()).await;
    node.wait_for(AUDIENCES, "Ready", "True").await;
    let before = incarnations(&node).await;

    node.stop_operator().await;
    let mut newcomer = scene.manifest();
    newcomer["metadata"]["name"] = json!("newcomer");
    node.apply(&newcomer.to_string()).await;
    scene.publish(members(100..1200));

    scene.wait_until_synced().await;
    let unseen = node.get("cohortsync/newcomer").await;
    assert_eq!(unseen["status"]["observedGeneration"], -1);
    assert_ne!(condition(&unseen, "Ready")["status"], "True");

    node.start_operator().await;
    node.wait_for("cohortsync/newcomer", "Ready", "True").await;
    Indexes::new(&scene.redis, "newcomer", "premium").assert_equal(&scene.members).await;
    assert_eq!(incarnations(&node).await, before);
}

/// The pod that holds the operator's Lease, and its container, once that is not `deposed`.
async fn leader(node: &Node, deposed: &str) -> (String, String) {
    let operator = node.operator();
    eventually("a leader", async || {
        let lease = operator.get("lease/weir").await;
        let holder = lease["spec"]["holderIdentity"].as_str().ok_or("nobody leads")?;
        let name = holder.split('_').next().unwrap();
        let pods = operator.get("pods").await;
        let mut pods = pods["items"].as_array().unwrap().iter();
        let pod = pods.find(|pod| pod["metadata"]["name"] == name && name != deposed);
        let container =
            pod.and_then(|it| it["status"]["containerStatuses"][0]["containerID"].as_str());
        Ok((name.to_owned(), container.ok_or(format!("{name} leads"))?.to_owned()))
    })
    .await
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn frozen_or_deleted_leader_is_replaced_and_writes_nothing_more() {
    let node = Node::exclusive("election").await;
    let (scene, operator) = (Scene::new(&node).await, node.operator());
    let writes = || node.writes_by_weir().iter().filter(|it| it.user.ends_with(":weir")).count();
    let (first, first_container) = leader(&node, "").await;

    Node::signal_container(&first_container, "SIGSTOP").await;
    node.apply(&scene.manifest().to_string()).await;
    let (second, second_container) = leader(&node, &first).await;
    node.wait_for(AUDIENCES, "Ready", "True").await;

    // Both are the same user, so a write is surely the first's only while the second stands still.
    Node::signal_container(&second_container, "SIGSTOP").await;
    node.patch(AUDIENCES, json!({"spec": {"suspend": true}})).await;
    let before = writes();
    Node::signal_container(&first_container, "SIGCONT").await;
    eventually("the first to step down", async || {
        // On a slow machine its liveness probe has failed by now, and it restarts as it wakes.
        let mut logs = operator.attempt(&["logs", &first], "").await.stdout;
        logs += &operator.attempt(&["logs", &first, "--previous"], "").await.stdout;
        ensure(logs.contains("no longer leads"), logs)
    })
    .await;
    assert!(before > 0 && writes() == before, "{before} writes, and then {}", writes());

    Node::signal_container(&second_container, "SIGCONT").await;
    operator.run(&["delete", "pod", &second]).await;
    node.patch(AUDIENCES, json!({"spec": {"workers": {"replicas": 0}, "suspend": false}})).await;
    node.wait_for(AUDIENCES, "Ready", "ScaledToZero").await;
}
