//! The elements that one connection holds.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{
    exchange::HoldId,
    queue::{Message, Queue},
};

/// An element that has been delivered.
pub struct Held {
    pub queue: Queue,
    pub id: HoldId,
    pub digest: u128,
    pub due: Instant,
    /// How many bytes had come from the client when it went out. No earlier request acknowledges it.
    pub sent_at: u64,
}

/// What is left in it when it is dropped goes back.
#[derive(Default)]
pub struct Unacked {
    pub elements: VecDeque<Held>,
}

impl Unacked {
    /// Lets go of the first `count`, with one message to each queue so that their order is kept.
    pub fn let_go(&mut self, count: usize, message: impl Fn(Vec<HoldId>) -> Message) {
        let mut rest: Vec<_> = self.elements.drain(..count).collect();
        while let Some(queue) = rest.first().map(|held| held.queue.clone()) {
            queue.send(message(
                rest.extract_if(.., |held| held.queue.is(&queue)).map(|held| held.id).collect(),
            ));
        }
    }
}

impl Drop for Unacked {
    fn drop(&mut self) {
        self.let_go(self.elements.len(), |ids| Message::Return {
            ids,
            delivered: true,
            done: None,
        });
    }
}
