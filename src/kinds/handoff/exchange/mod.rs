//! One round trip to Redis for one queue. The script starts in `prelude.lua`, and `main.lua` has its steps.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use redis::{FromRedisValue, ParsingError, Value};

use super::{
    OWNER_RECORD,
    config::{Settings, claim},
    parse::{End, Verdict},
    refusals::REACH,
};
use crate::{
    api::{Problem, Reason, queue_handoff::Ack},
    engine::dead_letters,
    store::redis::{Redis, Script, WhenFull, sibling_key},
};

/// It moves elements and frees them, so it must run when Redis is full.
static EXCHANGE: Script = Script::new(
    WhenFull::Run,
    include_str!("prelude.lua"),
    concat!(
        include_str!("give_back.lua"),
        include_str!("search.lua"),
        include_str!("take.lua"),
        include_str!("main.lua")
    ),
);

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
        let purposes = [
            OWNER_RECORD.record,
            OWNER_RECORD.work,
            "deadlines",
            "counts",
            "index",
            "extensions",
            "large",
        ];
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
    /// The size of the largest element of the last take, or 0 if there has been none.
    pub expected_size: usize,
}

/// A verdict on a hold that is known only by its element.
#[derive(Clone)]
pub struct Search {
    verdict: Verdict,
    /// SHA-1 is the one digest that a script can work out.
    digest: String,
}

impl Search {
    pub fn new(verdict: Verdict, element: &[u8]) -> Self {
        let digest = digest(&SHA1_FOR_LEGACY_USE_ONLY, element);
        Self { verdict, digest: digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect() }
    }
}

/// How many holds a search met.
pub enum Found {
    None,
    One,
    /// It settled none of them.
    Several,
}

/// What to do. All of it is safe to repeat, but for the take and the searches.
#[derive(Default)]
pub struct Exchange {
    pub acks: Vec<HoldId>,
    /// The latest first, each with whether it was delivered.
    pub returns: Vec<(HoldId, bool)>,
    pub renewals: Vec<HoldId>,
    pub searches: Vec<Search>,
    /// The addresses that have just had a command refused.
    pub refused: Vec<IpAddr>,
    /// The version of the list of refusals that the acknowledgements and returns go by.
    pub refusals_version: Option<u64>,
    /// Whether to ask which holds other replicas have extended.
    pub is_chore: bool,
    /// A take whose outcome is unknown, which must not happen from now on.
    pub void: Option<u64>,
    /// Restores the holds of any gateway that had lapsed by this time on Redis's clock.
    pub reap: Option<u64>,
    pub take: Option<Take>,
}

/// An element, and its score if it has one.
pub type Element = (Vec<u8>, String);

pub enum Outcome {
    Done(Answer),
    /// The list of refusals has changed, so nothing was done but to add to it.
    Refusals(RefusalList),
}

pub struct RefusalList {
    pub version: u64,
    /// Until when each address's last refusal reaches, on Redis's clock.
    pub reaches: HashMap<IpAddr, u64>,
}

pub struct Answer {
    /// The queue's type before the take, and its length after.
    pub key_type: String,
    pub length: u64,
    pub held: u64,
    pub dead: u64,
    pub reaped: u64,
    pub redelivered: u64,
    /// For each acknowledgement and each return, whether its hold was still there.
    pub acked: Vec<bool>,
    pub returned: Vec<bool>,
    /// For each search. It is empty if they must be sent again, since holds remain to be indexed.
    pub found: Vec<Found>,
    /// The task's own holds that a search has ended, and those that one has extended.
    pub settled: Vec<HoldId>,
    pub extended: Vec<HoldId>,
    /// The indexes of the renewals whose holds are gone.
    pub lost: Vec<usize>,
    pub taken: Vec<Element>,
    /// When any gateway last took from the queue before this, on Redis's clock.
    pub taken_at: u64,
    /// Redis's clock, in Unix milliseconds.
    pub time: u64,
}

impl Outcome {
    /// Reads the script's answer, in which each value follows its name. It leaves empty lists out.
    fn parse(reply: Value) -> Result<Self, ParsingError> {
        fn field<T: FromRedisValue>(fields: &mut [Value], name: &str) -> Result<T, ParsingError> {
            let is_named = |pair: &&mut [Value]| matches!(&pair[0], Value::BulkString(it) if it == name.as_bytes());
            let pair = fields.chunks_exact_mut(2).find(is_named);
            T::from_redis_value(
                pair.map_or(Value::Nil, |pair| std::mem::replace(&mut pair[1], Value::Nil)),
            )
        }
        let fields = &mut reply.into_sequence().map_err(|_| "not a list")?;
        if let Some(version) = field(fields, "refusalsVersion")? {
            let reaches = serde_json::from_str(&field::<String>(fields, "refusals")?);
            return Ok(Self::Refusals(RefusalList {
                version,
                reaches: reaches.map_err(|_| "not a list of refusals")?,
            }));
        }
        let found = field::<Vec<u64>>(fields, "found")?.into_iter().map(|count| match count {
            0 => Found::None,
            1 => Found::One,
            _ => Found::Several,
        });
        Ok(Self::Done(Answer {
            found: found.collect(),
            key_type: field(fields, "type")?,
            length: field(fields, "length")?,
            held: field(fields, "held")?,
            dead: field(fields, "dead")?,
            reaped: field(fields, "reaped")?,
            redelivered: field(fields, "redelivered")?,
            acked: field(fields, "acked")?,
            returned: field(fields, "returned")?,
            settled: field::<Vec<String>>(fields, "settled")?
                .iter()
                .filter_map(|id| hold_id(id))
                .collect(),
            extended: field::<Vec<String>>(fields, "extended")?
                .iter()
                .filter_map(|id| hold_id(id))
                .collect(),
            lost: field(fields, "lost")?,
            taken: field(fields, "taken")?,
            taken_at: field(fields, "takenAt")?,
            time: field(fields, "time")?,
        }))
    }
}

/// The id of a hold whose name, less its task's, is `name`.
fn hold_id(name: &str) -> Option<HoldId> {
    HoldId::from_str_radix(name, 16).ok()
}

impl Exchange {
    /// Claims the queue if need be, and carries this out.
    pub async fn run(
        &self,
        redis: &Redis,
        keys: &Keys,
        settings: &Settings,
    ) -> Result<Outcome, Problem> {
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
                    return Outcome::parse(reply)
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
        let take =
            self.take.map(|it| (keys.take(it.number), it.end.name(), it.count, it.expected_size));
        let searches: Vec<_> =
            self.searches.iter().map(|it| (it.verdict.name(), &it.digest)).collect();
        let refused: Vec<_> = self.refused.iter().map(IpAddr::to_string).collect();
        let or_empty = |number: Option<u64>| number.map(|it| it.to_string()).unwrap_or_default();
        let args = (
            (&settings.claimant.name, settings.lease.as_millis() as u64, settings.max_deliveries),
            take.unwrap_or_default(),
            (
                self.void.map(|number| keys.take(number)).unwrap_or_default(),
                or_empty(self.reap),
                &keys.session,
            ),
            (
                self.is_chore,
                settings.ack == Ack::NextPop,
                or_empty(self.refusals_version),
                REACH.as_millis() as u64,
            ),
            (holds(&self.acks), 2 * returns.len(), returns, holds(&self.renewals)),
            (2 * searches.len(), searches, refused.len(), refused),
        );
        let keys: Vec<_> =
            [&keys.queue].into_iter().chain(&keys.siblings).map(String::as_bytes).collect();
        EXCHANGE.run(redis, &keys, args).await
    }
}
