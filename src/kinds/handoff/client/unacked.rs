//! The elements that one connection holds.

use std::collections::VecDeque;

use crate::kinds::handoff::{
    exchange::HoldId,
    holds::Fate,
    queue::{Message, Queue},
};

/// An element that has been delivered.
pub struct Held {
    pub queue: Queue,
    pub id: HoldId,
    pub digest: u128,
    pub fate: Fate,
    /// How many bytes had come from the client when it went out. No earlier request acknowledges it.
    pub sent_at: u64,
}

/// What is left in it when it is dropped goes back.
#[derive(Default)]
pub struct Unacked {
    pub elements: VecDeque<Held>,
}

impl Unacked {
    /// Lets go of those from `first` to before `end`, with one message to each queue so that their order is kept.
    pub fn let_go(
        &mut self,
        first: usize,
        end: usize,
        mut message: impl FnMut(Vec<HoldId>) -> Message,
    ) {
        let mut rest: Vec<_> = self.elements.drain(first..end).collect();
        while let Some(queue) = rest.first().map(|held| held.queue.clone()) {
            queue.send(message(
                rest.extract_if(.., |held| held.queue.is(&queue)).map(|held| held.id).collect(),
            ));
        }
    }

    /// How many had gone out before the request that starts at `start` began to come.
    pub fn seen_before(&self, start: u64) -> usize {
        self.elements.partition_point(|held| held.sent_at <= start)
    }

    /// Forgets the oldest holds while they have ended, or with `thoroughly` all that have.
    pub fn forget_ended(&mut self, thoroughly: bool) {
        while self.elements.pop_front_if(|held| held.fate.get().is_some()).is_some() {}
        if thoroughly {
            self.elements.retain(|held| held.fate.get().is_none());
        }
    }

    pub fn holds_any(&self) -> bool {
        self.elements.iter().rev().any(|held| held.fate.get().is_none())
    }
}

impl Drop for Unacked {
    fn drop(&mut self) {
        self.let_go(0, self.elements.len(), |ids| Message::Return {
            ids,
            delivered: true,
            done: None,
        });
    }
}
