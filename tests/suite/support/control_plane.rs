//! A real etcd and kube-apiserver with RBAC on. There is no node and no controller manager, so
//! Deployments make no pods and nothing is garbage-collected.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{ApiWrite, AuditLog, Kubectl, Relay, Weir, ensure, eventually, launcher::Launcher};

/// Dereferences to a [`Kubectl`] with an administrator's rights.
pub struct ControlPlane {
    kubectl: Kubectl,
    audit_log: AuditLog,
    _launcher: Launcher,
}

#[derive(Deserialize)]
struct Paths {
    kubeconfig: PathBuf,
    audit_log: PathBuf,
}

impl ControlPlane {
    pub async fn start() -> Self {
        let (_launcher, paths) =
            Launcher::serve::<Paths>("control-plane", serde_json::json!({})).await;
        Self {
            kubectl: Kubectl::new(paths.kubeconfig),
            audit_log: AuditLog(paths.audit_log),
            _launcher,
        }
    }

    /// Starts a control plane that serves what `weir crds` prints.
    pub async fn with_crds() -> Self {
        let plane = Self::start().await;
        plane.apply(&Weir::new(["crds"]).run().await.success()).await;
        // `kubectl wait` fails outright on a definition that has no conditions yet.
        eventually("the CRDs to be established", async || {
            let wait = plane.attempt(&["wait", "crds", "--all", "--for=condition=Established"], "");
            let outcome = wait.await;
            ensure(outcome.status.success(), outcome.stderr)
        })
        .await;
        plane
    }

    /// A `weir` command line that talks to this control plane.
    pub fn weir(&self, args: &[&str]) -> Weir {
        Weir::new(args).kubeconfig(self.kubeconfig())
    }

    /// A relay in front of the API server, and a copy of `kubeconfig` that goes through it.
    pub async fn relay(&self, kubeconfig: &Path) -> (Relay, PathBuf) {
        let text = std::fs::read_to_string(kubeconfig).unwrap();
        let after_host = text.split("https://127.0.0.1:").nth(1).unwrap();
        let port = after_host.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
        let (relay, path) = (Relay::to(port).await, kubeconfig.with_extension("relayed"));
        std::fs::write(&path, relay.in_url(&text, port)).unwrap();
        (relay, path)
    }

    /// Every write request so far, oldest first.
    pub fn writes(&self) -> Vec<ApiWrite> {
        self.audit_log.writes()
    }
}

impl Deref for ControlPlane {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.kubectl
    }
}
