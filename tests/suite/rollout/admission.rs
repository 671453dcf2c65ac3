//! Guarantees 3, 5, 6, 7, 9 and 10: what the API server refuses, and what it never does.

use serde_json::json;

use crate::support::{Fleet, Weir, condition, ensure, eventually, two_flags, workload};

const APP: [(&str, &str); 1] = [("Deployment", "app")];
const CREATE: [&str; 2] = ["create", "--filename=-"];

#[tokio::test]
async fn guard_permits_each_flag_in_turn_and_is_ready_while_it_is_the_users_move() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    for name in ["app", "second"] {
        fleet.deploy(&workload("Deployment", name, 2, &[])).await;
    }
    let both = [APP[0], ("Deployment", "second")];
    fleet.apply(&two_flags("Guard", &both, 2).to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.wait_for("flagrollout/r", "Ready", "True").await;
    let set = |name, flag| ["set", "env", name, flag];
    fleet
        .wait_for_refusal(
            &set("deployment/app", "CLEAN=true"),
            "",
            "clean may not be turned on yet",
        )
        .await;
    fleet
        .wait_for_refusal(&set("deployment/app", "CLEAN=1"), "", "clean may not be turned on yet")
        .await;

    // The rollout that starts in the first target does not take the permit from the second.
    for (index, flag) in ["META=true", "CLEAN=true"].into_iter().enumerate() {
        fleet.once_permitted(&set("deployment/app", flag)).await;
        fleet.wait_for_flag(index, "Enabling", "you may now turn it on in Deployment second").await;
        fleet.run(&set("deployment/second", flag)).await;
        tokio::join!(fleet.roll("app"), fleet.roll("second"));
        fleet.wait_for_flag(index, "On", "").await;
    }
    let drawn = fleet.weir(&["status", "flagrollout/r"]).run().await.success();
    assert!(drawn.contains("└─ clean  meta       On     2/2"), "{drawn}");

    fleet
        .wait_for_refusal(&set("deployment/app", "META-"), "", "meta may not be turned off until")
        .await;
    fleet.run(&set("deployment/app", "CLEAN-")).await;
    fleet
        .wait_for_refusal(
            &set("deployment/app", "META=false"),
            "",
            "meta may not be turned off until",
        )
        .await;
}

#[tokio::test]
async fn version_floor_outlives_the_flag_the_status_the_annotation_and_the_workload() {
    let fleet = Fleet::start().await;
    let mut operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 3, &["META"])).await;
    fleet.apply(&two_flags("Guard", &APP, 1).to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.apply(&two_flags("Guard", &APP, 0).to_string()).await;
    fleet.once_permitted(&["set", "env", "deployment/app", "META-"]).await;
    fleet.roll("app").await;
    fleet.wait_for_flag(0, "Off", "").await;
    let holds = async || {
        for image in ["app=app:1.9", "app=app:latest"] {
            fleet
                .wait_for_refusal(
                    &["set", "image", "deployment/app", image],
                    "",
                    "stay at 2 or above",
                )
                .await;
        }
        fleet.run(&["set", "image", "deployment/app", "app=app:v2.0", "--dry-run=server"]).await;
    };

    operator.kill();
    fleet.wipe_status().await;
    holds().await;
    let mut operator = fleet.operator();
    assert_eq!(fleet.wait_for_flag(0, "Off", "").await["status"]["versionFloor"], "2");
    operator.kill();
    fleet.run(&["annotate", "flagrollout/r", "weir.dev/version-floor-"]).await;
    holds().await;
    fleet.run(&["delete", "deployment/app"]).await;
    fleet
        .wait_for_refusal(&CREATE, &workload("Deployment", "app", 1, &[]).to_string(), "stay at 2")
        .await;
}

#[tokio::test]
async fn first_install_may_have_every_flag_on_but_not_a_later_one_alone() {
    let fleet = Fleet::start().await;
    eventually("the CRD", async || {
        let applied = fleet.try_apply(&two_flags("Guard", &APP, 2).to_string()).await;
        ensure(applied.status.success(), applied.stderr)
    })
    .await;
    let install = |version, on| workload("Deployment", "app", version, on).to_string();
    fleet.wait_for_refusal(&CREATE, &install(2, &["CLEAN"]), "a new target with clean on").await;
    fleet.wait_for_refusal(&CREATE, &install(1, &["META"]), "stay at 2").await;
    let _operator = fleet.operator();
    fleet.wait_for_flag(0, "Unknown", "Deployment app does not exist").await;
    fleet.deploy(&workload("Deployment", "app", 2, &["META", "CLEAN"])).await;
    fleet.wait_for("flagrollout/r", "Ready", "True").await;
}

#[tokio::test]
async fn violation_that_got_in_is_unsafe_and_blocks_no_edit_that_adds_none() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 1, &["CLEAN"])).await;
    fleet.apply(&two_flags("Guard", &APP, 0).to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    let object = fleet.wait_for("flagrollout/r", "Safe", "OrderViolated").await;
    assert_eq!(condition(&object, "Stalled")["reason"], "OrderViolated");
    assert!(
        fleet
            .run(&["get", "events", "--output=jsonpath={.items[*].reason}"])
            .await
            .contains("OrderViolated")
    );

    fleet.run(&["set", "env", "deployment/app", "UNRELATED=1"]).await;
    fleet.run(&["set", "image", "deployment/app", "app=app:1.5"]).await;
    fleet.run(&["set", "env", "deployment/app", "CLEAN-"]).await;
    fleet.roll("app").await;
    fleet.wait_for("flagrollout/r", "Safe", "True").await;
}

#[tokio::test]
async fn workloads_deploy_with_the_crd_missing() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 1, &[])).await;
    fleet.apply(&two_flags("Guard", &APP, 0).to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.run(&["delete", "crd/flagrollouts.weir.dev"]).await;
    fleet.apply(&workload("StatefulSet", "unrelated", 1, &[]).to_string()).await;

    let bare = crate::support::ControlPlane::start().await;
    let chart = crate::support::repository("charts/weir").display().to_string();
    bare.helm(&["install", "weir", &chart, "--set=image.repository=weir,crds.install=false"])
        .await
        .success();
    crate::support::consistently(
        std::time::Duration::from_secs(3),
        "workloads to deploy",
        async || {
            let created = bare
                .attempt(&["create", "deployment", "x", "--image=x", "--dry-run=server"], "")
                .await;
            ensure(created.status.success(), created.stderr)
        },
    )
    .await;
}

#[tokio::test]
async fn author_must_be_allowed_to_patch_every_target_and_without_that_policy_manage_sets_nothing()
{
    let fleet = Fleet::start().await;
    let names: Vec<_> = (0..16).map(|n| format!("app{n}")).collect();
    let allowed: Vec<_> =
        names[..15].iter().map(|name| format!("--resource-name={name}")).collect();
    let allowed: Vec<_> = allowed.iter().map(String::as_str).collect();
    fleet
        .run(
            &[&["create", "role", "some", "--verb=patch", "--resource=deployments"], &allowed[..]]
                .concat(),
        )
        .await;
    fleet.run(&["create", "rolebinding", "some", "--role=some", "--user=dev"]).await;
    fleet.run(&["create", "rolebinding", "weir", "--clusterrole=weir-edit", "--user=dev"]).await;
    let targets: Vec<_> = names.iter().map(|name| ("Deployment", name.as_str())).collect();
    let create = ["create", "--filename=-", "--as=dev"];
    fleet
        .wait_for_refusal(
            &create,
            &two_flags("Manage", &targets, 1).to_string(),
            "may not patch Deployment app15",
        )
        .await;
    fleet.attempt(&create, &two_flags("Manage", &targets[..15], 1).to_string()).await.success();

    fleet
        .run(&["delete", "flagrollout/r", "validatingadmissionpolicybinding/weir-flag-author"])
        .await;
    eventually("the policy to go", async || {
        let created =
            fleet.attempt(&create, &two_flags("Manage", &targets[15..], 1).to_string()).await;
        ensure(created.status.success(), created.stderr)
    })
    .await;
    fleet.deploy(&workload("Deployment", "app15", 2, &[])).await;
    let _operator = fleet.operator();
    fleet.wait_for("flagrollout/r", "Ready", "AdmissionMissing").await;
    assert_eq!(fleet.variables("app15").await, ["OTHER"]);
}

#[tokio::test]
async fn bad_orders_are_refused_by_kubectl_and_by_weir_check() {
    let (plane, folder) =
        (crate::support::ControlPlane::with_crds().await, tempfile::TempDir::new().unwrap());
    for (flag, field, value, expected) in [
        (0, "requires", json!(["clean"]), "come earlier"),
        (1, "requires", json!(["clean"]), "come earlier"),
        (1, "requires", json!(["typo"]), "come earlier"),
        (0, "enabled", json!(false), "requires a disabled one"),
        (0, "minVersion", json!("latest"), "minVersion"),
        (1, "irreversible", json!(true), "needs minVersion"),
        (1, "targets", json!(["typo"]), "names from spec.targets"),
        (1, "env", json!("META"), "the same env"),
        (1, "arg", json!("--clean"), "one of env and arg"),
    ] {
        let mut rollout = two_flags("Guard", &APP, 2);
        rollout["spec"]["flags"][flag][field] = value;
        let path = folder.path().join("r.yaml");
        std::fs::write(&path, rollout.to_string()).unwrap();
        for refusal in [
            plane.try_apply(&rollout.to_string()).await,
            Weir::new(["check", "-f"]).arg(&path).run().await,
        ] {
            let refusal = refusal.failure();
            assert!(refusal.contains(expected), "{field}: {refusal}");
        }
    }
    Weir::new(["check", "-f"])
        .arg(crate::support::repository("examples/flag-rollout"))
        .run()
        .await
        .success();
}

#[tokio::test]
async fn change_whose_rollout_is_stuck_can_be_taken_back() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &["META", "CLEAN"])).await;
    fleet.apply(&two_flags("Guard", &APP, 2).to_string()).await;
    fleet.wait_for("flagrollout/r", "Enforced", "True").await;
    fleet.run(&["set", "env", "deployment/app", "CLEAN=false"]).await;
    fleet.wait_for_flag(1, "Enabling", "you may now").await;
    fleet.run(&["set", "env", "deployment/app", "CLEAN=true"]).await;

    fleet.run(&["delete", "deployment/app", "--wait=false"]).await;
    let gone = fleet.wait_for_flag(0, "Unknown", "does not exist").await;
    assert_eq!(gone["status"]["flags"][1]["holdsVersion"], true);
}
