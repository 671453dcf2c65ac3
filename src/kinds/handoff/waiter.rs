//! One blocked pop. A queue must claim it before taking anything for it, so only one ever does.

use std::{net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    exchange::HoldId,
    holds::Fate,
    parse::End,
    queue::{Message, Queue},
};

/// How long a queue keeps later waiters back for one that another queue has claimed.
const COURTESY: Duration = Duration::from_millis(50);

pub struct Waiter {
    pub end: End,
    pub count: usize,
    pub came: Instant,
    pub peer: IpAddr,
    /// Whether it waits on one queue only.
    pub is_single: bool,
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    claimed: Option<Instant>,
    /// How many times a queue has been found to have nothing for it.
    misses: usize,
    is_over: bool,
    outcome: Option<Outcome>,
}

/// Elements, or the error to reply with.
pub type Outcome = Result<Parcel, String>;

/// Elements that are held for a waiter. If it is dropped before they are delivered, they go back.
pub struct Parcel {
    pub queue: Queue,
    pub items: Vec<Item>,
}

pub struct Item {
    pub id: HoldId,
    pub element: Vec<u8>,
    /// Empty unless it is from a sorted set.
    pub score: String,
    pub fate: Fate,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if !self.items.is_empty() {
            self.queue.send(Message::Return {
                ids: self.items.iter().map(|item| item.id).collect(),
                delivered: false,
                done: None,
            });
        }
    }
}

pub enum Claim {
    Won,
    /// Another queue has it, and should know in a moment whether it can serve it.
    Contended,
    /// It is gone, or another queue has been stuck with it for a while.
    Skip,
}

impl Waiter {
    pub fn ticket(end: End, count: usize, is_single: bool, peer: IpAddr) -> Ticket {
        Ticket(Arc::new(Self {
            end,
            count,
            came: Instant::now(),
            is_single,
            peer,
            state: Mutex::default(),
            news: Notify::new(),
        }))
    }

    pub fn is_over(&self) -> bool {
        self.state.lock().is_over
    }

    pub fn claim(&self) -> Claim {
        match &mut *self.state.lock() {
            State { is_over: true, .. } => Claim::Skip,
            State { claimed: Some(since), .. } if since.elapsed() > COURTESY => Claim::Skip,
            State { claimed: Some(_), .. } => Claim::Contended,
            State { claimed, .. } => {
                *claimed = Some(Instant::now());
                Claim::Won
            }
        }
    }

    pub fn unclaim(&self) {
        self.state.lock().claimed = None;
        self.news.notify_one();
    }

    pub fn miss(&self) {
        self.state.lock().misses += 1;
        self.news.notify_one();
    }

    /// Ends the wait, unless it is over.
    pub fn end(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        if !state.is_over {
            state.is_over = true;
            state.outcome = Some(outcome);
            self.news.notify_one();
        }
    }
}

/// The client's side of a waiter. Dropping it takes the waiter off every queue at once.
pub struct Ticket(Arc<Waiter>);

impl Ticket {
    /// Waits on `queues`. None means that the time ran out, and each was then seen to have nothing.
    pub async fn wait(&self, queues: &[Queue], timeout: Option<Duration>) -> Option<Outcome> {
        let started = Instant::now();
        let expiry = timeout.and_then(|timeout| started.checked_add(timeout));
        let mut misses = 0;
        for is_first in [true, false] {
            for queue in queues {
                queue.send(Message::Check { waiter: self.0.clone(), is_first });
                misses += 1;
                if let Some(outcome) = self.until(|state| state.misses >= misses).await {
                    return Some(outcome);
                }
            }
            match expiry {
                _ if !is_first => {}
                None => return self.until(|_| false).await,
                Some(expiry) => {
                    if let Ok(outcome) =
                        tokio::time::timeout_at(expiry, self.until(|_| false)).await
                    {
                        return outcome;
                    }
                }
            }
        }
        let withdraw = |state: &mut State| {
            state.is_over = state.claimed.is_none();
            state.is_over
        };
        self.until(withdraw).await
    }

    /// Waits for an outcome, or until `enough`.
    async fn until(&self, mut enough: impl FnMut(&mut State) -> bool) -> Option<Outcome> {
        loop {
            {
                let mut state = self.0.state.lock();
                if state.outcome.is_some() || enough(&mut state) {
                    return state.outcome.take();
                }
            }
            self.0.news.notified().await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.is_over, state.outcome) = (true, None);
    }
}
