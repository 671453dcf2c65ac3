//! Blocking pops.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use xxhash_rust::xxh3::xxh3_128;

use super::{Client, Failure, STOPPING, unacked::Held};
use crate::{
    api::queue_handoff::Ack,
    kinds::handoff::{
        parse::Pop,
        pass_through::PassThrough,
        queue::{Message, Queue},
        waiter::{Parcel, Waiter},
    },
    store::redis::Stream,
};

const HOLD_LIMIT: usize = 10_000;
/// How often a pop that also names queues looks at the keys that are not.
const POLL: Duration = Duration::from_millis(100);
const OVERTAKEN: &str = "ERR a later pop on this connection takes this one's place: give each loop a connection of its own, or give pops a timeout";

impl<S: Stream> Client<'_, S> {
    pub(super) async fn pop(&mut self, pop: Pop<'_>, start: u64) -> Result<(), Failure> {
        let was_skipping = std::mem::take(&mut self.is_skipping);
        let unlisted = pop.keys.iter().find(|key| self.gateway.queue(key).is_none());
        if let (Some(key), None) = (unlisted, &self.gateway.pass_through) {
            let key = key[..key.len().min(128)].escape_ascii().to_string();
            let what = format!(
                "a pop on '{key}', which the gateway refused. Add that key to queues, or set passThrough."
            );
            Box::pin(self.note_refusal(what)).await;
            return Err(format!("ERR '{key}' is not in this gateway's spec.queues").into());
        }
        let is_next_pop = self.gateway.settings.borrow().ack == Ack::NextPop;
        self.make_room(is_next_pop, start)?;
        if was_skipping && self.wire.has_pop_waiting() {
            return self.skip(pop);
        }
        if let Some(clear_at) = self.gateway.refusals.clear_at(self.peer).filter(|_| is_next_pop) {
            Box::pin(sleep_until(clear_at)).await;
        }

        let said = self.reply.bytes.len();
        let parcel = match (unlisted, &self.gateway.pass_through) {
            (Some(_), Some(pass_through)) => {
                Box::pin(self.wait_on_both_kinds(pass_through, pop)).await?
            }
            _ => self.wait(pop).await?,
        };
        let Some(parcel) = parcel else {
            if self.reply.bytes.len() == said {
                self.reply.null('*');
            }
            return Ok(());
        };
        // A client that has given a pop up sends the next, and throws the reply to the first away.
        if self.wire.has_pop_waiting() {
            if is_next_pop {
                return self.skip(pop);
            }
            parcel.queue.send(Message::Doubt(parcel.items.iter().map(|item| item.id).collect()));
        }
        self.deliver(pop, parcel);
        Ok(())
    }

    /// Acknowledges what asking for more does, and checks that the connection may hold more.
    fn make_room(&mut self, is_next_pop: bool, start: u64) -> Result<(), Failure> {
        if is_next_pop {
            // This pop was on its way when those went out, so the ones that they answered may have been given up.
            let (seen, all) = (self.unacked.seen_before(start), self.unacked.elements.len());
            self.unacked.let_go(seen, all, |ids| Message::Return {
                ids,
                delivered: false,
                done: None,
            });
            self.unacked.let_go(0, seen, |ids| Message::Ack { ids, is_implied: true, done: None });
        }
        self.unacked.forget_ended(self.unacked.elements.len() >= HOLD_LIMIT);
        if self.unacked.elements.len() >= HOLD_LIMIT {
            return Err(
                format!("ERR this connection holds {HOLD_LIMIT} elements: ACK some first").into()
            );
        }
        Ok(())
    }

    /// Leaves the element to a later pop. The reply waits for that one's, or else loops that share the
    /// connection would keep overtaking one another.
    fn skip(&mut self, pop: Pop) -> Result<(), Failure> {
        self.is_skipping = true;
        pop.timeout.ok_or(OVERTAKEN)?;
        self.reply.null('*');
        Ok(())
    }

    /// Waits on those of the pop's keys that are queues.
    async fn wait(&mut self, pop: Pop<'_>) -> Result<Option<Parcel>, Failure> {
        let mut queues = Vec::<Queue>::new();
        for queue in pop.keys.iter().filter_map(|key| self.gateway.queue(key)) {
            if !queues.iter().any(|other| other.is(&queue)) {
                queues.push(queue);
            }
        }
        let count = pop.count.unwrap_or(1).min(HOLD_LIMIT - self.unacked.elements.len());
        let ticket = Waiter::ticket(pop.end, count, queues.len() == 1, self.peer);
        tokio::select! {
            biased;
            closed = self.wire.closed() => Err(closed.into()),
            () = self.stop.cancelled() => Err(STOPPING.into()),
            outcome = ticket.wait(&queues, pop.timeout) => Ok(outcome.transpose()?),
        }
    }

    /// Tries the keys in their order, whether they are queues or not. What comes from one that is not is
    /// put in the reply at once.
    async fn wait_on_both_kinds(
        &mut self,
        pass_through: &PassThrough,
        pop: Pop<'_>,
    ) -> Result<Option<Parcel>, Failure> {
        let (gateway, started) = (self.gateway, Instant::now());
        let is_queue = |key: &[u8]| gateway.queue(key).is_some();
        loop {
            for keys in pop.keys.chunk_by(|one, next| is_queue(one) == is_queue(next)) {
                let now = Pop { keys, timeout: Some(Duration::ZERO), ..pop };
                if is_queue(keys[0]) {
                    if let Some(parcel) = self.wait(now).await? {
                        return Ok(Some(parcel));
                    }
                } else if let Some(reply) = pass_through.pop_now(now, self.reply.resp3).await? {
                    self.note_denial(&reply).await;
                    self.reply.bytes.extend(reply.bytes);
                    return Ok(None);
                }
            }
            let left =
                pop.timeout.map_or(POLL, |timeout| timeout.saturating_sub(started.elapsed()));
            if left.is_zero() {
                return Ok(None);
            }
            if let Some(parcel) = self.wait(Pop { timeout: Some(left.min(POLL)), ..pop }).await? {
                return Ok(Some(parcel));
            }
        }
    }

    fn deliver(&mut self, pop: Pop, parcel: Parcel) {
        let (is_scored, reply) = (pop.end.key_type() == "zset", &mut self.reply);
        reply.bytes.reserve(
            parcel.items.iter().map(|item| item.element.len() + 64).sum::<usize>()
                + parcel.queue.name.len(),
        );
        reply.array(2 + usize::from(is_scored && pop.count.is_none())).bulk(&*parcel.queue.name);
        if pop.count.is_some() {
            reply.array(parcel.items.len());
        }
        for item in &parcel.items {
            match (is_scored, pop.count) {
                (false, _) => reply.bulk(&item.element),
                (true, None) => reply.bulk(&item.element).score(&item.score),
                (true, Some(_)) => reply.array(2).bulk(&item.element).score(&item.score),
            };
        }
        self.parcel = Some(parcel);
    }

    /// Notes that `parcel` has gone out.
    pub(super) fn hold(&mut self, mut parcel: Parcel, sent_at: u64) {
        self.unacked.elements.extend(std::mem::take(&mut parcel.items).into_iter().map(|item| {
            Held {
                queue: parcel.queue.clone(),
                id: item.id,
                digest: xxh3_128(&item.element),
                fate: item.fate,
                sent_at,
            }
        }));
    }
}
