//! Reading a batch's rows, a bounded page at a time.

use std::ops::Range;

use redis::{FromRedisValue, ParsingError, Value, cmd};

use super::Buffer;
use crate::{
    api::{Problem, Reason},
    store::redis::{Script, WhenFull},
};

static PAGE: Script = Script::new(WhenFull::Run, "", include_str!("page.lua"));

/// A longer row is a dead letter. A batch that is sent again must hold the same rows, so no spec
/// changes this.
pub const ROW_LIMIT: u64 = 8 << 20;
/// A page of this size keeps Redis for a millisecond or two.
const PAGE_BYTES: u64 = 1 << 20;
const PAGE_ROWS: u64 = 2000;
/// How many rows Redis copies before their sizes are known.
const STEP_ROWS: u64 = 32;
/// Each step walks the list from its nearer end. Far from both ends, steps must grow with the walk, or
/// reading would take time by the square of the rows. A step is one row for so many that it walks over.
const WALK_PER_ROW: u64 = 4000;

/// An element of the list.
pub enum Row {
    /// Its bytes.
    Whole(Vec<u8>),
    /// The size of one that is past [`ROW_LIMIT`].
    TooLarge(u64),
}

impl Row {
    /// None if it is too large.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Whole(bytes) => Some(bytes),
            Self::TooLarge(_) => None,
        }
    }

    /// How many bytes it has in Redis.
    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::TooLarge(size) => *size,
        }
    }
}

impl FromRedisValue for Row {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        match value {
            Value::BulkString(bytes) if bytes.len() as u64 > ROW_LIMIT => {
                Ok(Self::TooLarge(bytes.len() as u64))
            }
            Value::BulkString(bytes) => Ok(Self::Whole(bytes)),
            other => u64::from_redis_value(other).map(Self::TooLarge),
        }
    }
}

impl Buffer {
    /// The first rows at `positions`, and one at least.
    ///
    /// They are the segment's own only if a write succeeds afterwards.
    pub async fn read_page(&mut self, positions: Range<u64>) -> Result<Vec<Row>, Problem> {
        let (redis, segment) = (&self.context.redis, self.context.config.keys.segment.as_bytes());
        let first = positions.start - self.ledger.start;
        let last = first + (positions.end - positions.start).min(PAGE_ROWS) - 1;
        let fitting = (PAGE_BYTES / self.largest_row).max(1);
        // One step of large rows is a whole page, and a script would only copy it twice more. But only
        // a script keeps a row of any size from the worker, so after a crash or an error it reads them all.
        let page: Vec<Row> = if self.has_sealed && (2..=STEP_ROWS).contains(&fitting) {
            let last = last.min(first + fitting - 1);
            redis.query(segment, cmd("LRANGE").arg(segment).arg(first).arg(last)).await?
        } else {
            let walk = first.min(self.ledger.length() - first);
            let longest_step = STEP_ROWS.max(walk / WALK_PER_ROW);
            let args =
                (first, last, PAGE_BYTES, longest_step, fitting.min(longest_step), ROW_LIMIT);
            let steps: Vec<Vec<Row>> = PAGE.run(redis, &[segment], args).await?;
            steps.into_iter().flatten().collect()
        };
        let Some(largest) = page.iter().map(Row::size).max() else {
            let message = "The buffer changed while it was read. The work is tried again.";
            return Err(Problem::new(Reason::StoreChanged, message));
        };
        self.largest_row = largest.max(1);
        Ok(page)
    }
}
