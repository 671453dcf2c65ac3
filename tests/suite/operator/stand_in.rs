//! Pods mode with the test in the kubelet's place. Everything runs under the rights that it would
//! have in a cluster.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use weir::{
    api::{Role, Safety},
    engine::Report,
};

use super::World;
use crate::support::{Process, Weir, ensure, eventually, repository};

pub const CHILD: &str = "audiences-cohortsync";
pub const DEPLOYMENT: &str = "deployment/audiences-cohortsync";
pub const REPORTS: &str = "workerreport/audiences-cohortsync";

/// The report of an active worker on the first generation.
pub fn working() -> Report {
    let (role, safety, summary) = (Role::Active, Safety::Safe, "All is well.".into());
    Report { generation: 1, role, safety, summary, ..Report::default() }
}

impl World {
    /// Starts an operator that has the chart's rights and no others.
    pub async fn pods_operator(&self) -> Process {
        let chart = repository("charts/weir");
        let args = [
            "template",
            "weir",
            chart.to_str().unwrap(),
            "--set=image.repository=weir",
            "--show-only=templates/rbac.yaml",
        ];
        self.plane.apply(&self.plane.helm(&args).await.success()).await;
        let operator = Weir::new(["operator", "--worker-image=weir:test"]);
        let mut operator = operator.kubeconfig(&self.kubeconfig_of("weir")).spawn();
        operator.wait_for_output("the operator is ready").await;
        operator
    }

    /// A kubeconfig that acts as a ServiceAccount.
    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let text = fs::read_to_string(self.plane.kubeconfig()).unwrap();
        let mut config: Value = serde_saphyr::from_str(&text).unwrap();
        config["users"][0]["user"]["as"] =
            format!("system:serviceaccount:default:{account}").into();
        let path = self.plane.kubeconfig().with_extension(account);
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Waits for `object` to exist and to pass `check`.
    pub async fn until(&self, object: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(object, async || {
            let outcome = self.plane.attempt(&["get", object, "--output=json"], "").await;
            let found = serde_json::from_str(&outcome.stdout).map_err(|_| outcome.stderr)?;
            ensure(check(&found), &found).map(|()| found)
        })
        .await
    }

    /// Creates a pod from the Deployment's template.
    pub async fn create_pod(&self, name: &str) -> Value {
        let mut pod = self.until(DEPLOYMENT, |_| true).await["spec"]["template"].take();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["name"] = name.into();
        self.plane.apply(&pod.to_string()).await;
        pod
    }

    /// Creates a pod, and marks it running and ready.
    pub async fn start_pod(&self, name: &str) -> Value {
        let pod = self.create_pod(name).await;
        self.mark_ready(name, "True").await;
        pod
    }

    pub async fn mark_ready(&self, pod: &str, ready: &str) {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        self.set_status(&format!("pod/{pod}"), status).await;
    }

    pub async fn set_status(&self, object: &str, status: Value) {
        let patch = json!({"status": status}).to_string();
        self.plane
            .run(&["patch", object, "--subresource=status", "--type=merge", "-p", &patch])
            .await;
    }

    /// Writes a report in a pod's place.
    pub async fn report(&self, pod: &str, report: &Report) {
        let report = serde_json::to_string(report).unwrap();
        self.plane.patch(REPORTS, json!({"spec": {"reports": {pod: report}}})).await;
    }
}
