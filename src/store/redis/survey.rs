//! What the masters say of themselves. It comes from `INFO`, since managed services block `CONFIG`.

use futures::future::try_join_all;
use redis::{InfoDict, cmd};

use super::{Node, Redis, error::sharding_proxy};
use crate::api::{Problem, Reason, RedisMode, Safety};

/// What the masters say of themselves.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Changes whenever a master restarts or is replaced, which is when writes can be lost.
    pub lineage: String,
    /// Set if a master's policy lets it evict keys that have no TTL.
    pub may_evict: Option<Problem>,
    /// How many keys the masters have, in all of their databases.
    pub keys: u64,
    /// Set if a master does not show what failovers and eviction are judged by.
    unverified: Option<Problem>,
}

impl Survey {
    /// Whether the masters' settings support a promise.
    pub fn safety(&self) -> Safety {
        let unverified = self.unverified.clone().map(Safety::Unverified);
        self.may_evict.clone().map(Safety::Unsafe).or(unverified).unwrap_or(Safety::Safe)
    }
}

impl Redis {
    /// Finds the masters anew, and checks that Weir can work with each.
    pub async fn survey(&self) -> Result<Survey, Problem> {
        self.forget_layout();
        let masters = self.masters().await?;
        let infos = try_join_all(masters.iter().map(|node| self.inspect(node))).await?;
        let mut histories = Vec::new();
        let mut may_evict = None;
        for (node, info) in masters.iter().zip(&infos) {
            // The replication id also tells a master that lost its role and then won it back.
            histories.push(text(info, "run_id") + &text(info, "master_replid"));
            let policy = text(info, "maxmemory_policy");
            if policy.starts_with("allkeys-") {
                let message = format!(
                    "Redis at {} has maxmemory-policy {policy}, so it may evict data. Set it to noeviction or a volatile-* policy.",
                    node.address()
                );
                may_evict.get_or_insert(Problem::new(Reason::RedisMayEvict, message));
            }
        }
        histories.sort();
        let lineage = blake3::hash(histories.join(" ").as_bytes()).to_hex()[..32].to_owned();
        let unverified = masters.iter().zip(&infos).find_map(|(node, info)| unverified(node, info));
        let keys = infos.iter().map(count_keys).sum();
        Ok(Survey { lineage, may_evict, keys, unverified })
    }

    async fn inspect(&self, node: &Node) -> Result<InfoDict, Problem> {
        let info: InfoDict =
            node.query(&cmd("INFO")).await.inspect_err(|_| self.forget_layout())?;
        let refuse = |reason, cause: &str| {
            Err(Problem::new(reason, format!("Redis at {} {cause}.", node.address())))
        };
        if info.contains_key(&"dragonfly_version") {
            return refuse(
                Reason::RedisUnsupported,
                "is Dragonfly, which does not run Weir's scripts. Use Redis or Valkey",
            );
        }
        let version = text(&info, "redis_version");
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        // In the other modes, finding the masters has checked it.
        if self.0.settings.mode == RedisMode::Standalone {
            self.check_mode(node, &info)?;
        }
        if major.is_some_and(|major| major < 7) {
            return refuse(
                Reason::RedisUnsupported,
                &format!("is version {version}. Upgrade it to 7.0 or later"),
            );
        }
        if text(&info, "role") == "slave" {
            node.abandon();
            let cause =
                "is a replica. Unless a failover is under way, point redis.url at the master";
            return refuse(Reason::RedisUnreachable, cause);
        }
        Ok(info)
    }

    /// Refuses a server of another kind than `redis.mode` says.
    pub(super) fn check_mode(&self, node: &Node, info: &InfoDict) -> Result<(), Problem> {
        // Valkey has another name for the field.
        let mode = text(info, "redis_mode") + &text(info, "server_mode");
        let (kind, mode) = match (mode.as_str(), text(info, "cluster_enabled").as_str()) {
            ("sentinel", _) => ("a Sentinel", RedisMode::Sentinel),
            ("proxy", _) => return Err(sharding_proxy(node.address(), "says that it is a proxy")),
            ("cluster", _) | (_, "1") => ("a Cluster node", RedisMode::Cluster),
            _ => ("a lone server", RedisMode::Standalone),
        };
        if mode == self.0.settings.mode {
            return Ok(());
        }
        let message = format!(
            "Redis at {} is {kind}. Set redis.mode to {mode:?}, or correct redis.url.",
            node.address()
        );
        Err(Problem::new(Reason::RedisUnsupported, message))
    }

    /// Where the slots are, or None while one is moving. A scan of every master misses no key if this
    /// is the same before and after it.
    pub async fn placement(&self) -> Result<Option<impl PartialEq + use<>>, Problem> {
        self.forget_layout();
        let layout = self.layout().await?;
        if self.is_cluster() {
            for node in self.masters().await? {
                if node.query::<String>(cmd("CLUSTER").arg("NODES")).await?.contains("->-") {
                    return Ok(None);
                }
            }
        }
        Ok(Some(layout))
    }
}

/// Names what `info` lacks. Some managed services leave fields out, or fill them with zeros.
fn unverified(node: &Node, info: &InfoDict) -> Option<Problem> {
    let is_id = |field| !text(info, field).trim_matches('0').is_empty();
    let policy = text(info, "maxmemory_policy");
    let is_known =
        policy == "noeviction" || ["volatile-", "allkeys-"].iter().any(|it| policy.starts_with(it));
    let checks = [
        ("redis_version", is_id("redis_version")),
        ("run_id", is_id("run_id")),
        ("master_replid", is_id("master_replid")),
        ("master_repl_offset", info.get::<u64>("master_repl_offset").is_some()),
        ("maxmemory_policy", is_known),
    ];
    let lacking: Vec<_> =
        checks.iter().filter(|(_, is_there)| !is_there).map(|(field, _)| *field).collect();
    let message = format!(
        "INFO of Redis at {} has no usable {}, so Weir cannot rule out a failover that it does not see, or eviction. Work goes on. Check those with the service's provider.",
        node.address(),
        lacking.join(", ")
    );
    (!lacking.is_empty()).then(|| Problem::new(Reason::StoreUnverified, message))
}

/// A database's line reads `db0:keys=5,expires=0`.
fn count_keys(info: &InfoDict) -> u64 {
    let databases = info.keys().filter(|name| name.starts_with("db")).map(|name| text(info, name));
    databases
        .filter_map(|line| line.strip_prefix("keys=")?.split(',').next()?.parse::<u64>().ok())
        .sum()
}

fn text(info: &InfoDict, field: &str) -> String {
    info.get(field).unwrap_or_default()
}
