//! Weir as it is deployed: the chart, its RBAC and real worker pods. `dev/test` runs these as root.

mod day_two;
mod faults;
mod flag_observer;
mod flags;
mod lifecycle;
mod operator_outage;
mod soak;
mod world;

use serde_json::{Value, json};

use crate::support::{Export, Exports, Indexes, Node, Redis, lines, members};

/// The resource that [`Scene::manifest`] describes, as kubectl names it.
const AUDIENCES: &str = "cohortsync/audiences";

/// A Redis and an export of the cohort `premium`, both within reach of pods.
struct Scene {
    redis: Redis,
    exports: Exports,
    members: Vec<String>,
}

impl Scene {
    async fn new(node: &Node) -> Self {
        Self::with_redis(node, node.redis().start().await).await
    }

    async fn with_redis(node: &Node, redis: Redis) -> Self {
        let mut scene = Self { redis, exports: node.exports().await, members: Vec::new() };
        scene.publish(members(0..1000));
        scene
    }

    /// Replaces the export.
    fn publish(&mut self, members: Vec<String>) {
        // With an ETag, a debug build does not spend every interval reading a million members.
        let version = format!("\"{}\"", fastrand::u64(..));
        self.exports.serve("/premium", Export::new(lines(&members)).header("ETag", &version));
        self.members = members;
    }

    fn manifest(&self) -> Value {
        json!({
            "apiVersion": "weir.dev/v1alpha1",
            "kind": "CohortSync",
            "metadata": {"name": "audiences"},
            "spec": {
                "redis": {"url": self.redis.url()},
                "interval": "1s",
                "cohorts": [self.cohort("premium")],
            },
        })
    }

    fn cohort(&self, id: &str) -> Value {
        json!({"id": id, "http": {"url": self.exports.url(&format!("/{id}")), "format": "Lines"}})
    }

    fn indexes(&self) -> Indexes<'_> {
        Indexes::new(&self.redis, "audiences", "premium")
    }

    async fn wait_until_synced(&self) {
        self.indexes().wait_until_equal(&self.members).await;
    }
}

/// Each worker pod's uid and restart count: equal for as long as no worker restarts.
async fn incarnations(node: &Node) -> Vec<(Value, Value)> {
    let pods = node.workers("audiences").await;
    assert!(!pods.is_empty(), "there is no worker pod");
    let incarnation = |pod: &Value| {
        let restarts = &pod["status"]["containerStatuses"][0]["restartCount"];
        (pod["metadata"]["uid"].clone(), restarts.clone())
    };
    pods.iter().map(incarnation).collect()
}
