//! Masters with a replica each, which three Sentinels or a Cluster fail over by themselves.

use std::collections::HashMap;

use futures::future::join_all;
use redis::cluster_routing::Slot;
use serde_json::{Value, json};

use super::{Keyspace, Port, Redis, RedisOptions, ensure, eventually};

/// How long a master must be silent to be replaced.
const DOWN_AFTER_MILLIS: &str = "1500";
const NAME: &str = "main";
const SLOTS: u16 = 16384;

pub struct Shard {
    pub master: Redis,
    pub replica: Redis,
}

pub struct ReplicatedRedis {
    pub shards: Vec<Shard>,
    /// Empty for a Cluster.
    pub sentinels: Vec<Redis>,
    _buses: Vec<Port>,
}

impl Keyspace for ReplicatedRedis {
    fn masters(&self) -> Vec<&Redis> {
        self.shards.iter().map(|shard| &shard.master).collect()
    }

    fn master_of(&self, key: &str) -> &Redis {
        &self.shards[self.shard_of(key)].master
    }
}

impl ReplicatedRedis {
    pub async fn under_sentinels(options: RedisOptions) -> Self {
        let server = options.clone().args(["--repl-diskless-sync-delay", "0"]);
        let (master, replica) = tokio::join!(server.clone().start(), server.start());
        let (ip, port) = (master.ip().to_string(), master.port().to_string());
        replica.query::<()>(&["REPLICAOF", &ip, &port]).await;
        replica.catch_up_with(&master).await;
        let config = format!(
            "sentinel monitor {NAME} {ip} {port} 2\nsentinel down-after-milliseconds {NAME} {DOWN_AFTER_MILLIS}\n\
             sentinel failover-timeout {NAME} 3000\n"
        );
        let sentinel = Redis::options().address(master.ip()).config(&config).args(["--sentinel"]);
        let sentinels = join_all((0..3).map(|_| sentinel.clone().start())).await;
        let mut group =
            Self { shards: vec![Shard { master, replica }], sentinels, _buses: Vec::new() };
        group.settle().await;
        group
    }

    pub async fn as_cluster(options: RedisOptions) -> Self {
        let buses: Vec<_> = (0..6).map(|_| Port::reserve()).collect();
        let start = |bus: &Port| {
            let node = options.clone().args([
                "--cluster-enabled",
                "yes",
                "--repl-diskless-sync-delay",
                "0",
            ]);
            let node = node.args(["--cluster-node-timeout", DOWN_AFTER_MILLIS]);
            // A Cluster then promotes a replica however far behind it is.
            let node = node.args(["--cluster-replica-validity-factor", "0"]);
            node.args(["--cluster-port", &bus.number().to_string()]).start()
        };
        let mut masters = join_all(buses.iter().map(start)).await;
        for (index, (node, bus)) in masters.iter().zip(&buses).enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
            let place = [node.ip().to_string(), node.port().to_string(), bus.number().to_string()];
            for other in &masters[..index] {
                other.query::<()>(&["CLUSTER", "MEET", &place[0], &place[1], &place[2]]).await;
            }
        }
        let (replicas, mut shards) = (masters.split_off(3), Vec::new());
        for (index, (master, replica)) in masters.into_iter().zip(replicas).enumerate() {
            let [first, last] =
                [first_slot(index), first_slot(index + 1) - 1].map(|it| it.to_string());
            master.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]).await;
            let id: String = master.query(&["CLUSTER", "MYID"]).await;
            eventually("the replica to know its master", async || {
                let replicate = redis::cmd("CLUSTER").arg("REPLICATE").arg(&id).take();
                replicate
                    .exec_async(&mut replica.connect().await)
                    .await
                    .map_err(|it| it.to_string())
            })
            .await;
            shards.push(Shard { master, replica });
        }
        let mut cluster = Self { shards, sentinels: Vec::new(), _buses: buses };
        cluster.settle().await;
        cluster
    }

    /// `spec.redis`.
    pub fn spec(&self) -> Value {
        let (mode, servers) = match self.sentinels.is_empty() {
            true => ("Cluster", self.masters()),
            false => ("Sentinel", self.sentinels.iter().collect()),
        };
        let seeds = servers.iter().map(|server| format!("{}:{}", server.ip(), server.port()));
        json!({"url": servers[0].url(), "mode": mode, "seeds": Vec::from_iter(seeds)})
    }

    pub fn shard_of(&self, key: &str) -> usize {
        if self.shards.len() == 1 {
            return 0;
        }
        let number =
            (0..SLOTS).find(|number| Slot::new(*number) == Some(Slot::for_key(key))).unwrap();
        (0..3).rfind(|shard| first_slot(*shard) <= number).unwrap()
    }

    /// Asks for a failover that does not wait for the master, which goes on taking writes for a time.
    pub async fn force_failover(&self, shard: usize) {
        let (server, command) = match self.sentinels.last() {
            Some(sentinel) => (sentinel, ["SENTINEL", "FAILOVER", NAME]),
            None => (&self.shards[shard].replica, ["CLUSTER", "FAILOVER", "TAKEOVER"]),
        };
        eventually("the failover to be accepted", async || {
            let ask = redis::cmd(command[0]).arg(&command[1..]).take();
            ask.exec_async(&mut server.connect().await).await.map_err(|it| it.to_string())
        })
        .await;
    }

    /// Waits until the replica of `shard` has been promoted, and counts it as the master from then on.
    pub async fn wait_for_promotion(&mut self, shard: usize) {
        let Shard { master, replica } = &mut self.shards[shard];
        eventually("a promotion", async || ensure(replica.info("role").await == "master", "none"))
            .await;
        std::mem::swap(master, replica);
    }

    /// Waits until each shard has one master and a replica that follows it, and all agree on that.
    pub async fn settle(&mut self) {
        for Shard { master, replica } in &mut self.shards {
            let is_swapped = eventually("one master and its replica", async || {
                let links = [
                    master.info("master_link_status").await,
                    replica.info("master_link_status").await,
                ];
                match links.each_ref().map(String::as_str) {
                    ["", "up"] => Ok(false),
                    ["up", ""] => Ok(true),
                    _ => Err(format!("{links:?}")),
                }
            });
            if is_swapped.await {
                std::mem::swap(master, replica);
            }
        }
        eventually("all to agree", async || match self.sentinels.is_empty() {
            true => self.nodes_agree().await,
            false => self.sentinels_agree().await,
        })
        .await;
    }

    async fn sentinels_agree(&self) -> Result<(), String> {
        for sentinel in &self.sentinels {
            let master: HashMap<String, String> =
                sentinel.query(&["SENTINEL", "MASTER", NAME]).await;
            let is_right = master["port"] == self.shards[0].master.port().to_string();
            let is_whole = master["flags"] == "master" && master["num-other-sentinels"] == "2";
            ensure(is_right && is_whole, format!("{master:?}"))?;
            let replicas: Vec<HashMap<String, String>> =
                sentinel.query(&["SENTINEL", "REPLICAS", NAME]).await;
            ensure(replicas.iter().any(|it| it["flags"] == "slave"), format!("{replicas:?}"))?;
        }
        Ok(())
    }

    async fn nodes_agree(&self) -> Result<(), String> {
        for node in self.shards.iter().flat_map(|shard| [&shard.master, &shard.replica]) {
            let nodes: String = node.query(&["CLUSTER", "NODES"]).await;
            let state: String = node.query(&["CLUSTER", "INFO"]).await;
            let is_whole = nodes.matches("slave").count() == 3 && !nodes.contains("fail");
            ensure(is_whole && state.contains("cluster_state:ok"), nodes)?;
        }
        Ok(())
    }
}

fn first_slot(shard: usize) -> u16 {
    (shard * usize::from(SLOTS) / 3) as u16
}
