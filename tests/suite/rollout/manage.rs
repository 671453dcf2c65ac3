//! Guarantees 1, 2, 4, 7 and 8: what Manage sets, and when.

use std::time::Duration;

use serde_json::json;

use crate::support::{Fleet, condition, consistently, ensure, eventually, two_flags, workload};

const APP: [(&str, &str); 1] = [("Deployment", "app")];

#[tokio::test]
async fn killing_the_operator_and_wiping_status_at_every_step_skips_none() {
    let fleet = Fleet::start().await;
    fleet.deploy(&workload("Deployment", "app", 2, &[])).await;
    let steps: [(usize, &[&str], _); 4] = [
        (2, &["OTHER", "META"], (1, "has meta off")),
        (2, &["OTHER", "META", "CLEAN"], (1, "has clean off")),
        (0, &["OTHER", "META"], (0, "has clean on")),
        (0, &["OTHER"], (0, "has meta on")),
    ];
    for ((enabled, on, (flag, cause)), state) in
        steps.into_iter().zip(["Blocked", "Enabling", "Blocked", "Disabling"])
    {
        fleet.apply(&two_flags("Manage", &APP, enabled).to_string()).await;
        let mut operator = fleet.operator();
        fleet.wait_for_variables("app", on).await;
        operator.kill();
        fleet.wipe_status().await;

        let _operator = fleet.operator();
        assert_eq!(fleet.wait_for_flag(flag, state, cause).await["status"]["versionFloor"], "2");
        consistently(Duration::from_millis(2500), "no further step", async || {
            let found = fleet.variables("app").await;
            ensure(found == on, found.join(" "))
        })
        .await;
        fleet.roll("app").await;
    }
}

#[tokio::test]
async fn soak_holds_the_next_flag_and_a_step_with_no_progress_is_stalled() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &["META"])).await;
    let mut rollout = two_flags("Manage", &APP, 2);
    (rollout["spec"]["flags"][0]["soak"], rollout["spec"]["progressDeadline"]) =
        ("1h".into(), "2s".into());
    fleet.apply(&rollout.to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.wait_for_flag(0, "Soaking", "soaks for 1h").await;
    fleet.wait_for_flag(1, "Blocked", "meta has not soaked").await;

    rollout["spec"]["flags"][0]["soak"] = "3s".into();
    fleet.apply(&rollout.to_string()).await;
    fleet.wait_for_variables("app", &["OTHER", "META", "CLEAN"]).await;
    fleet.wait_for("flagrollout/r", "Stalled", "RolloutStuck").await;
    fleet.roll("app").await;
    let done = fleet.wait_for("flagrollout/r", "Ready", "True").await;
    assert!(condition(&done, "Stalled").is_null());

    let writes = fleet.writes().len();
    consistently(Duration::from_secs(3), "no write", async || {
        let new: Vec<_> = fleet.writes().split_off(writes).into_iter().map(|it| it.uri).collect();
        ensure(
            !new.iter().any(|uri| uri.contains("/namespaces/default/") && !uri.contains("events")),
            new.join(" "),
        )
    })
    .await;
    fleet.run(&["delete", "flagrollout/r"]).await;
    assert_eq!(fleet.variables("app").await, ["OTHER", "META", "CLEAN"]);
}

#[tokio::test]
async fn what_is_unknown_advances_nothing() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    let from_file =
        json!([{"name": "META", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}]);
    for (field, value, cause) in [
        ("image", json!("app:latest"), "has no version"),
        ("env", from_file, "takes it from valueFrom"),
        ("command", json!(["bash", "-c", "exec app"]), "runs a shell script"),
    ] {
        let (mut app, mut rollout) = (
            workload("Deployment", field, 2, &[]),
            two_flags("Manage", &[("Deployment", field)], 2),
        );
        app["spec"]["template"]["spec"]["containers"][0][field] = value;
        if field == "command" {
            rollout["spec"]["flags"][0] = json!({"name": "meta", "arg": "--meta", "enabled": true});
        }
        fleet.deploy(&app).await;
        fleet.apply(&rollout.to_string()).await;
        fleet.wait_for_flag(0, if field == "image" { "Blocked" } else { "Unknown" }, cause).await;
        fleet
            .wait_for(
                "flagrollout/r",
                "Enforced",
                if field == "image" { "True" } else { "FlagInvisible" },
            )
            .await;
        assert_eq!(fleet.deployments.get(field).await.unwrap().metadata.generation, Some(1));
        fleet.run(&["delete", "flagrollout/r"]).await;
    }
    fleet.apply(&two_flags("Manage", &APP, 2).to_string()).await;
    fleet.wait_for_flag(0, "Unknown", "Deployment app does not exist").await;
    fleet.apply(&workload("Deployment", "app", 2, &[]).to_string()).await;
    fleet.wait_for_flag(0, "Unknown", "Deployment app has no pods").await;
    assert_eq!(fleet.variables("app").await, ["OTHER"]);
}

#[tokio::test]
async fn manager_that_keeps_reverting_a_flag_gives_a_conflict_and_no_loop() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &[])).await;
    fleet.apply(&two_flags("Manage", &APP, 1).to_string()).await;
    for _ in 0..3 {
        fleet.wait_for_variables("app", &["OTHER", "META"]).await;
        fleet.once_permitted(&["set", "env", "deployment/app", "META-"]).await;
        fleet.roll("app").await;
    }
    fleet.wait_for("flagrollout/r", "Stalled", "FlagConflict").await;
    assert_eq!(fleet.variables("app").await, ["OTHER"]);
    fleet.run(&["annotate", "flagrollout/r", "weir.dev/sync=again"]).await;
    fleet.wait_for_variables("app", &["OTHER", "META"]).await;
}

#[tokio::test]
async fn failed_request_does_not_start_a_soak_again() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &["META"])).await;
    let mut rollout = two_flags("Manage", &APP, 2);
    rollout["spec"]["flags"][0]["soak"] = "1h".into();
    fleet.apply(&rollout.to_string()).await;
    let before = fleet.wait_for_flag(0, "Soaking", "soaks for 1h").await;

    let (api, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": "refuse"}));
    let rule = json!({"apiGroups": ["weir.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["flagrollouts/status"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "size(object.status.?flags.orValue([])) == 0"}]});
    let policy = json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec});
    let spec = json!({"policyName": "refuse", "validationActions": ["Deny"]});
    let binding = json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": spec});
    fleet.apply(&format!("{policy}\n---\n{binding}")).await;
    eventually("a write of status to be refused", async || {
        let sync = fastrand::u64(..).to_string();
        fleet
            .patch("flagrollout/r", json!({"metadata": {"annotations": {"weir.dev/sync": sync}}}))
            .await;
        let object = fleet.get("flagrollout/r").await;
        ensure(condition(&object, "Ready")["reason"] == "ApiRequestFailed", &object)
    })
    .await;

    fleet.run(&["delete", "validatingadmissionpolicybinding/refuse"]).await;
    let after = fleet.wait_for_flag(0, "Soaking", "soaks for 1h").await;
    let since = before["status"]["flags"][0]["onSince"].as_str().unwrap();
    assert_eq!(after["status"]["flags"][0]["onSince"], since);
}
