//! Writes that Redis refuses once the lease has passed on.

use std::{collections::HashMap, sync::atomic::Ordering};

use redis::{Cmd, FromRedisValue, ToRedisArgs, cluster_routing::Slot};

use super::Lease;
use crate::{
    api::Problem,
    store::redis::{Node, Script, WhenFull},
};

/// A script that only the holder of a lease can run. See `fence.lua`.
#[derive(Debug)]
pub struct FencedScript(Script);

impl FencedScript {
    /// Puts the fence in front of `body`, whose keys and arguments start at index 2.
    pub const fn new(when_full: WhenFull, body: &'static str) -> Self {
        Self(Script::new(when_full, include_str!("fence.lua"), body))
    }
}

impl Lease {
    /// Runs `script` once. All of `keys` must be in one slot. If that is the lease's slot, or there are
    /// none, `KEYS[1]` is the lease's hash.
    pub async fn write<T: FromRedisValue>(
        &self,
        script: &FencedScript,
        keys: &[&[u8]],
        args: impl ToRedisArgs,
    ) -> Result<T, Problem> {
        let home = Slot::for_key(&self.key);
        let slot = keys.first().filter(|_| self.redis.is_cluster()).map_or(home, Slot::for_key);
        let sent = self.redis.route(slot, Some(&script.0), |node| {
            self.call(script, slot == home, node, keys, &args)
        });
        if slot == home { sent.await } else { self.settle(sent).await }
    }

    /// Runs `script` so that each of `keys` is in exactly one call: one call in all, or on a Cluster
    /// one for each slot.
    pub async fn write_each(
        &self,
        script: &FencedScript,
        keys: &[&[u8]],
        args: impl ToRedisArgs,
    ) -> Result<(), Problem> {
        if keys.is_empty() {
            return Ok(());
        }
        if !self.redis.is_cluster() {
            return self.write(script, keys, args).await;
        }
        let mut by_slot = HashMap::<Slot, Vec<&[u8]>>::new();
        for key in keys {
            by_slot.entry(Slot::for_key(key)).or_default().push(key);
        }
        let (slots, groups): (Vec<_>, Vec<_>) = by_slot.into_iter().unzip();
        let build =
            |index: usize, node: &Node| self.call(script, false, node, &groups[index], &args);
        self.settle(self.redis.route_each::<()>(&slots, Some(&script.0), build)).await.map(drop)
    }

    fn call(
        &self,
        script: &FencedScript,
        at_home: bool,
        node: &Node,
        keys: &[&[u8]],
        args: &impl ToRedisArgs,
    ) -> Cmd {
        let mut call = script.0.call(keys.len() + 1);
        if at_home {
            call.arg(&self.key).arg(keys).arg(&self.token);
        } else {
            let deadline = node.clock_at(self.term.trusted_until());
            call.arg(keys[0]).arg(keys).arg(format!("@{deadline}"));
        }
        call.arg(args);
        call
    }

    /// Counts `write` as unsettled from now on, unless it succeeds.
    async fn settle<T>(
        &self,
        write: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        self.unsettled.fetch_add(1, Ordering::SeqCst);
        let reply = write.await?;
        self.unsettled.fetch_sub(1, Ordering::SeqCst);
        Ok(reply)
    }
}
