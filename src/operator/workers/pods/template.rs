//! The worker pod. It meets the restricted Pod Security standard.

use serde_json::{Value, json};

use super::{
    PodSettings,
    build::{Owner, UID_ANNOTATION},
};
use crate::{api::Size, host::PodShape};

pub(super) const CONTAINER: &str = "worker";
const USER: u32 = 65532;
const PORT: u16 = 8080;
const SECRETS_DIR: &str = "/var/run/weir/secrets";
const SCRATCH_DIR: &str = "/var/lib/weir";

pub(super) fn template(owner: &Owner, shape: &PodShape, settings: &PodSettings) -> Value {
    let secrets = shape.secret_names.iter().enumerate().map(|(index, name)| {
        // Optional, so that the pod starts and can itself say which Secret is missing.
        let secret = json!({"secretName": name, "optional": true, "defaultMode": 0o440});
        json!({"name": format!("secret-{index}"), "secret": secret})
    });
    let volumes: Vec<_> = [scratch_volume(shape)].into_iter().chain(secrets).collect();
    let pull_secrets: Vec<_> = settings.pull_secrets.iter().map(|it| json!({"name": it})).collect();
    json!({
        "metadata": {"labels": owner.labels(), "annotations": {UID_ANNOTATION: owner.uid}},
        "spec": {
            "serviceAccountName": owner.child_name,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container(owner, shape, settings)],
            "volumes": volumes,
            "imagePullSecrets": pull_secrets,
            "nodeSelector": shape.node_selector,
            "tolerations": shape.tolerations,
            "priorityClassName": shape.priority_class_name,
            "topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": owner.labels()},
            }],
        },
    })
}

fn container(owner: &Owner, shape: &PodShape, settings: &PodSettings) -> Value {
    let secrets = shape.secret_names.iter().enumerate().map(|(index, name)| {
        let path = format!("{SECRETS_DIR}/{name}");
        json!({"name": format!("secret-{index}"), "mountPath": path, "readOnly": true})
    });
    let scratch = json!({"name": "scratch", "mountPath": SCRATCH_DIR});
    let mounts: Vec<_> = [scratch].into_iter().chain(secrets).collect();
    let modest = json!({"requests": {"cpu": "50m", "memory": "128Mi"}});
    let probe = |path, period, failures| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    json!({
        "name": CONTAINER,
        "image": settings.image,
        "imagePullPolicy": settings.pull_policy,
        "args": [
            "worker",
            format!("--kind={}", owner.resource.kind),
            format!("--namespace={}", owner.id.namespace),
            format!("--name={}", owner.id.name),
            format!("--uid={}", owner.uid),
            format!("--shape={}", shape.digest()),
            format!("--secrets-dir={SECRETS_DIR}"),
            // Below the mount, so that the engine owns the folder and meets no lost+found.
            format!("--scratch-dir={SCRATCH_DIR}/scratch"),
            format!("--listen=[::]:{PORT}"),
            format!("--log-format={}", settings.log_format),
        ],
        "env": [{"name": "WEIR_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"name": "http", "containerPort": PORT}],
        "livenessProbe": probe("/healthz", 10, 6),
        "readinessProbe": probe("/readyz", 2, 5),
        "resources": shape.resources.as_ref().map_or(modest, |resources| json!(resources)),
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn scratch_volume(shape: &PodShape) -> Value {
    let claim = |class: &str, size: &Size| {
        json!({"spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "resources": {"requests": {"storage": size}},
        }})
    };
    match &shape.scratch_claim {
        Some((class, size)) => {
            json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim(class, size)}})
        }
        // No sizeLimit: the kubelet would evict the pod, where the engine stops and says why.
        None => json!({"name": "scratch", "emptyDir": {}}),
    }
}
