//! What one queue's task holds in Redis, and what it has yet to tell Redis of that.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};

use super::exchange::{Answer, Exchange, HoldId, PLACE_BITS};

/// The most of each kind of change in one script.
const STEP: usize = 1000;
pub const EXPIRED: &str = "ERR the hold has expired, and the element has gone back to its queue";

/// Tells a client what came of its `ACK`, `NACK` or `EXTEND`.
pub type Done = oneshot::Sender<Result<(), String>>;

#[derive(Default)]
pub struct Holds {
    /// When each goes back unless it is acknowledged.
    live: BTreeMap<HoldId, Instant>,
    /// These stay until Redis has confirmed them.
    acks: VecDeque<(HoldId, Option<Done>)>,
    returns: BTreeMap<HoldId, (bool, Option<Done>)>,
    renewals: VecDeque<HoldId>,
    void: Option<u64>,
}

fn tell(done: Option<Done>, outcome: Result<(), &str>) {
    // The client may have gone.
    let _ = done.map(|done| done.send(outcome.map_err(str::to_owned)));
}

impl Holds {
    pub fn count(&self) -> usize {
        self.live.len()
    }

    pub fn has_news(&self) -> bool {
        !(self.acks.is_empty()
            && self.returns.is_empty()
            && self.renewals.is_empty()
            && self.void.is_none())
    }

    pub fn add(&mut self, id: HoldId, timeout: Duration) {
        self.live.insert(id, Instant::now() + timeout);
    }

    pub fn ack(&mut self, id: HoldId, done: Option<Done>) {
        match self.live.remove(&id) {
            Some(_) => self.acks.push_back((id, done)),
            None => tell(done, Err(EXPIRED)),
        }
    }

    pub fn extend(&mut self, id: HoldId, timeout: Duration, done: Done) {
        tell(
            Some(done),
            self.live.get_mut(&id).map(|due| *due = Instant::now() + timeout).ok_or(EXPIRED),
        );
    }

    pub fn give_back(&mut self, id: HoldId, delivered: bool, done: Option<Done>) {
        match self.live.remove(&id) {
            Some(_) => drop(self.returns.insert(id, (delivered, done))),
            None => tell(done, Err(EXPIRED)),
        }
    }

    pub fn give_back_overdue(&mut self) {
        let now = Instant::now();
        self.returns.extend(
            self.live.extract_if(.., |_, due| *due <= now).map(|(id, _)| (id, (true, None))),
        );
    }

    pub fn renew_all(&mut self) {
        self.renewals = self.live.keys().copied().collect();
    }

    /// The next changes to send. Nothing may be taken or reaped unless the second value is true, since
    /// changes are left that must come first.
    pub fn next(&self) -> (Exchange, bool) {
        let exchange = Exchange {
            acks: self.acks.iter().take(STEP).map(|(id, _)| *id).collect(),
            returns: self
                .returns
                .iter()
                .rev()
                .take(STEP)
                .map(|(id, (delivered, _))| (*id, *delivered))
                .collect(),
            renewals: self.renewals.iter().take(STEP).copied().collect(),
            void: self.void,
            ..Exchange::default()
        };
        (exchange, self.acks.len().max(self.returns.len()).max(self.renewals.len()) <= STEP)
    }

    pub fn confirm(&mut self, sent: &Exchange, answer: &Answer) {
        for ((_, done), was_held) in self.acks.drain(..sent.acks.len()).zip(&answer.acked) {
            tell(done, was_held.then_some(()).ok_or(EXPIRED));
        }
        for (_, done) in sent.returns.iter().filter_map(|(id, _)| self.returns.remove(id)) {
            tell(done, Ok(()));
        }
        for index in &answer.lost {
            self.live.remove(&sent.renewals[*index]);
        }
        self.renewals.drain(..sent.renewals.len());
        self.void = None;
    }

    /// Has whatever `sent` may have taken go back, at no cost.
    pub fn undo(&mut self, sent: &Exchange) {
        if let Some(take) = sent.take {
            self.void = Some(take.number);
            self.returns.extend(
                (0..take.count as u64)
                    .map(|place| (take.number << PLACE_BITS | place, (false, None))),
            );
        }
    }

    /// Tells clients that Redis has not confirmed their word. It is still sent until Redis does.
    pub fn apologize(&mut self, error: &str) {
        let waiting = self
            .acks
            .iter_mut()
            .map(|it| &mut it.1)
            .chain(self.returns.values_mut().map(|it| &mut it.1));
        waiting.for_each(|done| tell(done.take(), Err(error)));
    }
}
