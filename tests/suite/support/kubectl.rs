//! `kubectl` and `helm`, tied to a test's own cluster.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Finished, ensure, eventually, process::tethered, repository, tool};

#[derive(Clone)]
pub struct Kubectl {
    kubeconfig: PathBuf,
    namespace: String,
}

impl Kubectl {
    pub(super) fn new(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig, namespace: "default".to_owned() }
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub async fn client(&self) -> kube::Client {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig()).unwrap();
        let config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        config.unwrap().try_into().unwrap()
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Runs kubectl, which may fail.
    pub async fn attempt(&self, args: &[&str], stdin: &str) -> Finished {
        self.execute("kubectl", args, stdin).await
    }

    /// Runs kubectl, which must succeed, and returns what it printed.
    pub async fn run(&self, args: &[&str]) -> String {
        self.attempt(args, "").await.success()
    }

    pub async fn helm(&self, args: &[&str]) -> Finished {
        self.execute("helm", args, "").await
    }

    /// Packages the chart into `folder`, and returns the package's path.
    pub async fn package_chart(&self, folder: &Path) -> String {
        let (chart, folder) = (repository("charts/weir"), folder.to_str().unwrap());
        self.helm(&["package", chart.to_str().unwrap(), "--destination", folder]).await.success();
        format!("{folder}/weir-{}.tgz", env!("CARGO_PKG_VERSION"))
    }

    pub async fn try_apply(&self, manifests: &str) -> Finished {
        self.attempt(&["apply", "-f", "-"], manifests).await
    }

    pub async fn apply(&self, manifests: &str) {
        self.try_apply(manifests).await.success();
    }

    /// Creates or updates a Secret.
    pub async fn apply_secret(&self, name: &str, entries: &[(&str, &str)]) {
        let data: Value = entries.iter().copied().collect();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data,
        });
        self.apply(&secret.to_string()).await;
    }

    /// Applies a JSON merge patch to `KIND/NAME`.
    pub async fn patch(&self, object: &str, patch: Value) {
        self.run(&["patch", object, "--type=merge", "--patch", &patch.to_string()]).await;
    }

    /// Reads `KIND/NAME`, or the list of a `KIND`.
    pub async fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.run(&["get", object, "--output=json"]).await).unwrap()
    }

    /// Waits for a condition of the current generation to have `value` as its status or its
    /// reason, and returns the object.
    pub async fn wait_for(&self, object: &str, kind: &str, value: &str) -> Value {
        eventually(&format!("{kind} of {object} to be {value}"), async || {
            let object = self.get(object).await;
            let found = condition(&object, kind);
            let current = found["observedGeneration"] == object["metadata"]["generation"];
            let matches = found["status"] == value || found["reason"] == value;
            ensure(current && matches, &object["status"]).map(|()| object)
        })
        .await
    }

    /// Waits until the flag at `index` of the FlagRollout `r` has `state`, and waits for what has `cause`.
    pub async fn wait_for_flag(&self, index: usize, state: &str, cause: &str) -> Value {
        eventually(&format!("flag {index} to be {state} ({cause})"), async || {
            let object = self.get("flagrollout/r").await;
            let (status, flag) = (&object["status"], &object["status"]["flags"][index]);
            let is_current = status["observedGeneration"] == object["metadata"]["generation"];
            let has_cause = flag["waitingFor"].as_str().unwrap_or_default().contains(cause);
            ensure(is_current && flag["state"] == state && has_cause, status)
                .map(|()| object.clone())
        })
        .await
    }

    /// Waits until kubectl's dry run of `args` is refused with `text`. Admission lags behind status.
    pub async fn wait_for_refusal(&self, args: &[&str], stdin: &str, text: &str) {
        eventually(&format!("{args:?} to be refused with {text:?}"), async || {
            let outcome = self.attempt(&[args, &["--dry-run=server"]].concat(), stdin).await;
            ensure(!outcome.status.success() && outcome.stderr.contains(text), outcome.output())
        })
        .await;
    }

    /// Repeats `args` until admission lets it pass.
    pub async fn once_permitted(&self, args: &[&str]) {
        eventually(&format!("{args:?} to pass"), async || {
            let outcome = self.attempt(args, "").await;
            ensure(outcome.status.success(), outcome.stderr)
        })
        .await;
    }

    async fn execute(&self, program: &str, args: &[&str], stdin: &str) -> Finished {
        let mut child = Command::from(tethered(tool(program)))
            .args(["--namespace", &self.namespace])
            .args(args)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("KUBECONFIG", &self.kubeconfig)
            // Both programs keep caches under the home folder.
            .env("HOME", self.kubeconfig.parent().unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        // A program that exits without reading says why in its output.
        let feed = async move { drop(input.write_all(stdin.as_bytes()).await) };
        let output =
            tokio::join!(feed, tokio::time::timeout(super::PATIENCE * 2, child.wait_with_output()))
                .1;
        let output = output.unwrap_or_else(|_| panic!("{program} {args:?} hangs")).unwrap();
        Finished {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// An object's condition of one type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
