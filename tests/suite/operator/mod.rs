//! The operator on a real API server. There is no kubelet here: `pods` has the tests that need one.

mod children;
mod commands;
mod election;
mod events;
mod pod_host;
mod pod_status;
mod process;
mod secrets;
mod stand_in;
mod status;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    ApiWrite, ControlPlane, Exports, Indexes, Process, Redis, condition, consistently, ensure,
    eventually,
};

const RESOURCE: &str = "cohortsync/audiences";

/// A control plane, a Redis, and an export of the cohort `vip`.
struct World {
    plane: ControlPlane,
    redis: Redis,
    exports: Exports,
}

impl World {
    async fn start() -> Self {
        Self::with(Redis::start().await).await
    }

    async fn with(redis: Redis) -> Self {
        let exports = Exports::start().await;
        exports.put("/vip", "ann\nbob\n");
        Self { plane: ControlPlane::with_crds().await, redis, exports }
    }

    fn in_process_operator(&self) -> Process {
        self.plane.weir(&["operator", "--workers", "in-process"]).spawn()
    }

    fn manifest(&self, name: &str) -> Value {
        json!({
            "apiVersion": "weir.dev/v1alpha1",
            "kind": "CohortSync",
            "metadata": {"name": name},
            "spec": {
                "redis": {"url": self.redis.url()},
                "interval": "1s",
                "leaseDuration": "5s",
                "cohorts": [
                    {"id": "vip", "http": {"url": self.exports.url("/vip"), "format": "Lines"}},
                ],
            },
        })
    }

    async fn apply(&self) {
        self.plane.apply(&self.manifest("audiences").to_string()).await;
    }

    /// Applies the resource with its Redis password in the Secret `redis`.
    async fn apply_with_password(&self) {
        let mut manifest = self.manifest("audiences");
        manifest["spec"]["redis"]["passwordSecretRef"] =
            json!({"name": "redis", "key": "password"});
        self.plane.apply(&manifest.to_string()).await;
    }

    async fn edit(&self, spec: Value) {
        self.plane.patch(RESOURCE, json!({"spec": spec})).await;
    }

    /// Waits for `Ready` to have this status or reason.
    async fn ready(&self, value: &str) -> Value {
        self.plane.wait_for(RESOURCE, "Ready", value).await
    }

    fn indexes(&self) -> Indexes<'_> {
        Indexes::new(&self.redis, "audiences", "vip")
    }

    /// Waits for the source to be read several more times.
    async fn refreshes(&self) {
        let target = self.exports.requests("/vip").len() + 3;
        eventually("more refreshes", async || {
            let count = self.exports.requests("/vip").len();
            ensure(count >= target, count)
        })
        .await;
    }

    async fn assert_source_is_left_alone(&self) {
        let before = self.exports.requests("/vip").len();
        consistently(Duration::from_secs(3), "no refresh", async || {
            ensure(self.exports.requests("/vip").len() == before, "a request")
        })
        .await;
    }

    async fn assert_no_api_writes(&self, period: Duration, since: usize) {
        consistently(period, "no API write", async || {
            let writes = self.plane.writes();
            let by_weir = |write: &&ApiWrite| !write.user_agent.starts_with("kubectl");
            let unwanted: Vec<_> = writes[since..].iter().filter(by_weir).collect();
            ensure(unwanted.is_empty(), format!("{unwanted:?}"))
        })
        .await;
    }
}

fn message<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["message"].as_str().unwrap_or_default()
}
