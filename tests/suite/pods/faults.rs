//! Each fault has a reason of its own and a message that says what to fix, and clears by itself.

use serde_json::json;

use super::{AUDIENCES, Scene, incarnations};
use crate::support::{Export, Node, condition, members};

/// Waits for `reason` on `Ready` and on the condition `kind`, and returns the message.
async fn reported(node: &Node, kind: &str, reason: &str, mentions: &[&str]) -> String {
    let resource = node.wait_for(AUDIENCES, "Ready", reason).await;
    let ready = condition(&resource, "Ready");
    assert_eq!(ready["status"], "False");
    assert_eq!(condition(&resource, kind)["reason"], reason, "{}", resource["status"]);
    let message = ready["message"].as_str().unwrap();
    for text in mentions {
        assert!(message.contains(text), "{text:?} is not in: {message}");
    }
    message.to_owned()
}

async fn recovers(node: &Node, scene: &Scene) {
    let resource = node.wait_for(AUDIENCES, "Ready", "True").await;
    for kind in ["Stalled", "Reconciling"] {
        assert!(condition(&resource, kind).is_null(), "{}", resource["status"]);
    }
    scene.indexes().assert_equal(&scene.members).await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn a_missing_secret_and_then_a_wrong_password_clear_without_a_restart() {
    let node = Node::shared("secrets").await;
    let scene = Scene::with_redis(&node, node.redis().password("open-sesame").start().await).await;
    let mut manifest = scene.manifest();
    manifest["spec"]["redis"]["passwordSecretRef"] = json!({"name": "redis-login", "key": "word"});

    node.apply(&manifest.to_string()).await;
    reported(&node, "Stalled", "SecretMissing", &["redis-login", "Create it"]).await;
    let before = incarnations(&node).await;

    node.apply_secret("redis-login", &[("word", "open-barley")]).await;
    let message = reported(&node, "Stalled", "RedisAuthFailed", &["password"]).await;
    assert!(!message.contains("open-barley"), "{message}");

    node.apply_secret("redis-login", &[("word", "open-sesame")]).await;
    recovers(&node, &scene).await;
    assert_eq!(incarnations(&node).await, before);
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn an_unreachable_redis_clears_when_it_returns() {
    let node = Node::shared("unreachable").await;
    let mut scene = Scene::new(&node).await;
    scene.redis.stop().await;

    node.apply(&scene.manifest().to_string()).await;
    let address = format!("{}:{}", node.address(), scene.redis.port());
    reported(&node, "Reconciling", "RedisUnreachable", &[&address]).await;

    scene.redis.restart().await;
    recovers(&node, &scene).await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn a_hung_source_clears_when_it_answers() {
    let node = Node::shared("hung").await;
    let mut scene = Scene::new(&node).await;
    scene.exports.serve("/premium", Export::hang());
    let mut manifest = scene.manifest();
    manifest["spec"]["cohorts"][0]["timeout"] = json!("3s");

    node.apply(&manifest.to_string()).await;
    reported(&node, "Reconciling", "SourceTimedOut", &["premium", "timeout"]).await;
    assert_eq!(scene.indexes().count().await, 0);

    scene.publish(members(0..1000));
    recovers(&node, &scene).await;
}

#[tokio::test]
#[ignore = "needs root: real pods, through dev/test"]
async fn an_image_that_cannot_start_clears_when_it_arrives() {
    const IMAGE: &str = "localhost/weir:late";
    let node = Node::exclusive("image").await;
    let scene = Scene::new(&node).await;
    node.install(&[&format!("workers.image={IMAGE}")]).await;

    node.apply(&scene.manifest().to_string()).await;
    reported(&node, "Stalled", "ImageUnavailable", &[IMAGE]).await;

    node.load_image(IMAGE).await;
    recovers(&node, &scene).await;
}
