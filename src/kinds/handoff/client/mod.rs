//! One consumer's connection. Its commands are answered in order, each by the module for its kind.

mod pop;
mod relay;
mod session;
mod settle;
mod unacked;

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use relay::Relay;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use unacked::Unacked;

use super::{
    parse::{self, Command, Name},
    pass_through::is_known,
    resp::Reply,
    waiter::Parcel,
    wire::{Closed, Request, Wire},
    worker::Gateway,
};
use crate::store::redis::Stream;

pub const LOGIN_TIME: Duration = Duration::from_secs(5);
const STOPPING: &str = "ERR the gateway is stopping: connect again";

/// Why a command did not succeed.
enum Failure {
    /// The reply. The connection goes on.
    Error(String),
    Closed(Closed),
}

impl<T: Into<String>> From<T> for Failure {
    fn from(error: T) -> Self {
        Self::Error(error.into())
    }
}

impl From<Closed> for Failure {
    fn from(closed: Closed) -> Self {
        Self::Closed(closed)
    }
}

struct Client<'a, S> {
    gateway: &'a Gateway,
    peer: IpAddr,
    stop: CancellationToken,
    wire: Wire<S>,
    reply: Reply,
    /// What `reply` delivers.
    parcel: Option<Parcel>,
    /// Whether `reply` turns pops away, and waits for that of a later one.
    is_skipping: bool,
    unacked: Unacked,
    relay: Relay,
    /// Its place among the clients that have not logged in.
    login_permit: Option<OwnedSemaphorePermit>,
}

/// Serves one connection to its end.
pub async fn serve(
    gateway: Arc<Gateway>,
    stream: impl Stream,
    peer: IpAddr,
    login_permit: OwnedSemaphorePermit,
) {
    let mut client = Client {
        gateway: &gateway,
        peer,
        stop: gateway.stop.child_token(),
        wire: Wire::new(stream, gateway.buffers.clone()),
        reply: Reply::default(),
        parcel: None,
        is_skipping: false,
        unacked: Unacked::default(),
        relay: Relay::default(),
        login_permit: Some(login_permit),
    };
    let Closed(cause) = client.converse().await;
    client.parcel = None;
    // These are boxed, like all that a blocked client has no use for, to keep its task small.
    Box::pin(client.honour_last_acks()).await;
    client.unacked = Unacked::default();
    Box::pin(client.hang_up_on_redis()).await;
    let Client { wire, mut reply, .. } = client;
    if let Some(cause) = cause {
        reply.error(&format!("ERR Protocol error: {cause}"));
    }
    wire.farewell(&reply.bytes).await;
}

impl<S: Stream> Client<'_, S> {
    async fn converse(&mut self) -> Closed {
        let login_due = Instant::now() + LOGIN_TIME;
        loop {
            if let Err(closed) = self.step(login_due).await {
                return closed;
            }
        }
    }

    async fn step(&mut self, login_due: Instant) -> Result<(), Closed> {
        let from_redis = OptionFuture::from(self.relay.own.as_mut().map(|own| own.read()));
        let request = tokio::select! {
            biased;
            () = async { sleep_until(login_due).await }, if self.login_permit.is_some() => return Err(Closed(Some("no login came in time"))),
            // A client that holds elements may still settle them while the gateway stops.
            () = async {}, if self.stop.is_cancelled() && !self.unacked.holds_any() => return Err(Closed(None)),
            request = self.wire.receive() => Some(request?),
            Some(read) = from_redis => read.map(|()| None)?,
            () = self.stop.cancelled(), if !self.stop.is_cancelled() => return Ok(()),
        };
        let Some(request) = request else { return Box::pin(self.relay_replies()).await };
        match self.execute(&request).await {
            Ok(()) => {}
            Err(Failure::Error(error)) => _ = self.reply.error(&error),
            Err(Failure::Closed(closed)) => return Err(closed),
        }
        if !self.reply.bytes.is_empty() && !self.is_skipping {
            let reply = std::mem::take(&mut self.reply.bytes);
            match self.parcel.take() {
                Some(parcel) => {
                    let sent_at = self.wire.send(&reply).await?;
                    self.hold(parcel, sent_at);
                }
                None => self.wire.relay(&reply).await?,
            }
        }
        Ok(())
    }

    async fn execute(&mut self, request: &Request) -> Result<(), Failure> {
        let words = request.words();
        if self.login_permit.is_none()
            && let Some(pass_through) = &self.gateway.pass_through
        {
            if let Some(route) = self.relay.route(self.gateway, &words) {
                self.is_skipping = false;
                return Box::pin(self.pass_on(pass_through, route, request)).await;
            }
            if self.relay.own.is_some() {
                Box::pin(self.catch_up()).await?;
            }
        }
        match parse::parse(&words)? {
            Command::Quit => Err(Box::pin(self.quit(request.start)).await),
            Command::Auth(login) => {
                self.log_in(login).map(|()| self.answer_simply(Command::Courtesy))
            }
            Command::Hello { resp3, login } => Box::pin(self.hello(resp3, login)).await,
            _ if self.login_permit.is_some() => Err("NOAUTH Authentication required.".into()),
            Command::Pop(pop) => self.pop(pop, request.start).await,
            Command::Settle { verdict, key, element } => self.settle(verdict, key, element).await,
            Command::Select(number) => Box::pin(self.select(number)).await,
            Command::Other => Box::pin(self.other(request)).await,
            simple => {
                self.answer_simply(simple);
                Ok(())
            }
        }
    }

    /// A command that the gateway does not serve, and does not simply pass on.
    async fn other(&mut self, request: &Request) -> Result<(), Failure> {
        let name = Name::of(request.words()[0]);
        let name = name.as_str();
        match (&self.gateway.pass_through, name) {
            (Some(pass_through), "wait" | "waitaof") => {
                return self.wait_for_replicas(pass_through, request).await;
            }
            (Some(_), _) => {
                // Of the others that come here, clients try each on connecting, and do without.
                let is_reply = request.words().get(1).is_some_and(|word| parse::is(word, "reply"));
                if name == "reset" || is_reply {
                    let shown = if is_reply { "CLIENT REPLY" } else { "RESET" };
                    self.note_refusal(format!(
                        "{shown}, which the gateway does not pass on. Have it do without."
                    ))
                    .await;
                }
                return Err(
                    format!("ERR the gateway does not pass this '{name}' command on").into()
                );
            }
            // Clients try these on connecting, and do without.
            (None, "client" | "config") => {}
            (None, _) => {
                // An unknown word might be a password.
                let shown =
                    if is_known(name) { name.to_uppercase() } else { "an unknown command".into() };
                self.note_refusal(format!("{shown}, which the gateway refused. Set passThrough, or have it send such commands straight to Redis.")).await;
            }
        }
        let name = name.escape_default();
        Err(format!("ERR unknown command '{name}': this gateway serves blocking pops only, so send it to Redis, or set spec.passThrough").into())
    }

    async fn note_refusal(&mut self, what: String) {
        self.gateway.refusals.note(self.peer, what, self.gateway.queues()).await;
    }
}
