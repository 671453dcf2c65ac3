//! What a worker is built from. Its cohorts can change while it runs.

use std::{sync::LazyLock, time::Duration};

use super::keys::ResourceKeys;
use crate::{
    api::{
        Problem, Size,
        cohort_sync::{CohortSyncSpec, DiffOptions, History},
    },
    engine::{Assignment, Election, ResourceId},
    store::redis::{Redis, RedisSettings},
};

/// What refreshes, repairs and pruning run in Redis.
const CALLS: &[&str] = &[
    "type KEY",
    "exists KEY",
    "hgetall KEY",
    "hscan KEY 0",
    "hrandfield KEY",
    "hincrby KEY f 1",
    "sadd KEY m",
    "srem KEY m",
    "scard KEY",
    "sscan KEY 0",
    "smismember KEY m",
    "scan 0",
    "rename KEY KEY",
    "expire KEY 1",
    "persist KEY",
    "unlink KEY",
];

/// The same with `history`.
static CALLS_WITH_HISTORY: LazyLock<Vec<&str>> = LazyLock::new(|| {
    [CALLS, &["xadd KEY * f 1", "xrange KEY - +", "xrevrange KEY + -", "xdel KEY 1"]].concat()
});

/// The part of an assignment that all cohorts share. A change to it restarts every cohort.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    redis: RedisSettings,
    /// The resource.
    pub id: ResourceId,
    /// The keys that the cohorts share.
    pub keys: ResourceKeys,
    /// `spec.leaseDuration`.
    pub lease_duration: Duration,
    /// `spec.diff`.
    pub diff: DiffOptions,
    /// `spec.history`.
    pub history: Option<History>,
    /// How much the scratch folder may hold.
    pub scratch_size: Size,
}

impl Config {
    /// Takes the shared part of `assignment`.
    pub fn of(assignment: &Assignment<CohortSyncSpec>) -> Result<Self, Problem> {
        let spec = &assignment.spec;
        Ok(Self {
            redis: RedisSettings::resolve(&spec.redis, &assignment.secrets)?,
            id: assignment.id.clone(),
            keys: ResourceKeys::new(&assignment.id, spec.key_templates.as_ref()),
            lease_duration: spec.common.lease_duration.0,
            diff: spec.diff,
            history: spec.history,
            scratch_size: spec.common.scratch_size(),
        })
    }

    /// The election of the active worker, held in `redis`.
    pub fn election(&self, redis: &Redis) -> Election {
        let calls = if self.history.is_some() { &CALLS_WITH_HISTORY } else { CALLS };
        Election::new(redis.clone(), &self.keys.election, self.lease_duration, calls)
    }

    /// A new handle on the resource's Redis.
    pub fn redis(&self) -> Redis {
        Redis::new(self.redis.clone())
    }
}
