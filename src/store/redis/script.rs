//! Lua scripts, called by their hash.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs, cluster_routing::Slot, cmd};

use super::{Node, Redis};
use crate::api::Problem;

/// What Redis does with a script when it is at `maxmemory`.
#[derive(Clone, Copy, Debug)]
pub enum WhenFull {
    /// Refuses it before it starts, so it is never stopped halfway.
    Refuse,
    /// Runs it. For scripts that free memory, or take a bounded amount.
    Run,
}

/// A Lua script.
#[derive(Debug)]
pub struct Script {
    parts: [&'static str; 3],
    hash: OnceLock<String>,
}

impl Script {
    /// A script made of `prelude` and then `body`.
    pub const fn new(when_full: WhenFull, prelude: &'static str, body: &'static str) -> Self {
        let flags = match when_full {
            WhenFull::Refuse => "#!lua\n",
            WhenFull::Run => "#!lua flags=allow-oom\n",
        };
        Self { parts: [flags, prelude, body], hash: OnceLock::new() }
    }

    /// Runs the script with no fence. All of `keys` must be in one slot.
    pub async fn run<T: FromRedisValue>(
        &self,
        redis: &Redis,
        keys: &[&[u8]],
        args: impl ToRedisArgs,
    ) -> Result<T, Problem> {
        let mut call = self.call(keys.len());
        call.arg(keys).arg(args);
        redis.route(Slot::for_key(keys[0]), Some(self), |_| call.clone()).await
    }

    /// The start of a call, up to where its keys go.
    pub(in crate::store) fn call(&self, keys: usize) -> Cmd {
        let hash =
            self.hash.get_or_init(|| redis::Script::new(&self.parts.concat()).get_hash().into());
        let mut call = cmd("EVALSHA");
        call.arg(hash).arg(keys);
        call
    }

    pub(super) async fn load(&self, node: &Node) -> Result<(), Problem> {
        node.query(cmd("SCRIPT").arg("LOAD").arg(self.parts.concat())).await
    }
}
