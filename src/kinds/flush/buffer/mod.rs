//! A buffer in Redis, and every write to it.
//!
//! Rows are in the producers' list, in the sealed segment, or in the dead letters. Each script that
//! moves them also stores the ledger, so the two always agree.

mod dead;
mod legacy;
mod look;
mod read;

use std::sync::Arc;

use redis::{ToRedisArgs, cmd};

use super::{OWNER_RECORD, context::Context, ledger::Ledger, screen::BadRow};
use crate::{
    api::{Problem, Reason},
    engine::dead_letters,
    store::{
        lease::{FencedScript, Lease},
        redis::{Node, Replication, WhenFull, sibling_key},
    },
};

use dead::Letters;
pub use dead::{LEAST_ROOM, Room, next_letters};
pub use look::Look;
pub use read::{ROW_LIMIT, Row};

macro_rules! guarded {
    ($file:literal) => {
        FencedScript::new(WhenFull::Run, concat!(include_str!("guard.lua"), include_str!($file)))
    };
}

static SAVE: FencedScript = guarded!("save.lua");
static TAKE: FencedScript = guarded!("take.lua");
static GIVE: FencedScript = guarded!("give.lua");

/// The most rows that one script frees, and the most that one moves singly.
const TRIM_STEP: u64 = 100_000;
const MOVE_STEP: u64 = 1000;

/// The producers' list, and the keys that go with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Keys {
    /// The producers' list.
    pub list: String,
    /// The hash with the lease and the ledger.
    pub record: String,
    segment: String,
    dead: String,
    legacy_lock: Option<String>,
}

impl Keys {
    /// The keys of the buffer whose list is `list`.
    pub fn new(list: &str, legacy_lock: Option<String>) -> Self {
        let [record, segment] =
            [OWNER_RECORD.record, OWNER_RECORD.work].map(|purpose| sibling_key(list, purpose));
        Self { list: list.into(), record, segment, dead: dead_letters::key_of(list), legacy_lock }
    }

    fn all(&self) -> [&[u8]; 4] {
        [&self.record, &self.segment, &self.list, &self.dead].map(String::as_bytes)
    }
}

/// A buffer while its lease is held. A write that fails leaves this as it was.
pub struct Buffer {
    /// The lease in the buffer's record.
    pub lease: Arc<Lease>,
    /// How many dead letters have been made through this.
    pub letters_written: usize,
    context: Arc<Context>,
    ledger: Ledger,
    revision: u64,
    /// The bytes of the largest row in the last page.
    largest_row: u64,
    /// Whether the segment was sealed through this, so that no try at it has failed.
    has_sealed: bool,
}

impl Buffer {
    /// Reads the buffer and makes it the resource's own.
    pub async fn claim(context: Arc<Context>, lease: Arc<Lease>) -> Result<Self, Problem> {
        let Look { mut ledger, revision, altered, .. } = Look::at(&context).await?;
        context.config.claim.take(&context.redis).await?;
        if let Some((rows, message)) = altered {
            context.status.notice("SegmentAltered", message);
            ledger.open_segment(jiff::Timestamp::now().as_millisecond());
            ledger.grow_to(rows);
        }
        context.status.check_for_lost_commits(&ledger);
        let mut buffer = Self {
            lease,
            letters_written: 0,
            context,
            ledger,
            revision,
            largest_row: ROW_LIMIT,
            has_sealed: false,
        };
        buffer.update(|_| {}).await?;
        Ok(buffer)
    }

    /// The ledger as Redis has it.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// How many rows the producers' list has.
    pub async fn unsealed(&self) -> Result<u64, Problem> {
        let list = &self.context.config.keys.list;
        self.context.redis.query(list.as_bytes(), cmd("LLEN").arg(list)).await
    }

    /// Changes the ledger.
    pub async fn update(&mut self, change: impl FnOnce(&mut Ledger)) -> Result<(), Problem> {
        let mut ledger = self.ledger.clone();
        change(&mut ledger);
        self.save(ledger, 0, &[], &[]).await
    }

    /// In one step, stores `ledger`, makes dead letters of `bad` rows of the batch that starts at
    /// `batch_start`, removes the rows at the head that are done, and publishes `messages`.
    pub async fn save(
        &mut self,
        mut ledger: Ledger,
        batch_start: u64,
        mut bad: &[BadRow],
        mut messages: &[String],
    ) -> Result<(), Problem> {
        let batch_offset = batch_start as i64 - self.ledger.start as i64;
        ledger.dead.add(bad.len() as u64, bad.iter().map(dead::letter_size).sum());
        let channel =
            self.context.config.notify.as_ref().map(|it| it.channel.clone()).unwrap_or_default();
        loop {
            let trimmed = ledger.trim(TRIM_STEP);
            let (rows, messages) = (std::mem::take(&mut bad), std::mem::take(&mut messages));
            let letters = Letters { batch_offset, rows };
            self.run(&SAVE, ledger, (trimmed, rows.len(), &channel, letters, messages)).await?;
            self.letters_written += rows.len();
            if trimmed < TRIM_STEP {
                return Ok(());
            }
            ledger = self.ledger.clone();
        }
    }

    /// Makes the list, whose oldest row has waited `since`, the segment, unless there is one.
    pub async fn seal(&mut self, since: i64) -> Result<(), Problem> {
        if self.ledger.length() > 0 {
            return Ok(());
        }
        let mut ledger = self.ledger.clone();
        ledger.open_segment(since);
        self.has_sealed = true;
        let locked_until = self.lock().await?;
        self.run(&TAKE, ledger, (locked_until, 0)).await
    }

    /// Moves the rows that the list has now to the end of the segment.
    pub async fn extend(&mut self) -> Result<(), Problem> {
        for _ in 0..self.unsealed().await?.div_ceil(MOVE_STEP) {
            let locked_until = self.lock().await?;
            self.run(&TAKE, self.ledger.clone(), (locked_until, MOVE_STEP)).await?;
        }
        Ok(())
    }

    /// Empties the segment, and returns its unsent rows to the head of the list in order.
    pub async fn hand_back(&mut self) -> Result<(), Problem> {
        loop {
            let mut ledger = self.ledger.clone();
            let Some((rows, unsent)) = ledger.cut_tail(MOVE_STEP) else { return Ok(()) };
            let locked_until = self.lock_whatever_the_stores().await?;
            self.run(&GIVE, ledger, (locked_until, rows, unsent)).await?;
        }
    }

    /// Waits until no failover would undo what has been stored.
    pub async fn wait_for_replicas(&mut self) -> Result<(), Problem> {
        let (master, replication) = self.count_replicas().await?;
        let read = cmd("HMGET")
            .arg(&self.context.config.keys.record)
            .arg(&["revision", "leaseHolder"])
            .take();
        let (revision, holder): (Option<u64>, Option<String>) = master.query(&read).await?;
        if revision != Some(self.revision) || !self.lease.is_holder(holder.as_deref()) {
            let message = "Redis failed over and lost a write. The work is tried again.";
            return Err(Problem::new(Reason::StoreChanged, message));
        }
        let expected = self.ledger.replicas.expected;
        self.context.redis.wait_for_replicas(&master, replication, expected).await
    }

    /// Keeps the ledger's count of replicas current, and returns the master and what it said.
    pub async fn count_replicas(&mut self) -> Result<(Arc<Node>, Replication), Problem> {
        let master =
            self.context.redis.master_of(self.context.config.keys.record.as_bytes()).await?;
        let (found, now) = (master.replication().await?, jiff::Timestamp::now().as_millisecond());
        let replicas = self.ledger.replicas.after_seeing(&found.history, found.replicas(), now);
        if replicas != self.ledger.replicas {
            self.update(|ledger| ledger.replicas = replicas).await?;
        }
        Ok((master, found))
    }

    async fn run(
        &mut self,
        script: &FencedScript,
        mut ledger: Ledger,
        own: impl ToRedisArgs,
    ) -> Result<(), Problem> {
        let config = &self.context.config;
        let json = serde_json::to_string(&ledger).expect("every map has string keys");
        let args = (self.revision, self.ledger.length(), &config.claim.claimant.name, json, own);
        let (rows, unpublished): (u64, Option<String>) =
            self.lease.write(script, &config.keys.all()[1..], args).await?;
        ledger.grow_to(rows);
        if let Some(cause) = unpublished {
            self.context.status.notification_failed(&cause);
        }
        self.context.status.note_commits(&ledger);
        (self.ledger, self.revision) = (ledger, self.revision + 1);
        Ok(())
    }
}
