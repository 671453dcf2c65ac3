//! The operator as a process: probes, logs and signals.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::World;
use crate::support::{ControlPlane, Port, Weir, ensure, eventually};

#[tokio::test]
async fn logs_are_json_on_request_and_sigterm_exits_0_quickly() {
    let world = World::start().await;
    let operator = world.plane.weir(&["operator", "--workers=in-process"]);
    let mut operator = operator.env("WEIR_LOG_FORMAT", "json").env("WEIR_LOG", "info").spawn();
    world.apply().await;
    operator.wait_for_output(r#""reason":"Working""#).await;

    let asked = Instant::now();
    let outcome = operator.terminate().await;

    assert!(asked.elapsed() < Duration::from_secs(5), "it took {:?}", asked.elapsed());
    for line in outcome.stderr.lines() {
        let log: Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|key| log[key].is_string()), "{log}");
    }
    assert_eq!(outcome.success(), "");
}

#[tokio::test]
async fn operator_is_healthy_without_its_crds_and_ready_once_they_exist() {
    let (plane, port) = (ControlPlane::start().await, Port::reserve());
    let address = format!("127.0.0.1:{}", port.number());
    let mut operator =
        plane.weir(&["operator", "--workers=in-process", "--listen", &address]).spawn();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let probe =
        async |path| client.get(format!("http://{address}/{path}")).send().await.unwrap().status();

    operator.wait_for_output("weir crds | kubectl apply").await;
    assert_eq!(probe("healthz").await, 200);
    assert_eq!(probe("readyz").await, 503);

    plane.apply(&Weir::new(["crds"]).run().await.success()).await;
    eventually("readiness", async || ensure(probe("readyz").await == 200, "not ready")).await;
}

#[tokio::test]
async fn pods_mode_without_an_image_says_what_to_do() {
    assert!(Weir::new(["operator"]).run().await.failure().contains("give --worker-image"));
}
