//! The admission policy, in CEL, and the planner, in Rust, read the same cases alike.

use kube::api::PostParams;
use serde_json::{Value, from_value, json};
use weir::operator::rollout::{Reading, Version, read};

use crate::support::{Fleet, two_flags, workload};

/// Why admission refuses to give the Deployment `name` a container with `fields`, if it does.
async fn refusal(fleet: &Fleet, name: &str, fields: &Value) -> Option<String> {
    let mut edited = json!(fleet.deployments.get(name).await.unwrap());
    let mut container = json!({"name": "app", "image": "app:2.5"});
    fields.as_object().unwrap().iter().for_each(|(field, value)| container[field] = value.clone());
    edited["spec"]["template"]["spec"]["containers"][0] = container;
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    let error = fleet
        .deployments
        .replace(name, &dry_run, &from_value(edited).unwrap())
        .await
        .err()?
        .to_string();
    assert!(error.contains("FlagRollout"), "{error}");
    Some(error)
}

#[tokio::test]
async fn flags_are_read_alike() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    let env = |value: &str| json!({"name": "F", "value": value});
    let secret = json!({"name": "F", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
    let from = json!([{"configMapRef": {"name": "c"}}]);
    let mut cases = vec![
        json!({}),
        json!({"envFrom": from}),
        json!({"envFrom": from, "env": [env("false")]}),
        json!({"env": [secret]}),
        json!({"env": [env("true"), env("false")]}),
        json!({"command": ["app", "--f"], "args": ["false"]}),
        json!({"command": ["/bin/bash", "-euo", "pipefail", "-c"], "args": ["app", "--f=true"]}),
        json!({"command": ["tini", "--", "sh", "-ec", "app --f=false"]}),
        json!({"args": ["-c", "app --f"]}),
    ];
    cases.extend(
        ["true", "false", "1", "True", "", "$(X)"].map(|value| json!({"env": [env(value)]})),
    );
    let lines = [
        "--f",
        "--nof",
        "--no-f",
        "--f=true",
        "--f=false",
        "--f=",
        "--f=yes",
        "--f false",
        "--f true x",
        "--f --g",
        "--f serve",
        "--f --nof",
        "--nof --f",
        "--fg=true",
        "--g=--f",
        "-f",
        "--g f",
        "-c config --f",
        "--f --flagfile=x",
        "--flagfile x --nof",
    ];
    cases.extend(lines.map(|line| json!({"args": Vec::from_iter(line.split(' '))})));

    let flags =
        [json!({"env": "F"}), json!({"arg": "--f"}), json!({"arg": "--f", "onWhenAbsent": true})];
    for (number, mut flag) in flags.into_iter().enumerate() {
        (flag["name"], flag["enabled"], flag["requires"]) =
            ("f".into(), false.into(), json!(["before"]));
        // The flag may go neither on nor off: it is disabled, and its dependant's pods cannot be seen.
        let around = |name: &str, requires: &[&str]| json!({"name": name, "probeKey": name, "enabled": false, "requires": requires});
        let [was_off, was_on] = ["false", "true"].map(|value| format!("{value}{number}"));
        for (name, value) in [(&was_off, "false"), (&was_on, "true")] {
            let mut app = workload("Deployment", name, 2, &[]);
            let container = &mut app["spec"]["template"]["spec"]["containers"][0];
            (container["env"], container["args"]) =
                (json!([env(value)]), json!([format!("--f={value}")]));
            fleet.apply(&app.to_string()).await;
        }
        let mut rollout =
            two_flags("Guard", &[("Deployment", &was_off), ("Deployment", &was_on)], 0);
        rollout["spec"]["flags"] = json!([around("before", &[]), flag, around("after", &["f"])]);
        fleet.apply(&rollout.to_string()).await;
        fleet.wait_for("flagrollout/r", "Enforced", "FlagInvisible").await;

        for case in &cases {
            let mut container = case.clone();
            container["name"] = "app".into();
            let planned = read(&from_value(flag.clone()).unwrap(), &from_value(container).unwrap());
            let (raises, lowers) = (
                refusal(&fleet, &was_off, case).await.is_some(),
                refusal(&fleet, &was_on, case).await.is_some(),
            );
            assert_eq!(
                (raises, lowers),
                (planned != Reading::Off, planned != Reading::On),
                "{flag} in {case}"
            );
        }
    }
}

#[tokio::test]
async fn versions_are_compared_alike() {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.apply(&workload("Deployment", "app", 200, &[]).to_string()).await;
    let tags = [
        "2",
        "2.9",
        "2.10",
        "v2.10.0",
        "2.10.0-alpine",
        "2.10.0-rc1",
        "2.10.0-rc.10",
        "2.10.0-beta3",
        "2.10.0-alpha",
        "2.10.0.0-b99",
        "2.10.0.0-b129",
        "2.10.0-b12af",
        "2.10.1",
        "10",
        "latest",
        "1234567",
        "3a1f",
        "1.2.3.4.5.6.7",
    ];
    for floor in ["2.10", "2.10.0-rc2", "2.10.0.0-b100"] {
        let mut rollout = two_flags("Guard", &[("Deployment", "app")], 0);
        rollout["metadata"]["annotations"] = json!({"weir.dev/version-floor": floor});
        fleet.apply(&rollout.to_string()).await;
        fleet
            .wait_for_refusal(
                &["set", "image", "deployment/app", "app=app:1"],
                "",
                &format!("stay at {floor} "),
            )
            .await;
        fleet.wait_for_flag(0, "Unknown", "").await;
        let digest = format!("@sha256:{}", "0".repeat(64));
        let images = tags
            .iter()
            .flat_map(|tag| [format!("app:{tag}"), format!("host:500/app:{tag}{digest}")]);
        for image in images.chain(["host:500/app".into()]) {
            let is_refused = refusal(&fleet, "app", &json!({"image": image})).await.is_some();
            assert_eq!(
                is_refused,
                Version::of(&image, None) < Version::parse(floor),
                "{image} against {floor}"
            );
        }
        fleet.run(&["delete", "flagrollout/r"]).await;
    }
}
