//! A Redis, an export server and a folder, with `weir` run on a manifest that ties them together.

use std::{collections::BTreeMap, fs, io::Write, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Exports, Finished, Indexes, Redis, Weir};

/// Planted in Secrets and addresses. No run may print it.
pub const PLANTED: &str = "planted-s3cr3t";

pub struct Rig {
    pub redis: Redis,
    pub exports: Exports,
    folder: TempDir,
    secrets: BTreeMap<String, Value>,
}

impl Rig {
    pub async fn start() -> Self {
        let (redis, exports) = (Redis::start().await, Exports::start().await);
        Self { redis, exports, folder: TempDir::new().unwrap(), secrets: BTreeMap::new() }
    }

    /// A path beside the manifest.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn secret(&mut self, name: &str, data: Value) {
        self.secrets.insert(name.into(), data);
    }

    /// A source that reads lines from `path` on the export server.
    pub fn lines_at(&self, path: &str) -> Value {
        json!({"http": {"url": self.exports.url(path), "format": "Lines"}})
    }

    /// A `weir` command on a manifest with these cohorts.
    pub fn weir(&self, command: &[&str], cohorts: &[Value]) -> Weir {
        let mut manifest = json!({
            "apiVersion": "weir.dev/v1alpha1", "kind": "CohortSync", "metadata": {"name": "a"},
            "spec": {"redis": {"url": self.redis.url()}, "cohorts": cohorts},
        })
        .to_string();
        for (name, data) in &self.secrets {
            let secret = json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data,
            });
            manifest += &format!("\n---\n{secret}");
        }
        fs::write(self.path("manifest.yaml"), manifest).unwrap();
        Weir::new(command).arg("-f").arg(self.path("manifest.yaml")).env("WEIR_LOG", "weir=debug")
    }

    async fn run(&self, command: &[&str], source: &Value) -> Finished {
        let finished = self.weir(command, &[cohort("vip", source)]).run().await;
        assert!(!finished.output().contains(PLANTED), "{}", finished.output());
        finished
    }

    /// Runs `weir check --connect` on `source`.
    pub async fn check(&self, source: &Value) -> Finished {
        self.run(&["check", "--connect"], source).await
    }

    /// Asserts that after a refresh from `source` both indexes hold exactly `model`.
    pub async fn assert_loads(&self, source: &Value, model: &[impl AsRef<str>]) {
        self.run(&["run", "--once"], source).await.success();
        Indexes::new(&self.redis, "a", "vip").assert_equal(model).await;
    }

    /// Asserts that a refresh from `source` fails for `reason`, with `words`, and changes nothing.
    pub async fn assert_fails(&self, source: &Value, reason: &str, words: &str) {
        let before = self.contents().await;
        let output = self.run(&["run", "--once"], source).await.failure();
        let named = output.lines().any(|line| line.contains(reason) && line.contains(words));
        assert!(named, "expected {reason} and {words:?} for {source}:\n{output}");
        assert_eq!(self.contents().await, before, "{source}");
    }

    /// Every key of both indexes, with its members.
    async fn contents(&self) -> BTreeMap<String, Vec<String>> {
        let mut contents = BTreeMap::new();
        for key in self.redis.query::<Vec<String>>(&["KEYS", "a:*"]).await {
            let members = self.redis.query(&["SORT", &key, "ALPHA"]).await;
            contents.insert(key, members);
        }
        contents
    }
}

pub fn cohort(id: &str, source: &Value) -> Value {
    let mut cohort = source.clone();
    cohort["id"] = id.into();
    cohort
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}
