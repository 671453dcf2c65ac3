//! The one CohortSync that these tests run, and where its keys are.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Caught, Indexes, Keyspace, Process, Redis, RedisCluster, RedisCommand, RedisProxy, Weir, lines,
    members, nth,
};

pub const COHORT: &str = "premium";
pub const SET: &str = "audiences:cohort:premium";

/// The CohortSync `audiences`, with one cohort that is read from a file.
pub struct Audience {
    folder: TempDir,
    spec: Value,
    secrets: serde_json::Map<String, Value>,
}

impl Audience {
    pub fn new(redis: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let file = json!({"path": folder.path().join("members.txt"), "format": "Lines"});
        let cohorts = json!([{"id": COHORT, "file": file}]);
        let spec =
            json!({"redis": redis, "interval": "1s", "leaseDuration": "2s", "cohorts": cohorts});
        Self { folder, spec, secrets: Default::default() }
    }

    pub fn on(redis: &Redis) -> Self {
        Self::new(json!({"url": redis.url()}))
    }

    pub fn on_cluster(cluster: &RedisCluster) -> Self {
        let seeds: Vec<_> =
            cluster.masters().iter().map(|master| format!("127.0.0.1:{}", master.port())).collect();
        Self::new(json!({"url": cluster.url(), "mode": "Cluster", "seeds": seeds}))
    }

    pub fn set(&mut self, field: &str, value: Value) {
        self.spec[field] = value;
    }

    pub fn redis(&mut self, field: &str, value: Value) {
        self.spec["redis"][field] = value;
    }

    pub fn secret(&mut self, name: &str, data: Value) {
        self.secrets.insert(name.into(), data);
    }

    pub fn password(&mut self, password: &str) {
        self.secret("login", json!({"password": password}));
        self.redis("passwordSecretRef", json!({"name": "login", "key": "password"}));
    }

    pub fn export(&self, version: &[String]) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, lines(version)).unwrap();
        fs::rename(draft, self.folder.path().join("members.txt")).unwrap();
    }

    pub fn worker(&self) -> Weir {
        self.command("run")
    }

    pub fn command(&self, command: &str) -> Weir {
        let resource = json!({
            "apiVersion": "weir.dev/v1alpha1",
            "kind": "CohortSync",
            "metadata": {"name": "audiences"},
            "spec": self.spec,
        });
        let secrets = self.secrets.iter().map(|(name, data)| {
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
        });
        let documents: String =
            secrets.chain([resource]).map(|it| format!("---\n{it}\n")).collect();
        let path = self.folder.path().join("manifest.yaml");
        fs::write(&path, documents).unwrap();
        Weir::new([command, "-f"]).arg(path)
    }

    /// One refresh. It has no snapshot, so it scans the live set.
    pub fn once(&self) -> Weir {
        self.worker().arg("--once")
    }

    pub fn prune(&mut self) -> Weir {
        self.set("prune", json!(true));
        self.set("cohorts", json!([]));
        self.once()
    }

    /// Publishes `version`, and returns what Weir printed.
    pub async fn sync(&self, version: &[String]) -> String {
        self.export(version);
        self.once().run().await.success()
    }

    /// Asserts that a refresh fails for `reason`, and returns what Weir printed.
    pub async fn refused(&self, reason: &str) -> String {
        self.export(&members(0..10));
        let output = self.once().run().await.failure();
        assert!(output.contains(reason), "not {reason}: {output}");
        output
    }
}

pub fn indexes(keyspace: &dyn Keyspace) -> Indexes<'_> {
    Indexes::new(keyspace, "audiences", COHORT)
}

pub async fn keys(keyspace: &dyn Keyspace, pattern: &str) -> Vec<String> {
    let mut keys = Vec::new();
    for master in keyspace.masters() {
        keys.extend(master.query::<Vec<String>>(&["KEYS", pattern]).await);
    }
    keys
}

/// The shard with the cohort's set and its lease.
pub fn home(cluster: &RedisCluster) -> usize {
    cluster.shard_of(SET)
}

/// A shard that cannot see the cohort's lease.
pub fn away(cluster: &RedisCluster) -> usize {
    (home(cluster) + 1) % RedisCluster::SHARDS
}

pub async fn proxy_for(cluster: &RedisCluster, shard: usize) -> RedisProxy {
    let proxy = RedisProxy::start(cluster.master(shard).port()).await;
    cluster.announce(shard, proxy.port()).await;
    proxy
}

/// Matches a write to the reverse index with `verb`.
pub fn writes_reverse(verb: &'static str) -> impl FnMut(&RedisCommand) -> bool + Send {
    move |command| {
        command.has(verb) && command.words.iter().any(|word| word.starts_with(b"audiences:member:"))
    }
}

/// Starts a refresh to `version`, and holds the request for the third page of its scan.
pub async fn stop_in_mid_scan(
    audience: &mut Audience,
    proxy: &RedisProxy,
    version: &[String],
) -> (Process, Caught) {
    // Renewals wait behind the held request.
    audience.set("leaseDuration", json!("30s"));
    audience.set("diff", json!({"scanCount": 100}));
    audience.export(version);
    let trap = proxy.hold(nth(3, |command| command.is("SSCAN") && command.has(SET)));
    let weir = audience.once().spawn();
    (weir, trap.caught().await)
}
