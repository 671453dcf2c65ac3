//! The world's Redis, in each way that it is deployed, and the faults that strike it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{PLANTED, World};
use crate::support::{Keyspace, Node, Redis, Relay, ReplicatedRedis, ensure, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Standalone,
    Sentinel,
    Cluster,
}

pub enum RedisSite {
    /// A master and its replica behind one address.
    Standalone {
        servers: Box<[Redis; 2]>,
        relay: Relay,
    },
    Replicated(ReplicatedRedis),
}

/// How a master comes to be replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Killed,
    Stalled,
    /// It goes on taking writes for a time.
    Deposed,
}

impl Keyspace for RedisSite {
    fn masters(&self) -> Vec<&Redis> {
        match self {
            Self::Standalone { servers, .. } => vec![&servers[0]],
            Self::Replicated(redis) => redis.masters(),
        }
    }

    fn master_of(&self, key: &str) -> &Redis {
        match self {
            Self::Standalone { servers, .. } => &servers[0],
            Self::Replicated(redis) => redis.master_of(key),
        }
    }
}

impl RedisSite {
    pub async fn start(node: &Node, layout: Layout) -> Self {
        let options = Redis::options()
            .args(["--appendonly", "yes", "--appendfsync", "always"])
            // Sentinel rewrites this file, and a user who was also an argument would then stand twice.
            .config(&format!("user weir on >{PLANTED}-1 ~* &* +@all\n"));
        let reachable = options.clone().address(node.address());
        match layout {
            Layout::Sentinel => Self::Replicated(ReplicatedRedis::under_sentinels(reachable).await),
            Layout::Cluster => Self::Replicated(ReplicatedRedis::as_cluster(reachable).await),
            Layout::Standalone => {
                let options = options.args(["--repl-diskless-sync-delay", "0"]);
                let (master, replica) = tokio::join!(options.clone().start(), options.start());
                replica.query::<()>(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]).await;
                let relay = Relay::start(node.address(), master.port()).await;
                Self::Standalone { servers: [master, replica].into(), relay }
            }
        }
    }

    /// `spec.redis` but for its address, and that address with no login.
    pub fn spec(&self) -> (Value, String) {
        match self {
            Self::Standalone { relay, .. } => (json!({}), format!("redis://{}", relay.address)),
            Self::Replicated(redis) => {
                let mut spec = redis.spec();
                let url = spec.as_object_mut().unwrap().remove("url").unwrap();
                (spec, url.as_str().unwrap().into())
            }
        }
    }

    pub fn relay(&self) -> Option<&Relay> {
        match self {
            Self::Standalone { relay, .. } => Some(relay),
            Self::Replicated(_) => None,
        }
    }

    /// Crashes the master of `key`, which comes back with its append-only file.
    pub async fn restart(&mut self, key: &str) {
        match self {
            Self::Standalone { servers, .. } => servers[0].restart().await,
            Self::Replicated(redis) => {
                let shard = redis.shard_of(key);
                restart_replicated(&mut redis.shards[shard].master).await;
                redis.settle().await;
            }
        }
    }

    /// Redis's own `FAILOVER`, which loses no acknowledged write.
    pub async fn hand_over(&mut self) {
        let Self::Standalone { servers, relay } = self else { panic!("it is not standalone") };
        servers[1].catch_up_with(&servers[0]).await;
        eventually("the failover to be accepted", async || {
            let asked = redis::cmd("FAILOVER").exec_async(&mut servers[0].connect().await).await;
            asked.map_err(|error| error.to_string())
        })
        .await;
        eventually("the replica to be master", async || {
            ensure(servers[1].info("role").await == "master", "it is not")
        })
        .await;
        servers.swap(0, 1);
        relay.point_at(servers[0].port());
        eventually("the failover to end", async || {
            ensure(servers[1].info("master_failover_state").await == "no-failover", "it goes on")
        })
        .await;
    }

    fn replicated(&mut self) -> &mut ReplicatedRedis {
        let Self::Replicated(redis) = self else { panic!("nothing would promote a replica") };
        redis
    }
}

/// Sentinel may have saved the server's settings while it was kept from replicating.
async fn restart_replicated(server: &mut Redis) {
    server.restart().await;
    server.resume_replicating().await;
}

impl World {
    /// Has the master of `key` replaced by a replica that lacks its last writes.
    pub async fn lose_master(&mut self, key: &str, ending: Ending) {
        // Rows that both servers have, and that wait in the list.
        self.feed().await;
        sleep(Duration::from_millis(150)).await;
        self.feed().await;
        let (began, shard) = (Instant::now(), self.redis.replicated().shard_of(key));
        let pair = &self.redis.replicated().shards[shard];
        pair.replica.catch_up_with(&pair.master).await;
        pair.replica.stop_replicating().await;
        self.feed().await;
        // Time for a flusher to send what the replica will send again.
        sleep(Duration::from_millis(1500)).await;

        let redis = self.redis.replicated();
        match ending {
            Ending::Killed => redis.shards[shard].master.kill(),
            Ending::Stalled => redis.shards[shard].master.freeze(),
            Ending::Deposed => redis.force_failover(shard).await,
        }
        redis.wait_for_promotion(shard).await;
        let pair = &mut redis.shards[shard];
        pair.master.resume_replicating().await;
        match ending {
            Ending::Killed => restart_replicated(&mut pair.replica).await,
            Ending::Stalled => pair.replica.thaw(),
            Ending::Deposed => {}
        }
        redis.settle().await;
        if shard == redis.shard_of(super::QUEUE) {
            self.losses.acks_between.push(began..Instant::now());
        }
    }
}
