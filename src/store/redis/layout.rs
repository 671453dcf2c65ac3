//! Finding the masters: the one server, the one that Sentinel names, or those of a Cluster.

use std::collections::{HashMap, HashSet};

use redis::{Cmd, FromRedisValue, Value, cluster_routing::Slot, cmd, from_redis_value_ref};

use super::{Address, Node, Redis, settings::Login, successors::Listed};
use crate::api::{Problem, Reason, RedisMode};

/// Which master serves which slot.
#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    /// In order of address.
    pub masters: Vec<Address>,
    /// Empty outside a Cluster.
    ranges: Vec<(u16, u16, Address)>,
    slots: HashMap<Slot, usize>,
}

impl Layout {
    fn single(master: Address) -> Self {
        Self { masters: vec![master], ranges: Vec::new(), slots: HashMap::new() }
    }

    fn cluster(mut ranges: Vec<(u16, u16, Address)>) -> Self {
        ranges.sort();
        let mut masters: Vec<_> = ranges.iter().map(|(.., master)| master.clone()).collect();
        masters.sort();
        masters.dedup();
        let mut slots = HashMap::new();
        for (first, last, master) in &ranges {
            let index = masters.partition_point(|other| other < master);
            slots.extend((*first..=*last).filter_map(Slot::new).map(|slot| (slot, index)));
        }
        Self { masters, ranges, slots }
    }

    /// A slot with no master goes to the first one, which then says that the Cluster is down.
    pub fn master_of(&self, slot: Slot) -> &Address {
        &self.masters[self.slots.get(&slot).copied().unwrap_or(0)]
    }
}

impl Redis {
    /// Asks each server that might know until one does, and returns the first one's error if none does.
    pub(super) async fn discover(&self, last: Option<&Layout>) -> Result<Layout, Problem> {
        let settings = &self.0.settings;
        let known = last.filter(|_| self.is_cluster()).map_or(&[][..], |layout| &layout.masters);
        // Every command waits for this search, and a server that is down may cost a whole timeout.
        let informant = self.0.informant.lock().clone();
        let mut asked = HashSet::new();
        let mut first_problem = None;
        for address in informant.iter().chain(&settings.seeds).chain(known) {
            if !asked.insert(address) {
                continue;
            }
            let found = match settings.mode {
                RedisMode::Standalone => Ok(Layout::single(address.clone())),
                RedisMode::Sentinel => self.ask_sentinel(address).await.map(Layout::single),
                RedisMode::Cluster => self.ask_cluster(address).await,
            };
            match found {
                Ok(layout) => {
                    *self.0.informant.lock() = Some(address.clone());
                    return Ok(layout);
                }
                Err(problem) => first_problem.get_or_insert(problem),
            };
        }
        Err(first_problem.expect("settings hold at least one seed"))
    }

    async fn ask_cluster(&self, address: &Address) -> Result<Layout, Problem> {
        let node = self.node(address).await?;
        let listed: Vec<Vec<Value>> = self.ask(&node, cmd("CLUSTER").arg("SLOTS")).await?;
        let range = |range: &Vec<Value>| {
            let [first, last, Value::Array(master), ..] = &range[..] else { return None };
            let host: Option<String> = from_redis_value_ref(master.first()?).ok()?;
            // A node that does not know its own address means the one that it was reached at.
            let host = host.filter(|host| !host.is_empty()).unwrap_or_else(|| address.host.clone());
            let master = Address::new(&host, from_redis_value_ref(master.get(1)?).ok()?);
            Some((from_redis_value_ref(first).ok()?, from_redis_value_ref(last).ok()?, master))
        };
        let ranges: Vec<_> = listed.iter().filter_map(range).collect();
        if ranges.is_empty() {
            let message =
                format!("The Redis Cluster at {address} serves no slots. Finish creating it.");
            return Err(Problem::new(Reason::RedisUnreachable, message));
        }
        Ok(Layout::cluster(ranges))
    }

    async fn ask_sentinel(&self, address: &Address) -> Result<Address, Problem> {
        let settings = &self.0.settings;
        let list = async |login: &Login| {
            let sentinel = Node::connect(settings, address, login).await?;
            let masters: Vec<_> = self.ask(&sentinel, cmd("SENTINEL").arg("MASTERS")).await?;
            Ok::<_, Problem>((sentinel, masters.into_iter().map(Listed).collect::<Vec<_>>()))
        };
        let listed = match &settings.sentinel_login {
            Some(login) => list(login).await,
            None => match list(&Login::default()).await {
                Err(problem) if problem.reason == Reason::RedisAuthFailed => {
                    list(&Login { database: 0, ..settings.login.clone() }).await
                }
                listed => listed,
            },
        };
        let (sentinel, masters) =
            listed.map_err(|problem| blame_sentinel_login(address, problem))?;
        let wanted = |name: &str| settings.master_name.as_ref().is_none_or(|wanted| wanted == name);
        let chosen: Vec<_> = masters.iter().filter(|master| wanted(master.text("name"))).collect();
        let [master] = chosen[..] else {
            let names: Vec<_> = masters.iter().map(|master| master.text("name")).collect();
            let message = format!(
                "Sentinel at {address} watches {names:?}. Set redis.sentinel.masterName to one of them."
            );
            return Err(Problem::new(Reason::RedisUnsupported, message));
        };
        *self.0.sentinel.lock() = Some((sentinel.into(), master.text("name").into()));
        Ok(master.address())
    }

    /// Runs a command that only the kind of server in `redis.mode` knows.
    async fn ask<T: FromRedisValue>(&self, node: &Node, command: &Cmd) -> Result<T, Problem> {
        let reply = node.query(command).await;
        if reply.as_ref().is_err_and(|problem| problem.reason == Reason::RedisFailed) {
            self.check_mode(node, &node.query(&cmd("INFO")).await?)?;
        }
        reply
    }
}

fn blame_sentinel_login(address: &Address, problem: Problem) -> Problem {
    match problem.reason {
        Reason::RedisAuthFailed => {
            let message = format!(
                "Sentinel at {address} refused the login. Set redis.sentinel.passwordSecretRef."
            );
            Problem::new(Reason::RedisAuthFailed, message)
        }
        _ => problem,
    }
}
