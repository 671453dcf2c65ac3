//! What has become of each row of the sealed segment, and what to try next. It is pure.
//!
//! A row's position in its segment never changes, so a range of positions names the same bytes for
//! good. That is what a batch's token rests on.
//!
//! A rejected row may be a bad row, or the sink may take no rows at all. So it is deferred, and counts
//! as bad only if it is rejected again after the sink, unchanged, has taken a later row.

mod dead;
mod replicas;
#[cfg(test)]
mod tests;

use std::ops::Range;

use dead::Dead;
use replicas::Replicas;
use serde::{Deserialize, Serialize};

use super::sink::Attempt;

/// How many rows with no later one may count as bad, between one commit and the next.
pub const BENEFIT_OF_DOUBT: u64 = 3;

/// The state of a buffer. It is stored as JSON, whole, with every change to the segment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// Names this buffer for as long as Redis keeps the ledger.
    pub stream: String,
    /// Names the segment.
    pub segment: String,
    /// The position of the first row that is still in Redis.
    pub start: u64,
    /// Since when the segment's oldest row has waited, in Unix milliseconds.
    pub since: i64,
    /// The rows that the sink has confirmed, in all segments.
    pub committed: u64,
    /// The replicas that must have a batch's record before it is sent.
    #[serde(default)]
    pub replicas: Replicas,
    /// The dead letters.
    #[serde(default)]
    pub dead: Dead,
    /// They follow one another from `start`.
    spans: Vec<Span>,
    /// The schema under which the sink last took rows.
    proven: String,
    /// A row before this position is bad if that schema rejects it.
    vouched: u64,
    /// The rows given the benefit of the doubt since the last commit.
    doubted: u64,
    /// Where the next search among the deferred rows begins.
    #[serde(default)]
    searched: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Span {
    rows: Range<u64>,
    state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    /// Surely not in the sink. No batch crosses from one such span into the next.
    Waiting,
    /// One batch, which may be in the sink.
    Sent(Attempt),
    /// In the sink or in the dead letters.
    Done,
    /// Surely not in the sink, and set aside until it is known whose fault that is.
    Deferred,
}

impl Ledger {
    /// Starts a segment under a new name. The last one must be empty, or is forgotten.
    pub fn open_segment(&mut self, since: i64) {
        if self.stream.is_empty() {
            self.stream = random_name();
        }
        (self.segment, self.since) = (random_name(), since);
        self.spans.clear();
        self.start = 0;
        self.vouched = 0;
        self.searched = 0;
    }

    /// Takes in the rows that Redis has added, given that the segment now has `length`.
    pub fn grow_to(&mut self, length: u64) {
        let (old, new) = (self.end(), self.start + length);
        match self.spans.last_mut() {
            _ if new <= old => {}
            Some(Span { rows, state: State::Waiting }) => rows.end = new,
            _ => self.spans.push(Span { rows: old..new, state: State::Waiting }),
        }
    }

    /// The rows that the segment has in Redis.
    pub fn length(&self) -> u64 {
        self.end() - self.start
    }

    /// The rows that are not yet in the sink or in the dead letters.
    pub fn backlog(&self) -> u64 {
        self.length() - self.count(&State::Done)
    }

    /// The rows that are set aside.
    pub fn deferred(&self) -> u64 {
        self.count(&State::Deferred)
    }

    /// The rows that are in the sink, or are recorded as perhaps being there.
    pub fn committed_or_sent(&self) -> u64 {
        let sent = self.spans.iter().filter(|span| matches!(span.state, State::Sent(_)));
        self.committed + sent.map(|span| size(&span.rows)).sum::<u64>()
    }

    /// Whether any row is due to be tried.
    pub fn has_waiting(&self) -> bool {
        self.count(&State::Waiting) > 0
    }

    /// The batch's name in the sink.
    pub fn token(&self, rows: &Range<u64>) -> String {
        format!("{}-{}-{}", self.segment, rows.start, rows.end)
    }

    /// The first batch that may or may not be in the sink, and its first attempt.
    pub fn first_sent(&self) -> Option<(Range<u64>, Attempt)> {
        self.spans.iter().find_map(|span| match &span.state {
            State::Sent(attempt) => Some((span.rows.clone(), attempt.clone())),
            _ => None,
        })
    }

    /// The rows that the next batch may take. If it `may_skip`, then after some deferred rows it is one
    /// row, twice as far on each time, so that a sink that takes none is found out in few inserts.
    pub fn next(&self, may_skip: bool) -> Option<Range<u64>> {
        let index = self.spans.iter().position(|span| span.state == State::Waiting)?;
        let before = self.spans[..index].last().filter(|span| span.state == State::Deferred);
        let first = &self.spans[index].rows;
        let Some(run) = before.filter(|_| may_skip) else { return Some(first.clone()) };
        let waiting = self.spans[index..].iter().take_while(|span| span.state == State::Waiting);
        let probe = (first.start + size(&run.rows)).min(waiting.last()?.rows.end - 1);
        Some(probe..probe + 1)
    }

    /// The deferred rows, from the first to the last.
    pub fn deferred_range(&self) -> Option<Range<u64>> {
        let deferred = || self.spans.iter().filter(|span| span.state == State::Deferred);
        Some(deferred().next()?.rows.start..deferred().next_back()?.rows.end)
    }

    /// Records a batch ahead of its first attempt. Rows that it passes over are deferred.
    pub fn begin(&mut self, rows: Range<u64>, attempt: Attempt) {
        let first = self.spans.iter().find(|span| span.state == State::Waiting);
        let passed = first.map_or(rows.start, |span| span.rows.start)..rows.start;
        self.set(passed, State::Deferred);
        self.set(rows, State::Sent(attempt));
    }

    /// Changes what is recorded of a batch that may be in the sink.
    pub fn amend(&mut self, rows: Range<u64>, attempt: Attempt) {
        self.set(rows, State::Sent(attempt));
    }

    /// The rows are done: `stored` of them are in the sink, and the others are dead letters.
    pub fn commit(&mut self, rows: Range<u64>, stored: u64) {
        self.committed += stored;
        self.set(rows, State::Done);
    }

    /// The sink has taken the row at `position` under `schema`, so it does not reject every row.
    pub fn prove(&mut self, position: u64, schema: &str) {
        if self.proven != schema {
            (self.proven, self.vouched) = (schema.into(), 0);
        }
        self.doubted = 0;
        self.vouched = self.vouched.max(position);
        self.reconsider();
    }

    /// Whether the row at `position` is bad if `schema` rejects it.
    pub fn vouches(&self, position: u64, schema: &str) -> bool {
        self.proven == schema && position < self.vouched
    }

    /// The rows are not in the sink, and it is not known whose fault that is.
    pub fn defer(&mut self, rows: Range<u64>) {
        self.set(rows, State::Deferred);
    }

    /// The batch is surely not in the sink, through no fault of its rows.
    pub fn withdraw(&mut self, rows: Range<u64>) {
        self.set(rows, State::Waiting);
    }

    /// The sink rejected the batch whole, perhaps for its row at index `culprit`. Its parts are tried.
    pub fn split(&mut self, rows: Range<u64>, culprit: Option<u64>) {
        let culprit = culprit.map(|index| rows.start + index).filter(|at| rows.contains(at));
        let (alone, rest) = culprit.map_or((rows.start, rows.start), |at| (at, at + 1));
        // Halving the rest too keeps many bad rows from each costing an upload of all that follows.
        for cut in [rows.start, alone, rest, rest.midpoint(rows.end), rows.end].windows(2) {
            self.set(cut[0]..cut[1], State::Waiting);
        }
    }

    /// Lets a few deferred rows count as bad although no later row has come, if `schema` has taken
    /// rows before. Returns whether it did.
    pub fn give_benefit_of_doubt(&mut self, schema: &str) -> bool {
        let doubted = self.doubted + self.deferred();
        let given = self.proven == schema && doubted <= BENEFIT_OF_DOUBT;
        if given {
            self.doubted = doubted;
            self.vouched = self.end();
            self.reconsider();
        }
        given
    }

    /// Has the deferred rows tried again, with no verdict on them.
    pub fn reconsider(&mut self) {
        for span in self.spans.iter_mut().filter(|span| span.state == State::Deferred) {
            span.state = State::Waiting;
        }
    }

    /// The same for the next `most` of them, going round. Returns whether those reach to the last.
    pub fn reconsider_some(&mut self, most: u64) -> bool {
        let Some(all) = self.deferred_range() else { return true };
        let mut position = if all.contains(&self.searched) { self.searched } else { all.start };
        let mut left = most;
        for span in self.spans.clone().iter().filter(|span| span.state == State::Deferred) {
            let start = span.rows.start.max(position);
            let rows = start..span.rows.end.min(start + left);
            if !rows.is_empty() {
                left -= size(&rows);
                position = rows.end;
                self.set(rows, State::Waiting);
            }
        }
        self.searched = position;
        position == all.end
    }

    /// Forgets up to `most` rows that are done at the head, and returns how many.
    pub fn trim(&mut self, most: u64) -> u64 {
        let Some(Span { rows, state: State::Done }) = self.spans.first_mut() else { return 0 };
        let trimmed = size(rows).min(most);
        (rows.start, self.start) = (rows.start + trimmed, self.start + trimmed);
        self.spans.retain(|span| !span.rows.is_empty());
        trimmed
    }

    /// Forgets up to `most` rows at the tail. Returns how many, and whether they are yet to be stored.
    /// No batch may be unresolved.
    pub fn cut_tail(&mut self, most: u64) -> Option<(u64, bool)> {
        let Span { rows, state } = self.spans.last_mut()?;
        let cut = (size(rows).min(most), *state != State::Done);
        rows.end -= cut.0;
        self.spans.retain(|span| !span.rows.is_empty());
        // Other rows may come to stand at these positions, and must not inherit their tokens.
        (self.segment, self.vouched) = (random_name(), 0);
        Some(cut)
    }

    fn end(&self) -> u64 {
        self.spans.last().map_or(self.start, |span| span.rows.end)
    }

    fn count(&self, state: &State) -> u64 {
        self.spans.iter().filter(|span| span.state == *state).map(|span| size(&span.rows)).sum()
    }

    fn set(&mut self, rows: Range<u64>, state: State) {
        if rows.is_empty() {
            return;
        }
        let within = |from: u64, to: u64| {
            let clipped = self.spans.iter().map(move |span| Span {
                rows: span.rows.start.max(from)..span.rows.end.min(to),
                state: span.state.clone(),
            });
            clipped.filter(|span| !span.rows.is_empty())
        };
        let (before, after) = (within(0, rows.start), within(rows.end, u64::MAX));
        self.spans = before.chain([Span { rows, state }]).chain(after).collect();
        self.spans.dedup_by(|next, last| {
            let merge =
                next.state == last.state && matches!(last.state, State::Done | State::Deferred);
            if merge {
                last.rows.end = next.rows.end;
            }
            merge
        });
    }
}

fn size(rows: &Range<u64>) -> u64 {
    rows.end - rows.start
}

fn random_name() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
