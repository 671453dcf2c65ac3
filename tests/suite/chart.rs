//! What the Helm chart installs, as far as an API server alone can show it.

use tempfile::TempDir;

use crate::support::{ControlPlane, Finished, Weir, ensure, eventually, repository};

async fn install(plane: &ControlPlane, chart: &str, values: &str) -> Finished {
    plane.helm(&["install", "weir", chart, "--set", values]).await
}

fn source() -> String {
    repository("charts/weir").display().to_string()
}

#[tokio::test]
async fn a_packaged_chart_installs_the_crds_and_uninstalling_keeps_them() {
    let plane = ControlPlane::start().await;
    let folder = TempDir::new().unwrap();
    let package = plane.package_chart(folder.path()).await;

    install(&plane, &package, "image.repository=weir").await.success();
    plane.helm(&["uninstall", "weir"]).await.success();

    assert_eq!(plane.run(&["get", "deployments", "--output=name"]).await, "");
    let crds = Weir::new(["crds"]).run().await.success();
    let diff = ["diff", "--server-side", "--filename=-"];
    assert_eq!(plane.attempt(&diff, &crds).await.success(), "");
}

#[tokio::test]
async fn the_operator_may_not_read_secrets_or_widen_its_own_rights() {
    let plane = ControlPlane::start().await;
    install(&plane, &source(), "image.repository=weir").await.success();
    let may = async |verb, resource| {
        let ask = ["auth", "can-i", verb, resource, "--as=system:serviceaccount:default:weir"];
        plane.attempt(&ask, "").await.stdout.trim().to_owned()
    };

    eventually("the role to take effect", async || {
        ensure(may("create", "deployments").await == "yes", "it may not create Deployments")
    })
    .await;
    for (verb, resource) in [
        ("get", "secrets"),
        ("list", "secrets"),
        ("watch", "secrets"),
        ("get", "configmaps"),
        ("escalate", "roles"),
        ("bind", "clusterroles"),
        ("create", "clusterrolebindings"),
        ("delete", "deployments"),
        ("update", "cohortsyncs.weir.dev"),
    ] {
        assert_eq!(may(verb, resource).await, "no", "{verb} {resource}");
    }
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let plane = ControlPlane::start().await;

    for (values, expected) in [
        ("log.format=text", "image.repository is required"),
        ("image.repository=weir,image.pullPolicy=Sometimes", "pullPolicy"),
        ("image.repository=weir,nodeSelecter.zone=a", "nodeSelecter"),
    ] {
        let refusal = install(&plane, &source(), values).await.failure();
        assert!(refusal.contains(expected), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn optional_objects_render_and_the_built_in_ones_are_accepted() {
    let plane = ControlPlane::start().await;
    let built_in = "image.repository=weir,networkPolicy.enabled=true,monitoring.dashboard=true,watchNamespaces={default}";
    install(&plane, &source(), built_in).await.success();
    let made = plane
        .run(&[
            "get",
            "networkpolicies,configmaps,poddisruptionbudgets,clusterrolebindings",
            "--output=name",
        ])
        .await;
    assert!(
        made.contains("weir-workers")
            && made.contains("weir-dashboard")
            && made.contains("policy/weir"),
        "{made}"
    );
    assert!(!made.contains("clusterrolebinding.rbac.authorization.k8s.io/weir"), "{made}");

    let monitoring = "--set=image.repository=weir,monitoring.podMonitors=true,monitoring.alerts=true,monitoring.labels.release=x";
    let rendered = plane
        .helm(&["template", &source(), monitoring, "--show-only=templates/monitoring.yaml"])
        .await
        .success();
    assert_eq!(
        (rendered.matches("release: x").count(), rendered.contains("alert: WeirStalled")),
        (3, true)
    );
}
