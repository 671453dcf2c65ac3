//! An API server with the chart installed, and Deployments whose pods and status a test writes itself.

use std::ops::Deref;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch},
};
use serde_json::{Value, json};

use super::{ControlPlane, Process, ensure, eventually, repository};

/// The FlagRollout `r`: the variable `META` from version 2 on, and then `CLEAN`.
pub fn two_flags(mode: &str, targets: &[(&str, &str)], enabled: usize) -> Value {
    let targets: Vec<_> =
        targets.iter().map(|(kind, name)| json!({"kind": kind, "name": name})).collect();
    let flags = json!([
        {"name": "meta", "env": "META", "enabled": enabled > 0, "minVersion": "2", "irreversible": true},
        {"name": "clean", "env": "CLEAN", "enabled": enabled > 1, "requires": ["meta"]},
    ]);
    let spec = json!({"mode": mode, "targets": targets, "flags": flags});
    json!({"apiVersion": "weir.dev/v1alpha1", "kind": "FlagRollout", "metadata": {"name": "r"}, "spec": spec})
}

/// A workload of one container, `app`, which meets restricted Pod Security.
pub fn workload(kind: &str, name: &str, version: u8, on: &[&str]) -> Value {
    let env: Vec<_> =
        ["OTHER"].iter().chain(on).map(|name| json!({"name": name, "value": "true"})).collect();
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "app", "image": format!("localhost/app:{version}"), "env": env, "securityContext": security});
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub struct Fleet {
    plane: ControlPlane,
    pub deployments: Api<Deployment>,
    pub pods: Api<Pod>,
}

impl Fleet {
    pub async fn start() -> Self {
        let plane = ControlPlane::start().await;
        let chart = repository("charts/weir").display().to_string();
        plane.helm(&["install", "weir", &chart, "--set=image.repository=weir"]).await.success();
        plane.run(&["create", "serviceaccount", "default"]).await;
        let client = plane.client().await;
        Self {
            deployments: Api::default_namespaced(client.clone()),
            pods: Api::default_namespaced(client),
            plane,
        }
    }

    pub fn operator(&self) -> Process {
        self.plane.weir(&["operator", "--workers", "in-process"]).spawn()
    }

    /// Replaces the Deployment's pods with one ready pod of its template, at the address 127.0.0.1.
    pub async fn roll(&self, name: &str) {
        let deployment = self.deployments.get(name).await.unwrap();
        let old =
            self.pods.list(&ListParams::default().labels(&format!("app={name}"))).await.unwrap();
        let mut pod = json!(deployment.spec.unwrap().template);
        pod["metadata"]["generateName"] = format!("{name}-").into();
        let sidecar = json!({"name": "injected", "image": "proxy:99"});
        pod["spec"]["containers"].as_array_mut().unwrap().insert(0, sidecar);
        let pod = self
            .pods
            .create(&Default::default(), &serde_json::from_value(pod).unwrap())
            .await
            .unwrap();
        let ready = json!({"status": {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.pods
            .patch_status(&pod.metadata.name.unwrap(), &Default::default(), &Patch::Merge(ready))
            .await
            .unwrap();
        let status = json!({"status": {"observedGeneration": deployment.metadata.generation, "replicas": 1, "updatedReplicas": 1}});
        self.deployments
            .patch_status(name, &Default::default(), &Patch::Merge(status))
            .await
            .unwrap();
        for pod in old {
            self.pods
                .delete(&pod.metadata.name.unwrap(), &DeleteParams::default().grace_period(0))
                .await
                .unwrap();
        }
    }

    /// Creates or replaces a Deployment, and rolls it.
    pub async fn deploy(&self, deployment: &Value) {
        self.apply(&deployment.to_string()).await;
        self.roll(deployment["metadata"]["name"].as_str().unwrap()).await;
    }

    pub async fn wipe_status(&self) {
        let patch = r#"--patch={"status":null}"#;
        self.run(&["patch", "flagrollout/r", "--subresource=status", "--type=merge", patch]).await;
    }

    /// The variables that are `true` in the Deployment's template.
    pub async fn variables(&self, name: &str) -> Vec<String> {
        let template = self.deployments.get(name).await.unwrap().spec.unwrap().template;
        let env = template.spec.unwrap().containers.remove(0).env.into_iter().flatten();
        env.filter(|it| it.value.as_deref() == Some("true")).map(|it| it.name).collect()
    }

    pub async fn wait_for_variables(&self, name: &str, on: &[&str]) {
        eventually(&format!("{name} to have {on:?}"), async || {
            let found = self.variables(name).await;
            ensure(found == on, format!("{found:?}"))
        })
        .await;
    }
}

impl Deref for Fleet {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}
