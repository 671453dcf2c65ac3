//! What one queue's task holds in Redis, and what it has yet to tell Redis of that.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};

use super::exchange::{Answer, Exchange, Found, HoldId, PLACE_BITS, RefusalList, Search};

/// The most of each kind of change in one script. Some services take 3,999 arguments at most.
const STEP: usize = 500;

/// Tells a client whether the hold that it named was there, or the error to reply with.
pub type Done = oneshot::Sender<Result<bool, String>>;

/// How a hold ended, if not by the word of the connection that took it.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It went back at `ackTimeout`.
    Lapsed,
    /// Another connection settled it, or another gateway restored it.
    Gone,
}

/// Where the connection that took an element can see that.
pub type Fate = Arc<OnceLock<Ending>>;

/// Who took an element, and when on Redis's clock.
#[derive(Clone, Copy)]
pub struct Taker {
    pub peer: IpAddr,
    pub at: u64,
}

struct Hold {
    /// When it goes back unless it is acknowledged.
    due: Instant,
    taker: Taker,
    /// Whether its consumer may have given its pop up.
    is_doubtful: bool,
    fate: Fate,
}

struct Ack {
    id: HoldId,
    /// Set if its consumer has only asked for more.
    implied_by: Option<Taker>,
    done: Option<Done>,
}

#[derive(Default)]
struct Return {
    /// Set if it costs a delivery.
    charged_for: Option<Taker>,
    done: Option<Done>,
}

#[derive(Default)]
pub struct Holds {
    live: BTreeMap<HoldId, Hold>,
    /// These stay until Redis has confirmed them.
    acks: VecDeque<Ack>,
    returns: BTreeMap<HoldId, Return>,
    renewals: VecDeque<HoldId>,
    void: Option<u64>,
    refused: VecDeque<(IpAddr, Option<Done>)>,
    /// These are sent once, since a second could settle an equal element.
    searches: VecDeque<(Search, Option<Done>)>,
    /// How many were live after the last renewal.
    renewed: usize,
    /// The version of Redis's list of refusals, and until when each address's reaches.
    refusals_version: u64,
    refusals: HashMap<IpAddr, u64>,
}

fn tell(done: Option<Done>, outcome: Result<bool, &str>) {
    // The client may have gone.
    let _ = done.map(|done| done.send(outcome.map_err(str::to_owned)));
}

impl Holds {
    pub fn count(&self) -> usize {
        self.live.len()
    }

    pub fn has_news(&self) -> bool {
        self.backlog() > 0 || !self.searches.is_empty() || self.void.is_some()
    }

    fn backlog(&self) -> usize {
        self.acks.len().max(self.returns.len()).max(self.renewals.len()).max(self.refused.len())
    }

    pub fn add(&mut self, id: HoldId, taker: Taker, timeout: Duration) -> Fate {
        let fate = Fate::default();
        self.live.insert(
            id,
            Hold { due: Instant::now() + timeout, taker, is_doubtful: false, fate: fate.clone() },
        );
        fate
    }

    pub fn ack(&mut self, id: HoldId, is_implied: bool, done: Option<Done>) {
        match self.live.remove(&id) {
            Some(hold) => {
                self.acks.push_back(Ack { id, implied_by: is_implied.then_some(hold.taker), done })
            }
            None => tell(done, Ok(false)),
        }
    }

    pub fn extend(&mut self, id: HoldId, timeout: Duration, done: Option<Done>) {
        tell(
            done,
            Ok(self.live.get_mut(&id).map(|hold| hold.due = Instant::now() + timeout).is_some()),
        );
    }

    pub fn give_back(&mut self, id: HoldId, delivered: bool, done: Option<Done>) {
        match self.live.remove(&id) {
            Some(hold) => drop(
                self.returns
                    .insert(id, Return { charged_for: delivered.then_some(hold.taker), done }),
            ),
            None => tell(done, Ok(false)),
        }
    }

    pub fn doubt(&mut self, id: HoldId) {
        self.live.entry(id).and_modify(|hold| hold.is_doubtful = true);
    }

    pub fn search(&mut self, search: Search, done: Done) {
        self.searches.push_back((search, Some(done)));
    }

    pub fn note_refusal(&mut self, peer: IpAddr, done: Done) {
        self.refused.push_back((peer, Some(done)));
    }

    pub fn give_back_overdue(&mut self) {
        let now = Instant::now();
        for (id, hold) in self.live.extract_if(.., |_, hold| hold.due <= now) {
            let _ = hold.fate.set(Ending::Lapsed);
            self.returns.insert(
                id,
                Return { charged_for: (!hold.is_doubtful).then_some(hold.taker), done: None },
            );
        }
    }

    /// Only a renewal shows which holds other replicas have settled, so many new ones call for one.
    pub fn have_piled_up(&self) -> bool {
        self.renewals.is_empty() && self.live.len() > 2 * self.renewed + 2000
    }

    pub fn renew_all(&mut self) {
        self.renewals = self.live.keys().copied().collect();
    }

    /// The next changes to send. Nothing may be taken or reaped unless the second value is true, since
    /// changes are left that must come first.
    pub fn next(&mut self) -> (Exchange, bool) {
        self.heed_refusals();
        let is_caught_up = self.backlog() <= STEP;
        let searches = self.searches.iter().take(if is_caught_up { STEP } else { 0 });
        let exchange = Exchange {
            acks: self.acks.iter().take(STEP).map(|ack| ack.id).collect(),
            returns: self
                .returns
                .iter()
                .rev()
                .take(STEP)
                .map(|(id, it)| (*id, it.charged_for.is_some()))
                .collect(),
            renewals: self.renewals.iter().take(STEP).copied().collect(),
            searches: searches.map(|(search, _)| search.clone()).collect(),
            refused: self.refused.iter().take(STEP).map(|(peer, _)| *peer).collect(),
            refusals_version: Some(self.refusals_version),
            void: self.void,
            ..Exchange::default()
        };
        (exchange, is_caught_up)
    }

    /// What a consumer held when it was refused is neither acknowledged by asking for more, nor charged.
    fn heed_refusals(&mut self) {
        if self.refusals.is_empty() {
            return;
        }
        let was_refused = |taker: &Option<Taker>| {
            taker.is_some_and(|taker| {
                self.refusals.get(&taker.peer).is_some_and(|until| taker.at <= *until)
            })
        };
        for given in
            self.returns.values_mut().rev().take(STEP).filter(|it| was_refused(&it.charged_for))
        {
            given.charged_for = None;
        }
        self.acks.retain_mut(|ack| {
            let stands = !was_refused(&ack.implied_by);
            if !stands {
                self.returns.insert(ack.id, Return { charged_for: None, done: ack.done.take() });
            }
            stands
        });
    }

    /// Takes in an answer that says only who has been refused. Nothing else of `sent` was done.
    pub fn learn(&mut self, sent: &Exchange, list: RefusalList) {
        self.refused.drain(..sent.refused.len()).for_each(|(_, done)| tell(done, Ok(true)));
        // Redis forgets a refusal long before the holds that it concerns need end.
        let takers = self.live.values().map(|hold| hold.taker);
        let takers = takers.chain(self.acks.iter().filter_map(|it| it.implied_by));
        let oldest = takers
            .chain(self.returns.values().filter_map(|it| it.charged_for))
            .map(|it| it.at)
            .min();
        self.refusals.retain(|_, until| oldest.is_some_and(|oldest| oldest <= *until));
        self.refusals.extend(list.reaches);
        self.refusals_version = list.version;
    }

    pub fn confirm(&mut self, sent: &Exchange, answer: &Answer, timeout: Duration) {
        for (ack, was_held) in self.acks.drain(..sent.acks.len()).zip(&answer.acked) {
            tell(ack.done, Ok(*was_held));
        }
        for ((id, _), was_held) in sent.returns.iter().zip(&answer.returned) {
            tell(self.returns.remove(id).and_then(|it| it.done), Ok(*was_held));
        }
        let searches: Vec<_> = self.searches.drain(..answer.found.len()).collect();
        for ((_, done), found) in searches.into_iter().zip(&answer.found) {
            tell(
                done,
                match found {
                    Found::One => Ok(true),
                    Found::None => Ok(false),
                    Found::Several => Err(
                        "ERR several consumers hold an equal element: under NextPop, settle it on the connection that took it",
                    ),
                },
            );
        }
        let lost = answer.lost.iter().map(|index| &sent.renewals[*index]);
        for hold in lost.chain(&answer.settled).filter_map(|id| self.live.remove(id)) {
            let _ = hold.fate.set(Ending::Gone);
        }
        answer.extended.iter().for_each(|id| self.extend(*id, timeout, None));
        self.renewals.drain(..sent.renewals.len());
        self.renewed = if sent.renewals.is_empty() {
            self.renewed.min(self.live.len())
        } else {
            self.live.len()
        };
        self.void = None;
    }

    /// Has whatever `sent` may have taken go back, at no cost.
    pub fn undo(&mut self, sent: &Exchange) {
        if let Some(take) = sent.take {
            self.void = Some(take.number);
            self.take_back((0..take.count as u64).map(|place| take.number << PLACE_BITS | place));
        }
    }

    /// Has elements that reached no consumer go back, at no cost.
    pub fn take_back(&mut self, ids: impl Iterator<Item = HoldId>) {
        for id in ids {
            self.live.remove(&id);
            self.returns.insert(id, Return::default());
        }
    }

    /// Tells clients that Redis has not confirmed their word. But for searches, it is still sent until Redis does.
    pub fn apologize(&mut self, error: &str) {
        let waiting = self.acks.iter_mut().map(|it| &mut it.done);
        let waiting = waiting.chain(self.returns.values_mut().map(|it| &mut it.done));
        let waiting = waiting.chain(self.searches.iter_mut().map(|(_, done)| done));
        waiting
            .chain(self.refused.iter_mut().map(|(_, done)| done))
            .for_each(|done| tell(done.take(), Err(error)));
    }

    /// Call this only while no exchange is under way.
    pub fn drop_searches(&mut self) {
        self.searches.clear();
    }
}
