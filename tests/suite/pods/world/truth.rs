//! Holds conditions to the truth: each must stop saying True once that is false.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, CustomResourceExt,
    api::{DynamicObject, ListParams},
};
use weir::api::flag_rollout::FlagRollout;

use super::World;
use crate::{
    pods::flag_observer::live_flags,
    support::{Keyspace, PATIENCE, Relay, condition, ensure, eventually_within},
};

const ON_REDIS: [&str; 3] = ["cohortsync/audiences", "bufferflush/events", "queuehandoff/jobs"];

impl World {
    /// Takes a store away, and returns how long the last resource on it went on saying Ready.
    pub async fn lose_redis(&self) -> Duration {
        self.lose_store(self.redis.relay().expect("it is standalone"), &ON_REDIS).await
    }

    /// Likewise.
    pub async fn lose_queue(&self) -> Duration {
        self.lose_store(&self.queue.relay, &["sinkbudget/http", "sinkbudget/sql"]).await
    }

    /// Likewise.
    pub async fn lose_clickhouse(&self) -> Duration {
        self.lose_store(&self.to_clickhouse, &["bufferflush/clicks"]).await
    }

    async fn lose_store(&self, relay: &Relay, users: &[&str]) -> Duration {
        self.wait_until_all(users, "Ready", true).await;
        let port = relay.shut();
        let lag = self.wait_until_all(users, "Ready", false).await;
        relay.point_at(port);
        lag
    }

    /// Lets Redis evict, and returns how long the last resource on it went on saying Safe.
    pub async fn allow_eviction(&self) -> Duration {
        let set = async |policy| {
            self.redis.masters()[0]
                .query::<()>(&["CONFIG", "SET", "maxmemory-policy", policy])
                .await
        };
        self.wait_until_all(&ON_REDIS, "Safe", true).await;
        set("allkeys-lru").await;
        let lag = self.wait_until_all(&ON_REDIS, "Safe", false).await;
        set("noeviction").await;
        lag
    }

    async fn wait_until_all(&self, resources: &[&str], kind: &str, is_true: bool) -> Duration {
        let started = Instant::now();
        for resource in resources {
            eventually_within(
                3 * PATIENCE,
                &format!("{kind} of {resource} to be {is_true}"),
                async || {
                    let object = self.node.get(resource).await;
                    ensure(
                        (condition(&object, kind)["status"] == "True") == is_true,
                        &object["status"],
                    )
                },
            )
            .await;
        }
        started.elapsed()
    }

    /// If the FlagRollout says Ready, asserts that every pod has the flags of its spec, and returns true.
    pub async fn audit_flags(&self, client: &Client) -> bool {
        let (namespace, resource) = (self.node.namespace(), FlagRollout::api_resource());
        let rollouts = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        let rollout = rollouts.get("r").await.unwrap();
        let ready = condition(&rollout.data, "Ready");
        if ready["status"] != "True"
            || ready["observedGeneration"].as_i64() != rollout.metadata.generation
        {
            return false;
        }
        let [meta, clean] =
            [0, 1].map(|flag| rollout.data["spec"]["flags"][flag]["enabled"] == true);
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        for pod in pods.list(&ListParams::default().labels("app")).await.unwrap() {
            assert!(live_flags(&pod).is_none_or(|it| it == (2, meta, clean)), "{}", rollout.data);
        }
        true
    }
}
