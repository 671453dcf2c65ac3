//! Whose fault a rejected row is, and the search for good rows among rejected ones. It is pure.
//!
//! This is what a worker remembers between tries. The ledger has what must outlive it.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::{
    fault::Fault,
    ledger::{BENEFIT_OF_DOUBT, Ledger},
    screen::Screened,
};

/// After so many lone rows in a row that the sink rejects, rows are passed over. That gives up their
/// order, so a flusher that keeps it waits for the larger number.
const PATIENCE: u32 = 4;
const PATIENCE_IN_ORDER: u32 = 100;
/// How many deferred rows are tried again before each pause, while some have been passed over, and then.
const SEARCHED_ROWS: u64 = 500;
const RECHECKED_ROWS: u64 = 25;

/// What the sink's rejections have shown so far.
#[derive(Default)]
pub struct Search {
    /// The segment and the schema that the deferred rows were rejected in.
    segment: String,
    schema: String,
    /// Why rows were last deferred.
    last_fault: Option<Fault>,
    /// Rows that were deferred before the sink took a later one.
    overtaken: Range<u64>,
    /// The lone rows that the sink has rejected since the last commit.
    refusals: u32,
    /// Whether some deferred rows may never have been tried.
    has_passed_over: bool,
    /// Whether newer rows have been fetched, and deferred ones tried again, since the last commit or pause.
    has_extended: bool,
    has_searched: bool,
}

/// How a batch ends, by the indexes of its rows.
pub struct Ending {
    /// The rows before this are in the sink, or become dead letters.
    pub done: u32,
    /// The rows from there to this are deferred, and any after it are tried again.
    deferred: u32,
}

impl Ending {
    /// Records the end of `batch`, which starts at `start`. `proof` is the schema that took its good
    /// rows, or None if only a person says that they are stored.
    pub fn record(&self, ledger: &mut Ledger, start: u64, batch: &Screened, proof: Option<&str>) {
        let position = |index: u32| start + u64::from(index);
        let stored = proof.map_or(0, |_| batch.good().into());
        // Rows that are done may have been trimmed by now.
        ledger.commit(start.max(ledger.start)..position(self.done), stored);
        if let Some((index, schema)) = batch.last_good().zip(proof) {
            ledger.prove(position(index), schema);
        }
        ledger.defer(position(self.done)..position(self.deferred));
        ledger.withdraw(position(self.deferred)..position(batch.rows));
    }
}

/// What to do when only deferred rows are left.
pub enum Step {
    /// Store the ledger, in which some are due again.
    Retry,
    /// Fetch newer rows, since one that lands would show that the deferred ones are bad.
    Extend,
    /// Pause, and tell a person of this.
    GiveUp(Option<Fault>),
}

impl Search {
    /// Begins again after a pause.
    pub fn resume(&mut self) {
        self.refusals = 0;
        self.has_extended = false;
        self.has_searched = false;
    }

    /// Takes in the sink's `schema`. Returns whether the deferred rows were judged by another.
    pub fn meet(&mut self, ledger: &Ledger, schema: &str) -> bool {
        let is_new = self.segment != ledger.segment || self.schema != schema;
        if is_new {
            let (segment, schema) = (ledger.segment.clone(), schema.to_owned());
            *self = Self { segment, schema, ..Self::default() };
        }
        is_new && ledger.deferred() > 0
    }

    /// The rows that the next batch may take.
    pub fn next(&mut self, ledger: &Ledger, keeps_order: bool) -> Option<Range<u64>> {
        let patience = if keeps_order { PATIENCE_IN_ORDER } else { PATIENCE };
        let next = ledger.next(self.refusals >= patience && !self.has_searched)?;
        self.has_passed_over |= ledger.next(false)?.start < next.start;
        Some(next)
    }

    /// Notes that the sink has rejected a batch of one row.
    pub fn refused(&mut self) {
        self.refusals += 1;
    }

    /// Decides how the batch at `start` ends. A bad row becomes a dead letter only if `schema` has taken
    /// a later one, or if no table could take it. If an outage could explain its fault, the later row must
    /// also have landed after it first failed.
    pub fn end(&mut self, ledger: &Ledger, start: u64, batch: &Screened, schema: &str) -> Ending {
        let last_good = batch.last_good();
        if last_good.is_some() {
            self.resume();
            if let Some(deferred) = ledger.deferred_range().filter(|rows| rows.start < start) {
                self.overtaken = deferred.start..deferred.end.min(start);
            }
        }
        let mut in_doubt = batch.bad.iter().filter(|bad| {
            let position = start + u64::from(bad.index);
            let is_vouched = ledger.vouches(position, schema)
                && (!bad.fault.may_be_outage() || self.overtaken.contains(&position));
            let is_decided = bad.index < batch.lettered || bad.fault.is_malformed();
            !(Some(bad.index) < last_good || is_decided || is_vouched)
        });
        let Some(first) = in_doubt.next() else {
            return Ending { done: batch.rows, deferred: batch.rows };
        };
        self.last_fault = Some(first.fault.clone());
        // The few that may get the benefit of the doubt must not take malformed rows along.
        let are_few = (in_doubt.count() as u64) < BENEFIT_OF_DOUBT;
        Ending { done: first.index, deferred: if are_few { first.index + 1 } else { batch.rows } }
    }

    /// Only deferred rows are left. Either they are bad, or the sink takes no rows at all.
    pub fn step(&mut self, ledger: &mut Ledger) -> Step {
        if ledger.give_benefit_of_doubt(&self.schema) {
            Step::Retry
        } else if !std::mem::replace(&mut self.has_extended, true) {
            Step::Extend
        } else if !std::mem::replace(&mut self.has_searched, true) {
            let rows = if self.has_passed_over { SEARCHED_ROWS } else { RECHECKED_ROWS };
            if ledger.reconsider_some(rows) {
                self.has_passed_over = false;
            }
            Step::Retry
        } else {
            Step::GiveUp(self.last_fault.clone())
        }
    }
}
