//! A real Sentinel that watches one master and, if a test adds it, one replica.

use std::collections::HashMap;

use super::{Keyspace, Redis, RedisOptions, ensure, eventually};

pub struct RedisSentinel {
    pub sentinel: Redis,
    pub master: Redis,
    pub replica: Option<Redis>,
}

impl Keyspace for RedisSentinel {
    fn masters(&self) -> Vec<&Redis> {
        vec![&self.master]
    }
}

impl RedisSentinel {
    pub const MASTER_NAME: &str = "main";

    /// A Sentinel and a master, each with its own options.
    pub async fn start_with(sentinel: RedisOptions, master: RedisOptions) -> Self {
        Self::watch(sentinel, master.start().await, None).await
    }

    /// A Sentinel, a master, and a replica that Sentinel is ready to promote.
    pub async fn start_with_replica() -> Self {
        let master = Redis::options().args(["--repl-diskless-sync-delay", "0"]).start().await;
        let follow = ["--replicaof", "127.0.0.1", &master.port().to_string()];
        let replica = Redis::options().args(follow).start().await;
        replica.catch_up_with(&master).await;
        let group = Self::watch(Redis::options(), master, Some(replica)).await;
        eventually("Sentinel to know the replica", async || {
            let replicas: Vec<HashMap<String, String>> =
                group.sentinel.query(&["SENTINEL", "REPLICAS", Self::MASTER_NAME]).await;
            let linked = replicas.iter().any(|replica| replica["master-link-status"] == "ok");
            ensure(linked, format!("{replicas:?}"))
        })
        .await;
        group
    }

    async fn watch(options: RedisOptions, master: Redis, replica: Option<Redis>) -> Self {
        let (name, port) = (Self::MASTER_NAME, master.public_port());
        let config = format!("sentinel monitor {name} 127.0.0.1 {port} 1\n");
        let sentinel = options.config(&config).args(["--sentinel"]).start().await;
        Self { sentinel, master, replica }
    }

    /// Has Sentinel promote the replica. The old master is left as it is, and takes writes until
    /// Sentinel gets round to it.
    pub async fn fail_over(&mut self) {
        let replica = self.replica.as_mut().expect("a replica");
        // Sentinel takes a moment to see that a replica which was away is back.
        let failover = redis::cmd("SENTINEL").arg(&["FAILOVER", Self::MASTER_NAME]).take();
        eventually("Sentinel to find a good replica", async || {
            let asked = failover.exec_async(&mut self.sentinel.connect().await).await;
            asked.map_err(|error| error.to_string())
        })
        .await;
        eventually("Sentinel to name the new master", async || {
            let master: HashMap<String, String> =
                self.sentinel.query(&["SENTINEL", "MASTER", Self::MASTER_NAME]).await;
            ensure(master["port"] == replica.public_port().to_string(), &master["flags"])
        })
        .await;
        std::mem::swap(&mut self.master, replica);
    }
}
