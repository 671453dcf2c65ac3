//! `ACK`, `NACK` and `EXTEND`, and what a client acknowledges as it leaves.

use futures::future::join_all;
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_128;

use super::{Client, Failure, STOPPING, unacked::Held};
use crate::{
    api::queue_handoff::Ack,
    kinds::handoff::{
        exchange::Search,
        holds::{Done, Ending},
        parse::{self, Command, Verdict},
        queue::{Message, Queue},
        wire::Closed,
    },
    store::redis::Stream,
};

const LAPSED: &str = "ERR the hold has expired, and the element has gone back to its queue";
const NOT_HELD: &str =
    "ERR no consumer holds that element: it is settled, or has gone back to its queue";

impl<S: Stream> Client<'_, S> {
    /// The connection's own hold on `element` comes first. If that has lapsed, the element may be with its
    /// next consumer, and is left alone. Without one, any connection's on any replica will do.
    pub(super) async fn settle(
        &mut self,
        verdict: Verdict,
        key: &[u8],
        element: &[u8],
    ) -> Result<(), Failure> {
        let digest = xxh3_128(element);
        let own = |ending: Option<Ending>| {
            let is_it = |held: &Held| {
                held.digest == digest
                    && held.queue.name.as_bytes() == key
                    && held.fate.get().copied() == ending
            };
            self.unacked.elements.iter().position(is_it)
        };
        if let Some(index) = own(None).or_else(|| own(Some(Ending::Lapsed))) {
            let Held { queue, id, fate, .. } = &self.unacked.elements[index];
            let (queue, id, fate) = (queue.clone(), *id, fate.clone());
            if verdict != Verdict::Extend {
                self.unacked.elements.remove(index);
            }
            let message = |done| match verdict {
                Verdict::Ack => Message::Ack { ids: vec![id], is_implied: false, done: Some(done) },
                Verdict::Nack => {
                    Message::Return { ids: vec![id], delivered: true, done: Some(done) }
                }
                Verdict::Extend => Message::Extend { id, done },
            };
            if ask(&queue, message).await? {
                self.reply.status("OK");
                return Ok(());
            } else if fate.get() == Some(&Ending::Lapsed) {
                return Err(LAPSED.into());
            }
        }
        let (queue, search) =
            (self.gateway.queue(key).ok_or(NOT_HELD)?, Search::new(verdict, element));
        if !ask(&queue, |done| Message::Search { search, done }).await? {
            return Err(NOT_HELD.into());
        }
        self.reply.status("OK");
        Ok(())
    }

    /// Under `NextPop`, saying goodbye acknowledges as asking for more does.
    pub(super) async fn quit(&mut self, start: u64) -> Failure {
        if self.gateway.settings.borrow().ack == Ack::NextPop {
            let mut outcomes = Vec::new();
            self.unacked.let_go(0, self.unacked.seen_before(start), |ids| {
                let (done, outcome) = oneshot::channel();
                outcomes.push(outcome);
                Message::Ack { ids, is_implied: true, done: Some(done) }
            });
            join_all(outcomes).await;
        }
        self.reply.status("OK");
        Closed(None).into()
    }

    /// A client may send its last `ACK`s and close without waiting for the replies.
    pub(super) async fn honour_last_acks(&mut self) {
        let said = self.reply.bytes.len();
        while self.login_permit.is_none()
            && !self.relay.is_in_transaction
            && let Ok(Some(request)) = self.wire.buffered()
        {
            if let Ok(Command::Settle { verdict: Verdict::Ack, key, element }) =
                parse::parse(&request.words())
            {
                let _ = self.settle(Verdict::Ack, key, element).await;
            }
        }
        self.reply.bytes.truncate(said);
    }
}

/// Whether the hold that `message` is about was there.
async fn ask(queue: &Queue, message: impl FnOnce(Done) -> Message) -> Result<bool, Failure> {
    let (done, outcome) = oneshot::channel();
    queue.send(message(done));
    Ok(outcome.await.map_err(|_| STOPPING)??)
}
