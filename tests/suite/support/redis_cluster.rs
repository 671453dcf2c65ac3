//! A real Redis Cluster of three shards, which a test can fail over and reshard.

use std::collections::HashMap;

use futures::future::join_all;
use redis::cluster_routing::Slot;

use super::{Keyspace, Port, Redis, RedisOptions, ensure, eventually};

const SLOTS: u16 = 16384;

/// No node is ever judged dead, so the only failovers are those that the test asks for.
const SETTINGS: [&str; 6] = [
    "--cluster-enabled",
    "yes",
    "--cluster-node-timeout",
    "600000",
    "--repl-diskless-sync-delay",
    "0",
];

pub struct RedisCluster {
    masters: Vec<Redis>,
    replicas: HashMap<usize, Redis>,
    /// The shard of each slot, by the slot's number.
    owners: Vec<usize>,
    numbers: HashMap<Slot, u16>,
    options: RedisOptions,
    buses: Vec<Port>,
}

impl Keyspace for RedisCluster {
    fn masters(&self) -> Vec<&Redis> {
        self.masters.iter().collect()
    }

    fn master_of(&self, key: &str) -> &Redis {
        self.master(self.shard_of(key))
    }
}

impl RedisCluster {
    pub const SHARDS: usize = 3;

    pub async fn start() -> Self {
        Self::start_with(Redis::options()).await
    }

    /// Starts three masters, each with `options`.
    pub async fn start_with(options: RedisOptions) -> Self {
        let buses: Vec<_> = (0..Self::SHARDS).map(|_| Port::reserve()).collect();
        let cluster = Self {
            masters: join_all(buses.iter().map(|bus| start_node(&options, bus))).await,
            replicas: HashMap::new(),
            owners: (0..SLOTS.into()).map(|slot| slot * Self::SHARDS / SLOTS as usize).collect(),
            numbers: (0..SLOTS).map(|number| (Slot::new(number).unwrap(), number)).collect(),
            options,
            buses,
        };
        for (shard, master) in cluster.masters.iter().enumerate() {
            let first = cluster.owners.partition_point(|owner| *owner < shard).to_string();
            let last = (cluster.owners.partition_point(|owner| *owner <= shard) - 1).to_string();
            master.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]).await;
            master.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(shard + 1).to_string()]).await;
        }
        for (shard, master) in cluster.masters.iter().enumerate() {
            for other in &cluster.masters[..shard] {
                meet(other, master, &cluster.buses[shard]).await;
            }
        }
        cluster.wait_until_settled().await;
        cluster
    }

    /// The URL of the first shard's master.
    pub fn url(&self) -> String {
        self.master(0).url()
    }

    pub fn master(&self, shard: usize) -> &Redis {
        &self.masters[shard]
    }

    pub fn master_mut(&mut self, shard: usize) -> &mut Redis {
        &mut self.masters[shard]
    }

    pub fn replica(&self, shard: usize) -> &Redis {
        &self.replicas[&shard]
    }

    pub fn slot_of(&self, key: &str) -> u16 {
        self.numbers[&Slot::for_key(key)]
    }

    pub fn shard_of(&self, key: &str) -> usize {
        self.owners[usize::from(self.slot_of(key))]
    }

    /// Gives `shard` a replica, and waits until that has caught up.
    pub async fn add_replica(&mut self, shard: usize) {
        let bus = Port::reserve();
        let replica = start_node(&self.options, &bus).await;
        for master in &self.masters {
            meet(master, &replica, &bus).await;
        }
        let master = id(self.master(shard)).await;
        eventually("the replica to know its master", async || {
            let mut replicate = redis::cmd("CLUSTER");
            replicate.arg("REPLICATE").arg(&master);
            replicate.exec_async(&mut replica.connect().await).await.map_err(|e| e.to_string())
        })
        .await;
        replica.catch_up_with(self.master(shard)).await;
        // A replica that is promoted claims only the slots that it knows its master to have.
        self.wait_until_settled_on(&replica).await;
        self.buses.push(bus);
        self.replicas.insert(shard, replica);
    }

    /// Promotes the replica of `shard` with whatever it has. The old master, if it still runs,
    /// becomes the replica.
    pub async fn fail_over(&mut self, shard: usize) {
        let replica = self.replicas.get_mut(&shard).expect("a shard with a replica");
        replica.query::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
        std::mem::swap(replica, &mut self.masters[shard]);
        self.wait_until_settled().await;
    }

    /// Makes the Cluster send clients to `port`, where a proxy listens, for the master of `shard`.
    pub async fn announce(&self, shard: usize, port: u16) {
        let setting = ["CONFIG", "SET", "cluster-announce-port", &port.to_string()];
        self.master(shard).query::<()>(&setting).await;
        for master in &self.masters {
            eventually("every master to know the announced port", async || {
                let nodes: String = master.query(&["CLUSTER", "NODES"]).await;
                ensure(nodes.contains(&format!(":{port}@")), nodes)
            })
            .await;
        }
    }

    /// Marks `slot` as moving to shard `to`. Its keys stay where they are.
    pub async fn begin_migration(&self, slot: u16, to: usize) {
        let (source, target) = (self.master(self.owners[usize::from(slot)]), self.master(to));
        set_slot(target, slot, "IMPORTING", source).await;
        set_slot(source, slot, "MIGRATING", target).await;
    }

    /// Moves up to `count` keys of a slot that is migrating.
    pub async fn move_keys(&self, slot: u16, to: usize, count: usize) {
        let source = self.master(self.owners[usize::from(slot)]);
        let keys: Vec<String> = source
            .query(&["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), &count.to_string()])
            .await;
        if keys.is_empty() {
            return;
        }
        let port = self.master(to).public_port().to_string();
        let mut migrate = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "30000", "KEYS"];
        migrate.extend(keys.iter().map(String::as_str));
        source.query::<()>(&migrate).await;
    }

    /// Moves the keys that are left, and gives `slot` to shard `to`.
    pub async fn finish_migration(&mut self, slot: u16, to: usize) {
        self.move_keys(slot, to, i32::MAX as usize).await;
        // The target hears first, or the two would send clients back and forth.
        for shard in (0..Self::SHARDS).map(|step| (to + step) % Self::SHARDS) {
            set_slot(self.master(shard), slot, "NODE", self.master(to)).await;
        }
        self.owners[usize::from(slot)] = to;
    }

    /// Waits until every master serves, and knows the others as masters.
    pub async fn wait_until_settled(&self) {
        for master in &self.masters {
            self.wait_until_settled_on(master).await;
        }
    }

    async fn wait_until_settled_on(&self, node: &Redis) {
        let ids = join_all(self.masters.iter().map(id)).await;
        eventually("the Cluster to settle", async || {
            let info: String = node.query(&["CLUSTER", "INFO"]).await;
            ensure(info.contains("cluster_state:ok"), info)?;
            let nodes: String = node.query(&["CLUSTER", "NODES"]).await;
            // A node's slots start at the ninth field of its line.
            let serves = |id: &String| {
                nodes.lines().any(|line| line.starts_with(id) && line.split(' ').count() > 8)
            };
            ensure(ids.iter().all(serves), &nodes)
        })
        .await;
    }
}

async fn start_node(options: &RedisOptions, bus: &Port) -> Redis {
    options.clone().args(SETTINGS).args(["--cluster-port", &bus.number().to_string()]).start().await
}

async fn meet(node: &Redis, other: &Redis, bus: &Port) {
    let (port, bus) = (other.public_port().to_string(), bus.number().to_string());
    node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).await;
}

async fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"]).await
}

async fn set_slot(node: &Redis, slot: u16, state: &str, other: &Redis) {
    node.query::<()>(&["CLUSTER", "SETSLOT", &slot.to_string(), state, &id(other).await]).await;
}
