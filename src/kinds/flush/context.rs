//! What the parts of a flusher share.

use std::{sync::Arc, time::Duration};

use super::{config::Config, sink::Sink, status::Status};
use crate::{
    api::{Problem, buffer_flush::BufferFlushSpec},
    engine::{Assignment, Election},
    store::redis::Redis,
};

/// How long running inserts are waited for at a stop. Past it their outcomes are left unknown.
const GRACE: Duration = Duration::from_secs(15);

/// What a flusher runs in Redis.
const CALLS: &[&str] = &[
    "type KEY",
    "hgetall KEY",
    "hincrby KEY f 1",
    "llen KEY",
    "lrange KEY 0 0",
    "lindex KEY 0",
    "ltrim KEY 0 0",
    "lmove KEY KEY left left",
    "rename KEY KEY",
    "persist KEY",
    "xadd KEY * f 1",
    "xlen KEY",
];

/// A flusher's stores.
pub struct Context {
    /// What this was built from.
    pub config: Config,
    /// The Redis that holds the list.
    pub redis: Redis,
    /// Where rows go.
    pub sink: Sink,
    /// Where it says how it is doing.
    pub status: Arc<Status>,
}

impl Context {
    /// Handles on the stores, which connect on first use.
    pub fn new(config: Config, status: Arc<Status>) -> Arc<Self> {
        let (redis, sink) = (Redis::new(config.redis.clone()), Sink::new(config.sink.clone()));
        Arc::new(Self { config, redis, sink, status })
    }

    /// The context of a one-off command, whose reports nobody reads.
    pub fn alone(assignment: &Assignment<BufferFlushSpec>) -> Result<Arc<Self>, Problem> {
        Ok(Self::new(Config::of(assignment)?, Arc::new(Status::unseen())))
    }

    /// The election for the lease in the buffer's record.
    pub fn election(&self) -> Election {
        let Config { keys, lease_duration, claim, .. } = &self.config;
        let election = Election::new(self.redis.clone(), &keys.record, *lease_duration, CALLS);
        Election { grace: GRACE, claim: Some(claim.clone()), ..election }
    }
}
