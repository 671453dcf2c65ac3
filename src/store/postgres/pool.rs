//! How many connections there are: taking turns, and keeping them between uses.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{PgConnection, Row};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{PostgresError, Server};

/// How many [`Slot`]s this process hands out for one address.
pub const CONNECTION_LIMIT: usize = 16;
/// Less than the time after which proxies and NATs drop a silent connection.
const IDLE_LIMIT: Duration = Duration::from_secs(30);

/// The right to hold one of an address's [`CONNECTION_LIMIT`] connections.
pub struct Slot {
    _permit: OwnedSemaphorePermit,
}

impl Slot {
    /// Waits for a turn at `server`.
    pub async fn wait_for(server: &Server) -> Self {
        static SLOTS: LazyLock<Mutex<HashMap<String, Weak<Semaphore>>>> =
            LazyLock::new(Mutex::default);
        let address = server.to_string();
        let slots = {
            let mut all = SLOTS.lock();
            all.retain(|_, slots| slots.strong_count() > 0);
            all.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
                all.insert(address, Arc::downgrade(&slots));
                slots
            })
        };
        Self { _permit: slots.acquire_owned().await.expect("nothing closes the semaphore") }
    }
}

/// Connections to one server, kept between uses. Its users bound their number.
///
/// After a failover the old primary may still take writes. So once a new connection leads to another
/// server, none to the old one is used again.
pub struct Pool {
    server: Server,
    idle: Mutex<Vec<(Pooled, Instant)>>,
    /// When the server of the newest connection was started, which tells it from others.
    current: Mutex<String>,
}

/// A connection from a [`Pool`].
pub struct Pooled {
    /// The connection itself.
    pub connection: PgConnection,
    server_start: String,
}

impl Pool {
    /// A pool with no connection yet.
    pub fn new(server: Server) -> Self {
        Self { server, idle: Mutex::default(), current: Mutex::default() }
    }

    /// Where it connects to.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The connection that was used last, or a new one.
    pub async fn take(&self) -> Result<Pooled, PostgresError> {
        let kept = {
            let (mut idle, current) = (self.idle.lock(), self.current.lock());
            idle.retain(|(it, since)| since.elapsed() < IDLE_LIMIT && it.server_start == *current);
            idle.pop()
        };
        if let Some((pooled, _)) = kept {
            return Ok(pooled);
        }
        let mut connection = self.server.connect().await?;
        let started = sqlx::raw_sql("select extract(epoch from pg_postmaster_start_time())::text");
        let server_start: String = started.fetch_one(&mut connection).await?.try_get(0)?;
        self.current.lock().clone_from(&server_start);
        Ok(Pooled { connection, server_start })
    }

    /// Keeps a connection that is in no transaction. Dropping one closes it, so work that failed or
    /// was cancelled never leaves a transaction behind for the next user.
    pub fn keep(&self, pooled: Pooled) {
        self.idle.lock().push((pooled, Instant::now()));
    }

    /// Closes the idle connections. Whatever broke one has most likely broken them all.
    pub fn clear(&self) {
        self.idle.lock().clear();
    }
}
