//! One resource and its Secret in a folder of their own, and `weir` commands on them.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Port, Process, Weir, http_client};

/// Each command reads the manifest as it is when the command starts.
pub struct Manifest {
    pub resource: Value,
    /// The entries of the Secret `keys`.
    pub secrets: Value,
    folder: TempDir,
}

impl Manifest {
    /// The resource `default/a`.
    pub fn new(kind: &str, spec: Value) -> Self {
        let metadata = json!({"name": "a", "namespace": "default"});
        let resource = json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        Self { resource, secrets: json!({}), folder: TempDir::new().unwrap() }
    }

    /// Replaces each field of the spec that `fields` has.
    pub fn set(&mut self, fields: Value) {
        for (name, value) in fields.as_object().unwrap() {
            self.resource["spec"][name] = value.clone();
        }
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        self.resource["metadata"]["annotations"][name] = value.into();
    }

    /// Both documents.
    pub fn text(&self) -> String {
        let metadata = json!({"name": "keys", "namespace": "default"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": self.secrets});
        format!("{secret}\n---\n{}\n", self.resource)
    }

    /// Writes the documents, and returns the file's path.
    pub fn write(&self) -> String {
        let path =
            self.folder.path().join(format!("{}.yaml", blake3::hash(self.text().as_bytes())));
        if !path.exists() {
            fs::write(&path, self.text()).unwrap();
        }
        path.display().to_string()
    }

    /// `weir ARGS -f MANIFEST`.
    pub fn command(&self, args: &[&str]) -> Weir {
        Weir::new(args).arg("-f").arg(self.write())
    }

    /// Starts a worker.
    pub fn serve(&self) -> Process {
        self.command(&["run"]).spawn()
    }

    /// Starts a worker that serves its metrics.
    pub fn serve_with_metrics(&self) -> (Process, Metrics) {
        let port = Port::reserve();
        let address = format!("127.0.0.1:{}", port.number());
        (self.command(&["run", "--listen", &address]).spawn(), Metrics(port))
    }

    pub fn spawn_once(&self) -> Process {
        self.command(&["run", "--once"]).spawn()
    }

    pub async fn once(&self) -> Finished {
        self.spawn_once().wait().await
    }
}

/// A worker's `/metrics`.
pub struct Metrics(Port);

impl Metrics {
    /// Waits until the series of `name` add up to `value`.
    pub async fn wait_for(&self, name: &str, value: i64) {
        super::eventually(&format!("{name} to be {value}"), async || {
            let answer = http_client().get(format!("http://127.0.0.1:{}/metrics", self.0.number()));
            let text = answer.send().await.map_err(|it| it.to_string())?.text().await.unwrap();
            let lines = text.lines().filter(|line| line.starts_with(&format!("{name}{{")));
            let values = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap());
            super::ensure(values.reduce(|a, b| a + b) == Some(value), &text)
        })
        .await;
    }
}
