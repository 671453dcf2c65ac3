//! One round trip to Redis for one queue. See `exchange.lua`.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use redis::{FromRedisValue, ParsingError, Value};

use super::{
    OWNER_RECORD,
    config::{Settings, claim},
    parse::End,
};
use crate::{
    api::{Problem, Reason},
    engine::dead_letters,
    store::redis::{Redis, Script, WhenFull, sibling_key},
};

/// It moves elements and frees them, so it must run when Redis is full.
static EXCHANGE: Script = Script::new(WhenFull::Run, "", include_str!("exchange.lua"));

/// What the script runs.
pub const CALLS: &[&str] = &[
    "time",
    "type KEY",
    "exists KEY",
    "unlink KEY",
    "hget KEY f",
    "hmget KEY f",
    "hset KEY f 1",
    "hdel KEY f",
    "hlen KEY",
    "llen KEY",
    "lpop KEY",
    "rpop KEY",
    "lpush KEY e",
    "rpush KEY e",
    "zadd KEY 0 m",
    "zrem KEY m",
    "zscore KEY m",
    "zcard KEY",
    "zrange KEY 0 0",
    "zpopmin KEY",
    "zpopmax KEY",
    "xadd KEY * f 1",
    "xlen KEY",
];

/// A hold's name among those of one task: the number of its take, and its place in that.
pub type HoldId = u64;
/// The bits of a [`HoldId`] that give the place.
pub const PLACE_BITS: u32 = 12;

/// A queue's key, and Weir's keys beside it.
pub struct Keys {
    queue: String,
    /// In the order that the script takes them.
    siblings: Vec<String>,
    /// The random name of the task that uses them.
    session: String,
    /// Whether that task has found that it may run the script, and that no other resource owns the queue.
    is_claimed: AtomicBool,
}

impl Keys {
    pub fn new(queue: &str) -> Self {
        let purposes = [OWNER_RECORD.record, OWNER_RECORD.work, "deadlines", "counts"];
        let own = purposes.into_iter().map(|purpose| sibling_key(queue, purpose));
        Self {
            queue: queue.into(),
            siblings: own.chain([dead_letters::key_of(queue)]).collect(),
            session: format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().1),
            is_claimed: false.into(),
        }
    }

    fn take(&self, number: u64) -> String {
        format!("{}{number:012x}", self.session)
    }

    fn hold(&self, id: HoldId) -> String {
        format!("{}{id:015x}", self.session)
    }
}

#[derive(Clone, Copy)]
pub struct Take {
    pub number: u64,
    pub end: End,
    pub count: usize,
}

/// What to do. All of it is safe to repeat, but for the take.
#[derive(Default)]
pub struct Exchange {
    pub acks: Vec<HoldId>,
    /// The latest first, each with whether it was delivered.
    pub returns: Vec<(HoldId, bool)>,
    pub renewals: Vec<HoldId>,
    /// A take whose outcome is unknown, which must not happen from now on.
    pub void: Option<u64>,
    /// Restores the holds of any gateway that had lapsed by this time on Redis's clock.
    pub reap: Option<u64>,
    pub take: Option<Take>,
}

/// An element, and its score if it has one.
pub type Element = (Vec<u8>, String);

pub struct Answer {
    /// The queue's type before the take, and its length after.
    pub key_type: String,
    pub length: u64,
    pub held: u64,
    pub dead: u64,
    pub reaped: u64,
    pub redelivered: u64,
    /// For each acknowledgement, whether its hold was still there.
    pub acked: Vec<bool>,
    /// The indexes of the renewals whose holds are gone.
    pub lost: Vec<usize>,
    pub taken: Vec<Element>,
    /// When any gateway last took from the queue before this, on Redis's clock.
    pub taken_at: u64,
    /// Redis's clock, in Unix milliseconds.
    pub time: u64,
}

impl Answer {
    /// Reads the script's answer, in which each value follows its name.
    fn parse(reply: Value) -> Result<Self, ParsingError> {
        fn field<T: FromRedisValue>(
            fields: &mut HashMap<String, Value>,
            name: &str,
        ) -> Result<T, ParsingError> {
            T::from_redis_value(fields.remove(name).unwrap_or(Value::Nil))
        }
        let fields = &mut HashMap::from_redis_value(reply)?;
        Ok(Self {
            key_type: field(fields, "type")?,
            length: field(fields, "length")?,
            held: field(fields, "held")?,
            dead: field(fields, "dead")?,
            reaped: field(fields, "reaped")?,
            redelivered: field(fields, "redelivered")?,
            acked: field(fields, "acked")?,
            lost: field(fields, "lost")?,
            taken: field(fields, "taken")?,
            taken_at: field(fields, "takenAt")?,
            time: field(fields, "time")?,
        })
    }
}

impl Exchange {
    /// Claims the queue if need be, and carries this out.
    pub async fn run(
        &self,
        redis: &Redis,
        keys: &Keys,
        settings: &Settings,
    ) -> Result<Answer, Problem> {
        let queue = &keys.queue;
        loop {
            if !keys.is_claimed.load(Relaxed) {
                redis.check_permissions(queue, CALLS).await?;
                claim(&settings.claimant, queue).take(redis).await?;
                keys.is_claimed.store(true, Relaxed);
            }
            let reply = self.send(redis, keys, settings).await;
            // Until the permission is back, another try would only repeat the script's first half.
            if reply.as_ref().is_err_and(|problem| problem.reason == Reason::RedisForbidden) {
                keys.is_claimed.store(false, Relaxed);
            }
            match reply? {
                Value::BulkString(refusal) if refusal == b"unclaimed" => {
                    keys.is_claimed.store(false, Relaxed)
                }
                Value::BulkString(refusal) if refusal == b"format" => {
                    let message =
                        format!("The holds of {queue:?} are from a later Weir. Upgrade Weir.");
                    return Err(Problem::new(Reason::FormatTooNew, message));
                }
                reply => {
                    let message = || format!("Redis gave an odd answer about {queue:?}.");
                    return Answer::parse(reply)
                        .map_err(|_| Problem::new(Reason::RedisFailed, message()));
                }
            }
        }
    }

    async fn send(
        &self,
        redis: &Redis,
        keys: &Keys,
        settings: &Settings,
    ) -> Result<Value, Problem> {
        let holds =
            |ids: &[HoldId]| (ids.len(), ids.iter().map(|id| keys.hold(*id)).collect::<Vec<_>>());
        let returns: Vec<_> =
            self.returns.iter().map(|(id, delivered)| (keys.hold(*id), *delivered)).collect();
        let take = self.take.map(|it| (keys.take(it.number), it.end.name(), it.count));
        let args = (
            (&settings.claimant.name, settings.lease.as_millis() as u64, settings.max_deliveries),
            take.unwrap_or_default(),
            (
                self.void.map(|number| keys.take(number)).unwrap_or_default(),
                self.reap.map(|time| time.to_string()).unwrap_or_default(),
                &keys.session,
            ),
            (holds(&self.acks), 2 * returns.len(), returns, holds(&self.renewals)),
        );
        let keys: Vec<_> =
            [&keys.queue].into_iter().chain(&keys.siblings).map(String::as_bytes).collect();
        EXCHANGE.run(redis, &keys, args).await
    }
}
