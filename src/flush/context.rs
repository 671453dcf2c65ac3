//! What a flusher is built from.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    board::Board,
    buffer::Keys,
    sink::{Sink, SinkSettings},
};
use crate::{
    api::{
        Problem, Reason, Size, annotation,
        buffer_flush::{BatchOptions, BufferFlushSpec, Notify},
    },
    store::redis::{Redis, RedisSettings},
    worker::Order,
};

/// Postgres takes 1 GB in one value at most.
const LARGEST_BATCH: Size = Size::mebibytes(512);

/// An order with its Secrets filled in. A change to it restarts the flusher.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    redis: RedisSettings,
    sink: SinkSettings,
    /// The resource, as `NAMESPACE/NAME`.
    pub owner: String,
    /// The resource that the buffer may be taken from.
    pub predecessor: Option<String>,
    /// What a person has said of batches whose outcome is unknown.
    pub approvals: Vec<String>,
    /// The value of `weir.dev/sync`. A new one ends any pause after a failure.
    sync: Option<String>,
    /// The list, and Weir's keys beside it.
    pub keys: Keys,
    /// `spec.batch`.
    pub batch: BatchOptions,
    /// `spec.notify`.
    pub notify: Option<Notify>,
    /// `spec.leaseDuration`.
    pub lease_duration: Duration,
}

impl Setup {
    /// Resolves `order`. It makes no connection.
    pub fn of(order: &Order<BufferFlushSpec>) -> Result<Self, Problem> {
        let spec = &order.spec;
        if spec.batch.max_bytes.0 > LARGEST_BATCH.0 {
            let message =
                format!("spec.batch.maxBytes is too large. Write {LARGEST_BATCH} or less.");
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        Ok(Self {
            redis: RedisSettings::resolve(&spec.redis, &order.secrets)?,
            sink: SinkSettings::resolve(spec, &order.secrets)?,
            owner: order.id.to_string(),
            predecessor: order.annotation(annotation::TAKE_OVER).map(str::to_owned),
            sync: order.annotation(annotation::SYNC).map(str::to_owned),
            approvals: order.approvals(),
            keys: Keys::new(&spec.list_key, spec.legacy_lock_key.clone()),
            batch: spec.batch,
            notify: spec.notify.clone(),
            lease_duration: spec.common.lease_duration.0,
        })
    }

    /// The Redis of `order`, for work that needs no sink.
    pub fn redis(order: &Order<BufferFlushSpec>) -> Result<Redis, Problem> {
        RedisSettings::resolve(&order.spec.redis, &order.secrets).map(Redis::new)
    }
}

/// A flusher's stores.
pub struct Context {
    /// What this was built from.
    pub setup: Setup,
    /// The Redis that holds the list.
    pub redis: Redis,
    /// Where rows go.
    pub sink: Sink,
    /// Where it says how it is doing.
    pub board: Arc<Board>,
}

impl Context {
    /// Handles on the stores, which connect on first use.
    pub fn new(setup: Setup, board: Arc<Board>) -> Arc<Self> {
        let (redis, sink) = (Redis::new(setup.redis.clone()), Sink::new(setup.sink.clone()));
        Arc::new(Self { setup, redis, sink, board })
    }

    /// The context of a one-off command, whose reports nobody reads.
    pub fn alone(order: &Order<BufferFlushSpec>) -> Result<Arc<Self>, Problem> {
        Ok(Self::new(Setup::of(order)?, Arc::new(Board::unseen(watch::Sender::default()))))
    }
}
