//! What happens while the operator is stopped.

use serde_json::json;

use super::{AUDIENCES, Scene, incarnations};
use crate::support::{Indexes, Node, condition, members};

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
