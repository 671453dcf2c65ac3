//! One round trip to Redis for one queue. See `exchange.lua`.

use super::{command::End, settings::Settings};
use crate::{
    api::{Problem, Reason, annotation::TAKE_OVER},
    store::{
        dead_letters,
        redis::{Redis, Script, WhenFull, sibling_key},
    },
};

/// It moves elements and frees them, so it must run when Redis is full.
static EXCHANGE: Script = Script::new(WhenFull::Run, "", include_str!("exchange.lua"));

/// A hold's name among those of one task: the number of its take, and its place in that.
pub type HoldId = u64;
/// The bits of a [`HoldId`] that give the place.
pub const PLACE_BITS: u32 = 12;

/// A queue's key, then Weir's keys beside it, and the random name of the task that uses them.
pub struct Keys {
    all: [String; 6],
    session: String,
}

impl Keys {
    pub fn new(queue: &str) -> Self {
        let [record, holds, deadlines, counts] =
            ["handoff", "holds", "deadlines", "counts"].map(|it| sibling_key(queue, it));
        let session = format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        Self {
            all: [queue.into(), record, holds, deadlines, counts, dead_letters::key_of(queue)],
            session,
        }
    }

    pub fn queue(&self) -> &str {
        &self.all[0]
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

impl Exchange {
    pub async fn run(
        &self,
        redis: &Redis,
        keys: &Keys,
        settings: &Settings,
    ) -> Result<Answer, Problem> {
        let holds =
            |ids: &[HoldId]| (ids.len(), ids.iter().map(|id| keys.hold(*id)).collect::<Vec<_>>());
        let returns: Vec<_> =
            self.returns.iter().map(|(id, delivered)| (keys.hold(*id), *delivered)).collect();
        let take = self.take.map(|it| (keys.take(it.number), format!("{:?}", it.end), it.count));
        let args = (
            (
                &settings.owner,
                &settings.predecessor,
                settings.lease.as_millis() as u64,
                settings.max_deliveries,
            ),
            take.unwrap_or_default(),
            (
                self.void.map(|number| keys.take(number)).unwrap_or_default(),
                self.reap.map(|time| time.to_string()).unwrap_or_default(),
                &keys.session,
            ),
            (holds(&self.acks), 2 * returns.len(), returns, holds(&self.renewals)),
        );
        let (
            verdict,
            key_type,
            length,
            held,
            dead,
            reaped,
            redelivered,
            acked,
            lost,
            taken,
            taken_at,
            time,
        ): (String, String, _, _, _, _, _, _, _, _, _, _) =
            EXCHANGE.run(redis, &keys.all.each_ref().map(|key| key.as_bytes()), args).await?;
        let queue = keys.queue();
        match verdict.as_str() {
            "ok" => Ok(Answer {
                key_type,
                length,
                held,
                dead,
                reaped,
                redelivered,
                acked,
                lost,
                taken,
                taken_at,
                time,
            }),
            "owner" => Err(Problem::new(
                Reason::OwnedElsewhere,
                format!(
                    "Queue {queue:?} belongs to QueueHandoff {key_type}. To hand it over, annotate this resource with {TAKE_OVER}={key_type}."
                ),
            )),
            _ => Err(Problem::new(
                Reason::FormatTooNew,
                format!("The holds of {queue:?} are from a later Weir. Upgrade Weir."),
            )),
        }
    }
}
