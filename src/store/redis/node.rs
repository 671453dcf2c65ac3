//! One connection to one server process. It never reconnects and never sends a command twice.

use std::{
    net::{IpAddr, SocketAddr},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisFuture,
    RedisResult, ServerErrorKind, Value, aio::MultiplexedConnection, io::AsyncDNSResolver,
};
use tokio::time::Instant;

use super::{
    Address, RedisSettings,
    error::{Contact, explain},
    settings::Login,
};
use crate::{api::Problem, store::http::causes};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A reading of the server's clock older than this is taken again, so that drift stays small.
const CLOCK_AGE: Duration = Duration::from_secs(1);

/// A connection to one server process, so a scan cursor is valid for as long as it works.
pub struct Node {
    address: Address,
    connection: MultiplexedConnection,
    broken: AtomicBool,
    contact: Mutex<Contact>,
    /// The server's time in milliseconds, and a local instant at which it had surely passed.
    clock: Mutex<Option<(u64, Instant)>>,
}

impl Node {
    pub(super) async fn connect(
        settings: &RedisSettings,
        address: &Address,
        login: &Login,
    ) -> Result<Self, Problem> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(REPLY_TIMEOUT));
        let open = async |name: &Address, config: &AsyncConnectionConfig| {
            settings.client(name, login)?.get_multiplexed_async_connection_with_config(config).await
        };
        let connect = async {
            match (open(address, &config).await, address.host.parse()) {
                // Some services announce their nodes by IP, with a certificate for the name in `url`.
                (Err(error), Ok(ip)) if names_another_host(&error) => {
                    let name = Address::new(&settings.seeds[0].host, address.port);
                    open(&name, &config.clone().set_dns_resolver(Only(ip))).await.map_err(|_| error)
                }
                (opened, _) => opened,
            }
        };
        let contact =
            if settings.uses_tls() { Contact::FirstOverTls } else { Contact::FirstInTheClear };
        let connection = connect.await.map_err(|error| explain(address, contact, &error))?;
        Ok(Self {
            address: address.clone(),
            connection,
            broken: false.into(),
            contact: contact.into(),
            clock: None.into(),
        })
    }

    /// The server's address.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Runs one command on this server, following no redirection.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Problem> {
        self.decode(self.send(command).await)
    }

    /// Runs several commands on this server in one round trip. The first error fails them all.
    pub async fn query_all<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
    ) -> Result<Vec<T>, Problem> {
        let replies = self.send_all(commands).await.map_err(|error| self.explain(&error))?;
        replies.into_iter().map(|reply| self.decode(reply.extract_error())).collect()
    }

    pub(super) async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        let reply = self.connection.clone().send_packed_command(command).await;
        let reply = reply.inspect(|_| self.note_answer());
        reply.and_then(Value::extract_error).inspect_err(|error| self.note(error))
    }

    /// Each reply may be an error of its own.
    pub(super) async fn send_all(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let replies =
            self.connection.clone().send_packed_commands(commands, 0, commands.len()).await;
        replies.inspect(|_| self.note_answer()).inspect_err(|error| self.note(error))
    }

    pub(super) fn decode<T: FromRedisValue>(
        &self,
        reply: RedisResult<Value>,
    ) -> Result<T, Problem> {
        reply
            .and_then(|value| Ok(T::from_redis_value(value)?))
            .map_err(|error| self.explain(&error))
    }

    pub(super) fn explain(&self, error: &RedisError) -> Problem {
        explain(&self.address, *self.contact.lock(), error)
    }

    fn note_answer(&self) {
        *self.contact.lock() = Contact::Answered;
    }

    /// A name that led to a replica may lead to the new master on the next connection.
    fn note(&self, error: &RedisError) {
        let kinds = [ErrorKind::Io, ErrorKind::Parse, ErrorKind::Server(ServerErrorKind::ReadOnly)];
        if kinds.contains(&error.kind()) {
            self.abandon();
        }
    }

    pub(super) fn abandon(&self) {
        self.broken.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    pub(super) async fn read_clock(&self) -> Result<(), Problem> {
        if self.clock.lock().is_none_or(|(_, at)| at.elapsed() > CLOCK_AGE) {
            let (seconds, micros): (u64, u64) = self.query(&redis::cmd("TIME")).await?;
            *self.clock.lock() = Some((seconds * 1000 + micros / 1000, Instant::now()));
        }
        Ok(())
    }

    /// A time in milliseconds that this server's clock will have reached by `instant`.
    pub(in crate::store) fn clock_at(&self, instant: Instant) -> u64 {
        match *self.clock.lock() {
            Some((millis, at)) if instant > at => millis + (instant - at).as_millis() as u64,
            _ => 0,
        }
    }
}

pub(super) fn names_another_host(error: &RedisError) -> bool {
    use rustls::{CertificateError::*, Error::InvalidCertificate};
    causes(error).filter_map(|cause| cause.downcast_ref()).any(|cause| {
        matches!(cause, &InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
    })
}

/// Resolves every name to one address.
struct Only(IpAddr);

impl AsyncDNSResolver for Only {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(std::iter::once((self.0, port).into())) as Box<_>) })
    }
}
