//! Passing a client's other commands on to Redis, and their replies back.

use std::time::Duration;

use tokio::time::timeout;

use super::{Client, Failure};
use crate::{
    kinds::handoff::{
        parse::{self, Command, Name, is},
        pass_through::{Dedicated, PassThrough, Replies, can_share, starts_stream},
        resp::Reply,
        wire::{Closed, Request},
        worker::Gateway,
    },
    store::redis::Stream,
};

/// The most of one client's requests that go to Redis at once. A single larger one gets a connection of its own,
/// since Redis may refuse it by hanging up.
const BATCH_BYTES: usize = 512 << 10;
/// How long Redis is given to answer what a client sent before it left.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// The connection that a command goes over.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Shared,
    Dedicated,
}

/// A client's state in Redis.
#[derive(Default)]
pub struct Relay {
    /// Once it has a connection of its own, all its commands go over that.
    pub own: Option<Box<Dedicated>>,
    pub name: Option<Box<[u8]>>,
    pub is_in_transaction: bool,
    /// Whether it has chosen another database than that of the queues.
    pub is_elsewhere: bool,
    has_shared: bool,
}

impl Relay {
    /// None if the gateway must look at the command itself.
    pub fn route(&self, gateway: &Gateway, words: &[&[u8]]) -> Option<Route> {
        let (name, own) = (Name::of(words[0]), self.own.as_ref().map(|_| Route::Dedicated));
        let is_followed_by = |options: &[&str]| {
            words.get(1).is_some_and(|word| options.iter().any(|it| is(word, it)))
        };
        match name.as_str() {
            "ack" | "nack" | "extend" | "auth" | "hello" | "quit" | "reset" | "select" => None,
            "wait" | "waitaof" => own.filter(|_| self.is_in_transaction),
            "client" if is_followed_by(&["reply"]) => None,
            "client" if is_followed_by(&["setname", "setinfo", "maint_notifications"]) => own,
            "ping" | "echo" => own,
            _ if name.is_pop() => match parse::parse(words) {
                Ok(Command::Pop(pop))
                    if self.is_elsewhere
                        || pop.keys.iter().all(|key| gateway.queue(key).is_none()) =>
                {
                    Some(Route::Dedicated)
                }
                _ => None,
            },
            name if own.is_none()
                && can_share(name)
                && words.iter().map(|word| word.len()).sum::<usize>() <= BATCH_BYTES =>
            {
                Some(Route::Shared)
            }
            _ => Some(Route::Dedicated),
        }
    }

    /// Notes what a command that goes over the client's own connection does to that.
    fn note(&mut self, request: &Request) {
        let words = request.words();
        let (name, own) = (Name::of(words[0]), self.own.as_mut().expect("it has connected"));
        match name.as_str() {
            "multi" if words.len() == 1 => self.is_in_transaction = true,
            "exec" | "discard" => self.is_in_transaction = false,
            _ => {}
        }
        own.queue(&request.bytes, starts_stream(name.as_str()));
    }
}

impl<S: Stream> Client<'_, S> {
    /// Sends `first` on, with the requests behind it that take the same route.
    pub(super) async fn pass_on(
        &mut self,
        pass_through: &PassThrough,
        route: Route,
        first: &Request,
    ) -> Result<(), Failure> {
        if route == Route::Dedicated {
            self.connect_to_redis(pass_through).await?;
            self.relay.note(first);
        }
        let (mut batch, mut count, mut size) = (Vec::new(), 1, first.bytes.len());
        if route == Route::Shared {
            batch.extend_from_slice(&first.bytes);
        }
        // A request that cannot be read is met again once these have their replies.
        while size < BATCH_BYTES
            && let Ok(Some(next)) =
                self.wire.buffered_if(|words| self.relay.route(self.gateway, words) == Some(route))
        {
            (count, size) = (count + 1, size + next.bytes.len());
            match route {
                Route::Shared => batch.extend_from_slice(&next.bytes),
                Route::Dedicated => self.relay.note(&next),
            }
        }
        match &mut self.relay.own {
            Some(own) => own.flush().await?,
            None => {
                self.relay.has_shared = true;
                let replies = pass_through.share(batch, count, self.reply.resp3).await?;
                self.hand_back(replies).await?;
            }
        }
        Ok(())
    }

    /// A client that cannot have one is closed, as it would be if Redis were down. Its later commands may
    /// rest on this one.
    pub(super) async fn connect_to_redis(
        &mut self,
        pass_through: &PassThrough,
    ) -> Result<(), Failure> {
        if self.relay.own.is_none() {
            self.relay.own = Some(Box::new(pass_through.dedicate(self.reply.resp3).await?));
            if let Some(name) = self.relay.name.take()
                && let Err(Failure::Closed(closed)) =
                    self.ask_redis(&[b"CLIENT", b"SETNAME", &name]).await
            {
                return Err(closed.into());
            }
        }
        Ok(())
    }

    /// Hands back what has come over the client's own connection.
    pub(super) async fn relay_replies(&mut self) -> Result<(), Closed> {
        let replies = self.relay.own.as_mut().expect("it has read from one").take()?;
        self.hand_back(replies).await
    }

    pub(super) async fn note_denial(&mut self, replies: &Replies) {
        if let Some(denial) = &replies.denial {
            self.note_refusal(format!(
                "a command that Redis refused ({denial}). Grant it to the user in passThrough."
            ))
            .await;
        }
    }

    async fn hand_back(&mut self, replies: Replies) -> Result<(), Closed> {
        self.note_denial(&replies).await;
        let earlier = std::mem::take(&mut self.reply.bytes);
        if !earlier.is_empty() {
            self.wire.relay(&earlier).await?;
        }
        self.wire.relay(&replies.bytes).await
    }

    /// Waits until the client has every reply that Redis owes it, so that the gateway's own can follow.
    pub(super) async fn catch_up(&mut self) -> Result<(), Closed> {
        if self.relay.is_in_transaction {
            return Err(Closed(Some(
                "a command that the gateway serves itself cannot be part of a MULTI",
            )));
        }
        self.relay.own.as_mut().expect("it has one").mark_end_of_stream().await?;
        while let Some(own) = self.relay.own.as_mut().filter(|own| own.is_owed()) {
            tokio::select! {
                biased;
                read = own.read() => read?,
                closed = self.wire.closed() => return Err(closed),
                () = self.stop.cancelled(), if !self.unacked.holds_any() => return Err(Closed(None)),
            }
            self.relay_replies().await?;
        }
        Ok(())
    }

    /// Runs a command of the gateway's own on the client's connection, which has caught up.
    pub(super) async fn ask_redis(&mut self, words: &[&[u8]]) -> Result<(), Failure> {
        let own = self.relay.own.as_mut().expect("it has connected");
        own.ask(&Reply::command(words), &mut self.reply.bytes).await?.map_err(Failure::Error)
    }

    /// `WAIT` covers the writes of its own connection, and all that came before the last of those. So one is
    /// made there first, if the client's earlier ones went over the shared connection.
    pub(super) async fn wait_for_replicas(
        &mut self,
        pass_through: &PassThrough,
        request: &Request,
    ) -> Result<(), Failure> {
        self.connect_to_redis(pass_through).await?;
        if self.relay.has_shared {
            self.ask_redis(&[b"PUBLISH", b"weir:wait", b""]).await?;
            self.relay.has_shared = false;
        }
        self.pass_on(pass_through, Route::Dedicated, request).await
    }

    /// Lets Redis finish what it was sent, and hands back its last replies: one may hold an element.
    pub(super) async fn hang_up_on_redis(&mut self) {
        let Some(own) = &mut self.relay.own else { return };
        own.stop_sending().await;
        let rest = async {
            while let Some(own) = &mut self.relay.own
                && own.read().await.is_ok()
                && self.relay_replies().await.is_ok()
            {}
        };
        let _ = timeout(LAST_WORDS, rest).await;
    }
}
