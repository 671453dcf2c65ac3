//! Commands that consumers have sent and that were refused.
//!
//! A consumer whose command is refused has probably failed at its job, and may still ask for the next. That
//! must acknowledge nothing, on any of its connections to any replica. So before it hears of the refusal,
//! each queue notes its address in Redis. What that address then holds, or takes in the next second, is
//! acknowledged only by `ACK`, and goes back at no cost.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::queue::{Message, Queue};
use crate::api::{Problem, Reason};

/// How far ahead a note in Redis reaches.
pub const REACH: Duration = Duration::from_secs(1);
/// How long status shows a refusal.
const SHOWN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Refusals(Mutex<State>);

#[derive(Default)]
struct State {
    /// When each address was last noted.
    noted: HashMap<IpAddr, Instant>,
    /// What status says, and since when.
    shown: Option<(String, Instant)>,
    last: Option<Instant>,
}

impl Refusals {
    /// Returns once the client at `peer` may be told. `what` continues "A consumer sent", and ends with the fix.
    pub async fn note(&self, peer: IpAddr, what: String, queues: Vec<Queue>) {
        let now = Instant::now();
        {
            let mut state = self.0.lock();
            // A framework sends many kinds of command, and status should not change with each.
            if state.shown.as_ref().is_none_or(|(_, since)| since.elapsed() > SHOWN) {
                state.shown = Some((format!("The consumer at {peer} sent {what}"), now));
            }
            state.last = Some(now);
            state.noted.retain(|_, at| at.elapsed() < REACH * 2);
            if state.noted.get(&peer).is_some_and(|at| at.elapsed() < REACH / 2) {
                return;
            }
        }
        let notes = queues.iter().map(|queue| {
            let (done, outcome) = oneshot::channel();
            queue.send(Message::Refused { peer, done });
            outcome
        });
        join_all(notes).await;
        self.0.lock().noted.insert(peer, now);
    }

    /// When the client at `peer` can next take an element that its last refusal does not reach.
    pub fn clear_at(&self, peer: IpAddr) -> Option<Instant> {
        let clear_at = *self.0.lock().noted.get(&peer)? + REACH + REACH / 10;
        (clear_at > Instant::now()).then_some(clear_at)
    }

    pub fn problem(&self) -> Option<Problem> {
        let state = self.0.lock();
        let (message, _) =
            state.shown.as_ref().filter(|_| state.last.is_some_and(|at| at.elapsed() < SHOWN))?;
        Some(Problem::new(Reason::ConsumerRefused, message.clone()))
    }
}
