//! A CohortSync manifest in a folder of its own, and `weir run` on it.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Process, Weir, lines};

/// Each run reads the manifest as it is when the run starts. All runs share one state folder.
pub struct CohortSync {
    pub manifest: Value,
    folder: TempDir,
}

impl CohortSync {
    /// The resource `default/NAME`, with no cohorts.
    pub fn new(name: &str, redis_url: &str) -> Self {
        let manifest = json!({
            "apiVersion": "weir.dev/v1alpha1",
            "kind": "CohortSync",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"redis": {"url": redis_url}, "cohorts": []},
        });
        Self { manifest, folder: TempDir::new().unwrap() }
    }

    /// Replaces each field of the spec that `fields` has.
    pub fn set(&mut self, fields: Value) {
        for (name, value) in fields.as_object().unwrap() {
            self.manifest["spec"][name] = value.clone();
        }
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        self.manifest["metadata"]["annotations"][name] = value.into();
    }

    /// Lists `cohort` in place of any with its id, and returns its entry.
    pub fn list(&mut self, cohort: Value) -> &mut Value {
        self.unlist(cohort["id"].as_str().unwrap());
        self.cohorts().push(cohort);
        self.cohorts().last_mut().unwrap()
    }

    pub fn unlist(&mut self, id: &str) {
        self.cohorts().retain(|cohort| cohort["id"] != id);
    }

    /// Lists cohort `id` with an HTTP source.
    pub fn list_url(&mut self, id: &str, url: &str) -> &mut Value {
        self.list(json!({"id": id, "http": {"url": url, "format": "Lines"}}))
    }

    /// Lists cohort `id` with a file of `members`. A running worker sees a later version too.
    pub fn put(&mut self, id: &str, members: &[impl AsRef<str>]) -> &mut Value {
        let name = format!("{}.txt", blake3::hash(id.as_bytes()));
        self.write(&name, &lines(members));
        self.list(json!({"id": id, "file": {"path": name, "format": "Lines"}}))
    }

    /// Makes the next refresh a cold one.
    pub fn lose_snapshots(&self) {
        fs::remove_dir_all(self.state_dir()).unwrap();
    }

    /// `weir COMMAND -f MANIFEST`.
    pub fn command(&self, command: &str) -> Weir {
        Weir::new([command, "-f"]).arg(self.write("manifest.json", &self.manifest.to_string()))
    }

    /// Starts a worker.
    pub fn serve(&self) -> Process {
        self.run().spawn()
    }

    pub fn spawn_once(&self) -> Process {
        self.run().arg("--once").spawn()
    }

    /// Refreshes every cohort once.
    pub async fn once(&self) -> Finished {
        self.spawn_once().wait().await
    }

    fn run(&self) -> Weir {
        self.command("run").arg("--state-dir").arg(self.state_dir())
    }

    fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    fn cohorts(&mut self) -> &mut Vec<Value> {
        self.manifest["spec"]["cohorts"].as_array_mut().unwrap()
    }

    /// Replaces the file in one step, since a worker may be reading it.
    fn write(&self, name: &str, contents: &str) -> PathBuf {
        let (draft, path) = (self.folder.path().join("draft"), self.folder.path().join(name));
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }
}
