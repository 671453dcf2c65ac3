//! A Redis, standalone or a Cluster, and a gateway in front of it.

use serde_json::{Value, json};

use crate::support::{Gateway, Keyspace, Redis, RedisCluster, ensure, eventually};

pub struct Rig {
    pub redis: Box<dyn Keyspace>,
    /// `q0` to `q15`, which on a Cluster are on every shard.
    pub queues: Vec<String>,
    pub gateway: Gateway,
}

pub fn names() -> Vec<String> {
    (0..16).map(|number| format!("q{number}")).collect()
}

impl Rig {
    pub async fn standalone(fields: Value) -> Self {
        let redis = Redis::start().await;
        let gateway = Gateway::start(json!({"url": redis.url()}), &names(), fields).await;
        Self { redis: Box::new(redis), queues: names(), gateway }
    }

    pub async fn cluster(fields: Value) -> Self {
        let cluster = RedisCluster::start().await;
        assert!((0..3).all(|shard| names().iter().any(|name| cluster.shard_of(name) == shard)));
        let gateway =
            Gateway::start(json!({"url": cluster.url(), "mode": "Cluster"}), &names(), fields)
                .await;
        Self { redis: Box::new(cluster), queues: names(), gateway }
    }

    pub async fn both(fields: Value) -> [Self; 2] {
        tokio::join!(Self::standalone(fields.clone()), Self::cluster(fields)).into()
    }

    /// Another replica of the gateway.
    pub async fn replica(&self) -> Gateway {
        let spec = &self.gateway.manifest.resource["spec"];
        let mut fields = spec.clone();
        fields.as_object_mut().unwrap().remove("listen");
        Gateway::start(spec["redis"].clone(), &self.queues, fields).await
    }

    /// Sends a command, whose second word is its key, straight to Redis.
    pub async fn run<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let words: Vec<_> = command.split(' ').collect();
        self.redis.master_of(words[1]).query(&words).await
    }

    pub async fn wait_until(&self, command: &str, expected: &str) {
        eventually(&format!("{command} to give {expected:?}"), async || {
            let found = match self.run(command).await {
                redis::Value::Int(number) => number.to_string(),
                other => redis::from_redis_value::<Vec<String>>(other).unwrap().join(" "),
            };
            ensure(found == expected, found)
        })
        .await;
    }

    pub async fn wait_for_waiters(&self, count: i64) {
        self.gateway.metrics.wait_for("weir_handoff_waiters", count).await;
    }
}
