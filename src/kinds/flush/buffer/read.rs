//! Reading a batch's rows, a bounded page at a time.

use std::ops::Range;

use super::Buffer;
use crate::{
    api::{Problem, Reason},
    kinds::flush::rows::Row,
    store::redis::{Script, WhenFull},
};

static PAGE: Script = Script::new(WhenFull::Run, "", include_str!("page.lua"));

/// A longer row is a dead letter. A batch that is sent again must hold the same rows, so no spec
/// changes this.
pub const ROW_LIMIT: u64 = 8 << 20;
/// A page of this size keeps Redis for a millisecond or two.
const PAGE_BYTES: u64 = 512 << 10;
const PAGE_ROWS: u64 = 2000;

impl Buffer {
    /// The rows at `positions`, as many as fit in `max_bytes`, and one at least.
    ///
    /// They are the segment's own only if a write succeeds afterwards.
    pub async fn read(
        &mut self,
        positions: Range<u64>,
        max_bytes: u64,
    ) -> Result<Vec<Row>, Problem> {
        let segment = [self.context.config.keys.segment.as_bytes()];
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut offsets = positions.start - self.ledger.start..positions.end - self.ledger.start;
        while !offsets.is_empty() && bytes < max_bytes {
            let last = offsets.end.min(offsets.start + self.page_rows) - 1;
            let args = (offsets.start, last, (2 * PAGE_BYTES).min(max_bytes - bytes), ROW_LIMIT);
            let page: Vec<Row> = PAGE.run(&self.context.redis, &segment, args).await?;
            if page.is_empty() {
                let message = "The buffer changed while it was read. The work is tried again.";
                return Err(Problem::new(Reason::StoreChanged, message));
            }
            let (count, size) =
                (page.len() as u64, page.iter().flatten().map(Vec::len).sum::<usize>());
            let in_redis =
                size as u64 + ROW_LIMIT * page.iter().filter(|row| row.is_none()).count() as u64;
            self.page_rows =
                (PAGE_BYTES * count / in_redis.max(1)).clamp(1, PAGE_ROWS.min(8 * self.page_rows));
            (offsets.start, bytes) = (offsets.start + count, bytes + size as u64);
            rows.extend(page);
        }
        if bytes > max_bytes && rows.len() > 1 {
            rows.pop();
        }
        Ok(rows)
    }
}
