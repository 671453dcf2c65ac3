//! What the parts of a flusher share.

use std::{
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

use parking_lot::Mutex;

use super::{buffer::LEAST_ROOM, config::Config, search::Search, sink::Sink, status::Status};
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
    "xrange KEY - +",
    "xdel KEY 0-1",
    "rpush KEY x",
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
    /// What the sink's rejections have shown.
    pub search: Mutex<Search>,
    /// The bytes that flushing has lately freed in Redis, less what dead letters have taken.
    pub freed: AtomicI64,
}

impl Context {
    /// Handles on the stores, which connect on first use.
    pub fn new(config: Config, status: Arc<Status>) -> Arc<Self> {
        let (redis, sink) = (Redis::new(config.redis.clone()), Sink::new(config.sink.clone()));
        let freed = AtomicI64::new(LEAST_ROOM as i64);
        Arc::new(Self { config, redis, sink, status, search: Mutex::default(), freed })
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
