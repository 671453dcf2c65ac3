//! One consumer's connection, and its commands.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, oneshot},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    parse::{self, Command, Pop, Verdict},
    queue::{Message, Queue},
    resp::Reply,
    unacked::{Held, Unacked},
    waiter::{Parcel, Waiter},
    wire::{CLIENT_BYTES, Closed, Wire},
    worker::Gateway,
};
use crate::api::queue_handoff::Ack;

pub const LOGIN_TIME: Duration = Duration::from_secs(5);
const HOLD_LIMIT: usize = 10_000;
const STOPPING: &str = "ERR the gateway is stopping: connect again";
const NOT_HELD: &str = "ERR this connection does not hold that element: only the connection that took it can settle it, and only within ackTimeout";

struct Client<'a, S> {
    gateway: &'a Gateway,
    wire: Wire<S>,
    reply: Reply,
    unacked: Unacked,
    /// Its place among the clients that have not logged in.
    login_permit: Option<OwnedSemaphorePermit>,
}

/// Serves one connection to its end.
pub async fn serve(
    gateway: Arc<Gateway>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    login_permit: OwnedSemaphorePermit,
) {
    let wire = Wire::new(stream, gateway.buffers.clone());
    let mut client = Client {
        gateway: &gateway,
        wire,
        reply: Reply::default(),
        unacked: Unacked::default(),
        login_permit: Some(login_permit),
    };
    let Closed(cause) = client.converse().await;
    client.honour_last_acks().await;
    let Client { wire, mut reply, unacked, .. } = client;
    drop(unacked);
    if let Some(cause) = cause {
        reply.error(&format!("ERR Protocol error: {cause}"));
    }
    wire.farewell(&reply.bytes).await;
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<'_, S> {
    async fn converse(&mut self) -> Closed {
        let login_due = Instant::now() + LOGIN_TIME;
        // A client that holds elements may still settle them while the gateway stops.
        let stop = self.gateway.stop.child_token();
        loop {
            let received = tokio::select! {
                biased;
                () = sleep_until(login_due), if self.login_permit.is_some() => Err(Closed(Some("no login came in time"))),
                received = self.wire.receive() => received,
                () = stop.cancelled(), if self.unacked.elements.is_empty() => Err(Closed(None)),
            };
            let step = async {
                let (words, start) = received?;
                let words: Vec<&[u8]> = words.iter().map(|word| &word[..]).collect();
                let parcel = self.execute(&words, start, &stop).await?;
                let reply = std::mem::take(&mut self.reply.bytes);
                let sent_at = self.wire.send(&reply).await?;
                parcel.into_iter().for_each(|parcel| self.hold(parcel, sent_at));
                Ok(())
            };
            if let Err(closed) = step.await {
                return closed;
            }
        }
    }

    /// A client may send its last `ACK`s and close without waiting for the replies.
    async fn honour_last_acks(&mut self) {
        let said = self.reply.bytes.len();
        while !self.unacked.elements.is_empty()
            && let Ok(Some((words, _))) = self.wire.buffered()
        {
            let words: Vec<&[u8]> = words.iter().map(|word| &word[..]).collect();
            if let Ok(Command::Settle { verdict: Verdict::Ack, key, element }) =
                parse::parse(&words)
            {
                let _ = self.settle(Verdict::Ack, key, element).await;
            }
        }
        self.reply.bytes.truncate(said);
    }

    /// Writes the reply, and returns what that delivers.
    async fn execute(
        &mut self,
        words: &[&[u8]],
        start: u64,
        stop: &CancellationToken,
    ) -> Result<Option<Parcel>, Closed> {
        let outcome = match parse::parse(words) {
            Err(error) => Err(error),
            Ok(Command::Quit) => {
                self.reply.status("OK");
                return Err(Closed(None));
            }
            Ok(Command::Auth(login)) => {
                self.log_in(login).map(|()| self.reply.status("OK")).map(drop)
            }
            Ok(Command::Hello { resp3, login }) => self.hello(resp3, login),
            Ok(_) if self.login_permit.is_some() => Err("NOAUTH Authentication required.".into()),
            Ok(Command::Pop(pop)) => match self.pop(pop, start, stop).await? {
                Ok(parcel) => return Ok(parcel),
                Err(error) => Err(error),
            },
            Ok(Command::Settle { verdict, key, element }) => {
                self.settle(verdict, key, element).await
            }
            Ok(simple) => {
                match simple {
                    Command::Ping(None) => self.reply.status("PONG"),
                    Command::Ping(Some(text)) => self.reply.bulk(text),
                    Command::Info => self.reply.bulk("# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n"),
                    Command::Catalogue => self.reply.array(0),
                    _ => self.reply.status("OK"),
                };
                Ok(())
            }
        };
        if let Err(error) = outcome {
            self.reply.error(&error);
        }
        Ok(None)
    }

    fn log_in(&mut self, [user, password]: [&[u8]; 2]) -> Result<(), String> {
        if user != b"default" || blake3::hash(password) != self.gateway.settings.borrow().password {
            return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
        }
        (self.login_permit, self.wire.limit) = (None, CLIENT_BYTES);
        Ok(())
    }

    fn hello(&mut self, resp3: Option<bool>, login: Option<[&[u8]; 2]>) -> Result<(), String> {
        login.map_or(Ok(()), |login| self.log_in(login))?;
        if self.login_permit.is_some() {
            return Err("NOAUTH HELLO must be called with the client already authenticated, or with AUTH <user> <pass>".into());
        }
        self.reply.resp3 = resp3.unwrap_or(self.reply.resp3);
        let protocol = 2 + u64::from(self.reply.resp3);
        self.reply
            .map(7)
            .bulk("server")
            .bulk("redis")
            .bulk("version")
            .bulk("7.0.0")
            .bulk("proto")
            .integer(protocol);
        self.reply
            .bulk("id")
            .integer(1)
            .bulk("mode")
            .bulk("standalone")
            .bulk("role")
            .bulk("master")
            .bulk("modules")
            .array(0);
        Ok(())
    }

    async fn pop(
        &mut self,
        pop: Pop<'_>,
        start: u64,
        stop: &CancellationToken,
    ) -> Result<Result<Option<Parcel>, String>, Closed> {
        let queues = match self.prepare(&pop, start) {
            Ok(queues) => queues,
            Err(error) => return Ok(Err(error)),
        };
        let ticket = Waiter::ticket(
            pop.end,
            pop.count.unwrap_or(1).min(HOLD_LIMIT - self.unacked.elements.len()),
            queues.len() == 1,
        );
        let outcome = tokio::select! {
            biased;
            closed = self.wire.closed() => return Err(closed),
            () = stop.cancelled() => Some(Err(STOPPING.into())),
            outcome = ticket.wait(&queues, pop.timeout) => outcome,
        };
        let Some(Ok(parcel)) = &outcome else {
            if outcome.is_none() {
                self.reply.null('*');
            }
            return Ok(outcome.transpose());
        };
        let (is_scored, reply) = (pop.end.key_type() == "zset", &mut self.reply);
        reply.array(2 + usize::from(is_scored && pop.count.is_none())).bulk(&*parcel.queue.name);
        if pop.count.is_some() {
            reply.array(parcel.elements.len());
        }
        for (element, score) in &parcel.elements {
            match (is_scored, pop.count) {
                (false, _) => reply.bulk(element),
                (true, None) => reply.bulk(element).score(score),
                (true, Some(_)) => reply.array(2).bulk(element).score(score),
            };
        }
        Ok(outcome.transpose())
    }

    /// Finds the pop's queues, and acknowledges what asking for more does.
    fn prepare(&mut self, pop: &Pop, start: u64) -> Result<Vec<Queue>, String> {
        let mut queues = Vec::<Queue>::new();
        for key in pop.keys {
            let queue = self.gateway.queue(key)?;
            if !queues.iter().any(|other| other.is(&queue)) {
                queues.push(queue);
            }
        }
        if self.gateway.settings.borrow().ack == Ack::NextPop {
            let seen = self.unacked.elements.partition_point(|held| held.sent_at <= start);
            self.unacked.let_go(seen, |ids| Message::Ack { ids, done: None });
        }
        if self.unacked.elements.len() >= HOLD_LIMIT {
            self.unacked.elements.retain(|held| held.due > Instant::now());
        }
        match self.unacked.elements.len() < HOLD_LIMIT {
            true => Ok(queues),
            false => {
                Err(format!("ERR this connection holds {HOLD_LIMIT} elements: ACK some first"))
            }
        }
    }

    fn hold(&mut self, mut parcel: Parcel, sent_at: u64) {
        let due = Instant::now() + self.gateway.settings.borrow().ack_timeout;
        for (id, (element, _)) in std::mem::take(&mut parcel.ids).into_iter().zip(&parcel.elements)
        {
            self.unacked.elements.push_back(Held {
                queue: parcel.queue.clone(),
                id,
                digest: xxh3_128(element),
                due,
                sent_at,
            });
        }
    }

    async fn settle(&mut self, verdict: Verdict, key: &[u8], element: &[u8]) -> Result<(), String> {
        let (digest, now) = (xxh3_128(element), Instant::now());
        let is_it = |held: &Held| {
            held.digest == digest && held.queue.name.as_bytes() == key && held.due > now
        };
        let index = self.unacked.elements.iter().position(is_it).ok_or(NOT_HELD)?;
        let ((done, outcome), held) = (oneshot::channel(), &mut self.unacked.elements[index]);
        held.queue.send(match verdict {
            Verdict::Ack => Message::Ack { ids: vec![held.id], done: Some(done) },
            Verdict::Nack => {
                Message::Return { ids: vec![held.id], delivered: true, done: Some(done) }
            }
            Verdict::Extend => Message::Extend { id: held.id, done },
        });
        match verdict {
            Verdict::Extend => held.due = now + self.gateway.settings.borrow().ack_timeout,
            _ => drop(self.unacked.elements.remove(index)),
        }
        outcome.await.map_err(|_| STOPPING)??;
        self.reply.status("OK");
        Ok(())
    }
}
