//! Connections to Redis for the commands that the gateway does not serve.
//!
//! Commands that leave no state in their connection and never block go over a `shared` one, so that many
//! clients' cost Redis one read. A client that sends any other gets a `dedicated` one, which ends with it.

mod commands;
mod dedicated;
mod frames;
mod shared;

use std::{sync::Arc, time::Duration};

pub use commands::{can_share, is_known, starts_stream};
pub use dedicated::Dedicated;
pub use frames::Replies;
use parking_lot::Mutex;
use shared::Shared;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use tokio_util::sync::CancellationToken;

use super::{parse::Pop, resp::Reply, wire::Closed};
use crate::{
    api::{Problem, Reason, queue_handoff::QueueHandoffSpec},
    engine::Assignment,
    store::{
        Secret,
        redis::{Redis, RedisSettings},
    },
};

const PROBE_PAUSE: Duration = Duration::from_secs(2);
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const UNREACHABLE: Closed =
    Closed(Some("the gateway cannot pass commands on to Redis: see its status"));

/// `spec.passThrough`, with its Secret filled in.
#[derive(Clone, PartialEq)]
pub struct Config {
    /// A user and a password, unless they are the gateway's own.
    login: Option<(String, Secret)>,
}

impl Config {
    pub fn of(assignment: &Assignment<QueueHandoffSpec>) -> Result<Option<Self>, Problem> {
        let Some(spec) = &assignment.spec.pass_through else { return Ok(None) };
        let password =
            spec.password_secret_ref.as_ref().map(|key| assignment.secrets.get(key)).transpose()?;
        let login = (spec.username.is_some() || password.is_some()).then(|| {
            (spec.username.clone().unwrap_or("default".into()), password.unwrap_or(Secret::new("")))
        });
        Ok(Some(Self { login }))
    }

    /// A connection that speaks RESP2 or RESP3, and has been seen to answer. `end` breaks it.
    pub async fn connect(
        &self,
        redis: &Redis,
        resp3: bool,
        end: CancellationToken,
    ) -> Result<Dedicated, Problem> {
        let stream = redis.stream(self.login.as_ref()).await.map_err(|problem| match problem.reason {
            Reason::RedisAuthFailed if self.login.is_some() => Problem::new(
                Reason::RedisAuthFailed,
                "Redis refused the login in passThrough. Correct its username, or the password in its passwordSecretRef.",
            ),
            _ => problem,
        })?;
        let mut connection = Dedicated::new(stream, end);
        let hello = Reply::command(&[b"HELLO", if resp3 { b"3" } else { b"2" }]);
        match timeout(GREETING_TIMEOUT, connection.ask(&hello, &mut Vec::new())).await {
            Ok(Ok(Ok(()))) => Ok(connection),
            Ok(Ok(Err(error))) => Err(Problem::new(
                Reason::RedisFailed,
                format!("Redis refused a connection for passThrough ({error}). Check its log."),
            )),
            _ => Err(Problem::new(
                Reason::RedisUnreachable,
                "Redis did not answer a connection for passThrough. Check that it runs.",
            )),
        }
    }
}

pub struct PassThrough {
    config: Config,
    redis: Redis,
    buffers: Arc<Semaphore>,
    /// For RESP2 and for RESP3.
    shared: [Mutex<Option<Shared>>; 2],
    /// Held while a shared connection is made, with when that last failed.
    connecting: tokio::sync::Mutex<Option<tokio::time::Instant>>,
    /// Ends every connection to the master that it was made for.
    failed_over: Mutex<CancellationToken>,
    /// What came of the last connection. None until one has been tried.
    outcome: Mutex<Option<Result<(), Problem>>>,
}

impl PassThrough {
    /// Large replies that wait for their clients count against `buffers`.
    pub fn new(config: Config, redis: &RedisSettings, buffers: Arc<Semaphore>) -> Self {
        let redis = Redis::new(redis.clone());
        Self {
            config,
            redis,
            buffers,
            shared: Default::default(),
            connecting: Default::default(),
            failed_over: Mutex::default(),
            outcome: Mutex::default(),
        }
    }

    /// Tries to connect at the start and for as long as that fails, and follows Sentinel. It never returns.
    pub async fn probe(&self) {
        let mut master = None;
        loop {
            if let Ok(found) = self.redis.find_master().await
                && master.replace(found.clone()).is_some_and(|last| last != found)
            {
                // The old master may take writes for a while yet, and they would be lost.
                std::mem::take(&mut *self.failed_over.lock()).cancel();
            }
            if self.problem().is_some() {
                let _ = self.dedicate(false).await;
            }
            sleep(PROBE_PAUSE).await;
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let untried = || Some(Problem::new(Reason::WorkerStarting, "The worker is starting."));
        self.outcome.lock().clone().map_or_else(untried, Result::err)
    }

    pub async fn dedicate(&self, resp3: bool) -> Result<Dedicated, Closed> {
        let end = self.failed_over.lock().child_token();
        let connected = self.config.connect(&self.redis, resp3, end).await;
        *self.outcome.lock() = Some(connected.as_ref().map(drop).map_err(Problem::clone));
        connected.map_err(|_| UNREACHABLE)
    }

    /// Runs `count` commands that can share a connection. They reach Redis together.
    pub async fn share(
        &self,
        requests: Vec<u8>,
        count: usize,
        resp3: bool,
    ) -> Result<Replies, Closed> {
        let slot = &self.shared[usize::from(resp3)];
        let open = || slot.lock().clone().filter(Shared::is_open);
        let shared = match open() {
            Some(shared) => shared,
            None => {
                let (came, mut failed_at) =
                    (tokio::time::Instant::now(), self.connecting.lock().await);
                match open() {
                    Some(shared) => shared,
                    // Those who waited for an attempt share its failure.
                    None if failed_at.is_some_and(|at| at >= came) => return Err(UNREACHABLE),
                    None => {
                        let connected = Box::pin(self.dedicate(resp3)).await;
                        let connection = connected
                            .inspect_err(|_| *failed_at = Some(tokio::time::Instant::now()))?;
                        slot.lock().insert(Shared::start(connection, self.buffers.clone())).clone()
                    }
                }
            }
        };
        shared.run(requests, count).await
    }

    /// The reply to `pop` if that need not wait, and None if it would.
    pub async fn pop_now(&self, pop: Pop<'_>, resp3: bool) -> Result<Option<Replies>, Closed> {
        let name = if pop.end.key_type() == "zset" { "ZMPOP" } else { "LMPOP" };
        let (keys, count) = (pop.keys.len().to_string(), pop.count.unwrap_or(1).to_string());
        let (before, after) = ([name, &keys], [pop.end.name(), "COUNT", &count]);
        let words = [&before.map(str::as_bytes), pop.keys, &after.map(str::as_bytes)].concat();
        let reply = self.share(Reply::command(&words), 1, resp3).await?;
        Ok(match &reply.bytes[..] {
            b"*-1\r\n" | b"_\r\n" => None,
            [b'*', ..] if pop.count.is_none() => {
                Some(Replies { bytes: frames::flatten(&reply.bytes), ..reply })
            }
            _ => Some(reply),
        })
    }
}
