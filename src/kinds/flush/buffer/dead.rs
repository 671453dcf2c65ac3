//! The bound on dead letters, and how they are written.
//!
//! A dead letter is larger than its row, and stays when the rest has been flushed. So they may take
//! only so much of Redis, and near `maxmemory` no more than flushing has freed.

use std::sync::atomic::Ordering::Relaxed;

use redis::{InfoDict, RedisWrite, ToRedisArgs, cmd};

use super::Buffer;
use crate::{
    api::{Problem, Reason, Size},
    kinds::flush::screen::BadRow,
};

/// Dead letters may take this much of any Redis, however small or full.
pub const LEAST_ROOM: u64 = 1 << 20;
/// The most bad rows in a batch. The ledger lists them until the batch is done.
const LETTERS_IN_A_BATCH: usize = 10_000;
/// What one script copies, so that it keeps Redis for a few milliseconds.
const LETTERS_AT_ONCE: usize = 400;
const BYTES_AT_ONCE: u64 = 1 << 20;
/// What Redis spends on an entry of a stream, beside its values.
const ENTRY_BYTES: u64 = 48;

/// What one batch may add to the dead letters. Its last letter may go past that.
#[derive(Clone, Copy)]
pub struct Room {
    letters: usize,
    /// Its share of what is left under the bound.
    bytes: u64,
    /// By how much it may make Redis grow.
    growth: u64,
    spent: u64,
}

impl Room {
    /// Counts `bad` in, if it has room. The rows before it in its batch have `freed` bytes.
    pub fn admit(&mut self, bad: &BadRow, freed: u64) -> bool {
        let has_room = self.letters > 0 && self.spent < self.bytes.min(self.growth + freed);
        if has_room {
            self.spend(bad);
        }
        has_room
    }

    /// Counts in a row that has been admitted.
    pub fn spend(&mut self, bad: &BadRow) {
        self.letters = self.letters.saturating_sub(1);
        self.spent += letter_size(bad);
    }

    /// The bytes that it was granted.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// How many more bad rows it could take at most.
    pub fn letters(&self) -> usize {
        self.letters
    }
}

/// The bytes that the dead letter of `bad` takes in Redis.
pub fn letter_size(BadRow { size, fault, .. }: &BadRow) -> u64 {
    let texts =
        2 * (fault.cause.len() + fault.field.len()) + fault.value.len() + fault.detail.len();
    size + texts as u64 + ENTRY_BYTES
}

/// Splits off as many of `bad` as one script may copy.
pub fn next_letters<'a>(bad: &mut &'a [BadRow]) -> &'a [BadRow] {
    let mut bytes = 0;
    let fitting = bad.iter().take(LETTERS_AT_ONCE).take_while(|bad| {
        let has_room = bytes < BYTES_AT_ONCE;
        bytes += bad.size;
        has_room
    });
    bad.split_off(..fitting.count()).unwrap_or_default()
}

/// Bad rows as the arguments of `save.lua`.
pub struct Letters<'a> {
    /// The offset in the segment of their batch's first row. It is negative once that is trimmed.
    pub batch_offset: i64,
    pub rows: &'a [BadRow],
}

impl ToRedisArgs for Letters<'_> {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        for BadRow { index, fault, .. } in self.rows {
            let offset = self.batch_offset + i64::from(*index);
            (offset, fault.to_string(), &*fault.cause, &fault.field, &fault.value)
                .write_redis_args(out);
        }
    }
}

impl Buffer {
    /// The room of the next batch, beside those in flight, which have been `granted` so many bytes.
    pub async fn room(&mut self, granted: u64) -> Result<Room, Problem> {
        let config = &self.context.config;
        let master = self.context.redis.master_of(config.keys.dead.as_bytes()).await?;
        let (info, length) =
            (cmd("INFO").arg("memory").take(), cmd("XLEN").arg(&config.keys.dead).take());
        let (memory, letters): (InfoDict, u64) =
            tokio::try_join!(master.query(&info), master.query(&length))?;
        self.ledger.dead.recount(letters);

        let (mut bound, mut growth) = (config.dead_letter_bytes, u64::from(u32::MAX));
        if let Some(most) = memory.get::<u64>("maxmemory").filter(|most| *most > 0) {
            bound = bound.min(LEAST_ROOM.max(most / 4));
            let spare = (most / 10 * 9).saturating_sub(memory.get("used_memory").unwrap_or(0));
            growth = spare.max(self.context.freed.load(Relaxed).max(0) as u64);
        }
        let share = |bytes: u64| bytes.div_ceil(config.batch.in_flight as u64);
        let bytes = share(bound.saturating_sub(self.ledger.dead.bytes + granted));
        Ok(Room { letters: LETTERS_IN_A_BATCH, bytes, growth: share(growth), spent: 0 })
    }

    /// Notes that a batch has left Redis with `bytes` of rows, and left the dead letters of `bad`.
    pub fn note_freed(&self, bytes: u64, bad: &[BadRow]) {
        let freed = bytes as i64 - bad.iter().map(letter_size).sum::<u64>() as i64;
        let before = self.context.freed.load(Relaxed).max(0);
        self.context.freed.store((before + freed).min(LEAST_ROOM as i64), Relaxed);
    }

    /// What status says when the next row is bad, and has no room.
    pub fn dead_letters_full(&self) -> Problem {
        let message = format!(
            "The next row is bad, and the dead letters have no room, so rows wait. They may take {} (deadLetters.maxBytes), but no more than a quarter of Redis's maxmemory, and none of its last tenth. Raise that limit, or see weir dead-letters list, and then requeue or discard them.",
            Size(self.context.config.dead_letter_bytes)
        );
        Problem::new(Reason::DeadLettersFull, message)
    }
}
