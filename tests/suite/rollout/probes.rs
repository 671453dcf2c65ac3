//! Guarantee 4 with probes: a process's own word counts, and only if it agrees with its spec.

use std::sync::Arc;

use axum::{Router, routing::get};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Fleet, HttpServer, two_flags, workload};

#[tokio::test]
async fn probe_that_fails_or_disagrees_holds_the_next_flag() {
    let (fleet, answer) = (Fleet::start().await, Arc::new(Mutex::new(String::from("<html>"))));
    let served = answer.clone();
    let server =
        HttpServer::start(Router::new().route("/varz", get(async move || served.lock().clone())))
            .await;
    let port: u16 = server.url.rsplit(':').next().unwrap().parse().unwrap();
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &["META"])).await;
    let mut rollout = two_flags("Manage", &[("Deployment", "app")], 2);
    rollout["spec"]["targets"][0]["probe"] = json!({"port": port, "path": "/varz"});
    fleet.apply(&rollout.to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.wait_for_flag(0, "Unknown", "does not answer its probe").await;

    *answer.lock() =
        json!({"flags": [{"name": "meta", "value": "false", "type": "Custom"}]}).to_string();
    fleet.wait_for_flag(0, "Unknown", "another in its probe's answer").await;
    assert_eq!(fleet.variables("app").await, ["OTHER", "META"]);
    *answer.lock() = json!({"meta": true, "clean": false}).to_string();
    fleet.roll("app").await;
    fleet.wait_for_variables("app", &["OTHER", "META", "CLEAN"]).await;

    fleet.roll("app").await;
    rollout["spec"]["flags"] = json!([{"name": "hidden", "probeKey": "meta", "enabled": true}]);
    fleet.apply(&rollout.to_string()).await;
    fleet.wait_for_flag(0, "On", "").await;
    fleet.wait_for("flagrollout/r", "Enforced", "FlagInvisible").await;
}
