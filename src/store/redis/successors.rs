//! Which replicas Sentinel or a Cluster could promote in a master's place.

use std::collections::HashMap;

use redis::cmd;

use super::{Address, Node, Redis};
use crate::api::{Problem, Reason, RedisMode};

/// A Sentinel that is cut off finds a replica down a moment before it finds its peers down.
const SETTLED_MILLIS: i64 = 2000;

/// One server in an answer of Sentinel's.
pub(super) struct Listed(pub HashMap<String, String>);

impl Listed {
    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    pub fn address(&self) -> Address {
        Address::new(self.text("ip"), self.text("port").parse().unwrap_or(0))
    }

    fn number(&self, field: &str) -> Option<i64> {
        self.text(field).parse().ok()
    }

    fn is_down(&self) -> bool {
        self.number("s-down-time").is_some_and(|millis| millis > SETTLED_MILLIS)
    }

    /// Sentinel passes over a replica that has no link and is too stale, or has the priority 0.
    fn is_passed_over(&self) -> bool {
        let limit = self.number("down-after-milliseconds").map(|millis| 10 * millis);
        let is_stale = limit.is_some() && self.number("master-link-down-time") > limit;
        is_stale || (self.text("slave-priority") == "0" && self.text("master-link-status") != "ok")
    }
}

/// A master's replicas, as Sentinel or the Cluster lists them.
pub(super) struct Successors {
    /// Those that could be promoted.
    pub up: Vec<Address>,
    /// How many others there are.
    pub given_up: usize,
}

impl Redis {
    /// The replicas of `master`. None if nobody keeps a list that the user may read.
    /// It fails if `master` has been replaced.
    pub(super) async fn successors(&self, master: &Node) -> Result<Option<Successors>, Problem> {
        let listed = match self.0.settings.mode {
            RedisMode::Standalone => return Ok(None),
            RedisMode::Sentinel => self.successors_by_sentinel(master.address()).await,
            RedisMode::Cluster => successors_in_cluster(master).await,
        };
        match listed {
            Err(problem) if problem.reason == Reason::RedisForbidden => Ok(None),
            listed => listed.map(Some).inspect_err(|_| self.forget_layout()),
        }
    }

    async fn successors_by_sentinel(&self, master: &Address) -> Result<Successors, Problem> {
        self.layout().await?;
        let (sentinel, name) = self.0.sentinel.lock().clone().expect("the layout came from it");
        let list = async |question: &[&str]| {
            let answer: Vec<_> = sentinel.query(cmd("SENTINEL").arg(question)).await?;
            Ok::<Vec<_>, Problem>(answer.into_iter().map(Listed).collect())
        };
        let (down, up): (Vec<_>, Vec<_>) =
            list(&["REPLICAS", &name]).await?.into_iter().partition(Listed::is_down);
        if !down.is_empty() {
            let peers = list(&["SENTINELS", &name]).await?;
            let reached = 1 + peers.iter().filter(|it| it.number("s-down-time").is_none()).count();
            if 2 * reached <= 1 + peers.len() {
                let message = format!(
                    "Sentinel at {} reaches neither the replica {} nor most other Sentinels, which may have promoted it. Mend the network, or if they are gone for good, run SENTINEL RESET.",
                    sentinel.address(),
                    down[0].address()
                );
                return Err(Problem::new(Reason::ReplicasBehind, message));
            }
        }
        // Asked last: once Sentinel has switched, the list above is another master's.
        let is_ours = |it: &Listed| it.text("name") == name && it.address() == *master;
        if !list(&["MASTERS"]).await?.iter().any(is_ours) {
            return Err(failing_over(master));
        }
        let listed = down.len() + up.len();
        let up: Vec<_> = up.iter().filter(|it| !it.is_passed_over()).map(Listed::address).collect();
        Ok(Successors { given_up: listed - up.len(), up })
    }
}

/// The flag `fail` takes a majority of masters, so a master that is cut off keeps its replicas.
async fn successors_in_cluster(master: &Node) -> Result<Successors, Problem> {
    let text: String = master.query(cmd("CLUSTER").arg("NODES")).await?;
    let nodes: Vec<_> = text.lines().filter_map(ClusterNode::parse).collect();
    let myself =
        nodes.iter().find(|node| node.has("myself") && node.has("master") && node.has_slots);
    let myself = myself.ok_or_else(|| failing_over(master.address()))?;
    let replicas = nodes.iter().filter(|node| node.master == myself.id);
    let (down, up): (Vec<_>, Vec<_>) =
        replicas.partition(|node| node.has("fail") || node.has("noaddr"));
    Ok(Successors {
        up: up.iter().map(|node| node.address.clone()).collect(),
        given_up: down.len(),
    })
}

/// One line of `CLUSTER NODES`.
struct ClusterNode<'a> {
    id: &'a str,
    address: Address,
    flags: &'a str,
    master: &'a str,
    has_slots: bool,
}

impl<'a> ClusterNode<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, endpoint, flags, master, ..] = fields[..] else { return None };
        let (host, port) = endpoint.split('@').next()?.rsplit_once(':')?;
        let address = Address::new(host, port.parse().ok()?);
        // Its slots start at the ninth field.
        Some(Self { id, address, flags, master, has_slots: fields.len() > 8 })
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.split(',').any(|it| it == flag)
    }
}

pub(super) fn failing_over(master: &Address) -> Problem {
    let message = format!("Redis at {master} is no longer the master. The work is tried again.");
    Problem::new(Reason::RedisUnreachable, message)
}
