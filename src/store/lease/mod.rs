//! A lease in Redis, and the writes that it fences.
//!
//! Redis itself checks the fence inside each write, so a holder that was frozen changes nothing when
//! it wakes, whatever it still believes.

mod term;
mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use term::{RETRY_PAUSE, Term};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
pub use write::FencedScript;

use super::redis::{Redis, Script, WhenFull};
use crate::api::{Problem, Reason};

static TAKE: Script = Script::new(WhenFull::Run, "", include_str!("take.lua"));
static RELEASE: FencedScript = FencedScript::new(WhenFull::Run, include_str!("release.lua"));

const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// The right to write, for now. It lives in two fields of a hash that may hold others.
pub struct Lease {
    redis: Redis,
    key: String,
    token: String,
    term: Term,
    /// Writes fenced only by a deadline whose reply has not come. They may still land.
    unsettled: AtomicUsize,
}

impl Lease {
    /// What holding a lease runs, for [`Redis::check_permissions`].
    pub const CALLS: &[&str] = &["time", "hget KEY f", "hmget KEY f", "hset KEY f 1", "hdel KEY f"];

    /// A lease in hash `key` that is not held yet. It lasts for `duration` from each renewal.
    pub fn new(redis: &Redis, key: &str, duration: Duration) -> Arc<Self> {
        Arc::new(Self {
            redis: redis.clone(),
            key: key.into(),
            token: uuid::Uuid::new_v4().simple().to_string(),
            term: Term::new(duration),
            unsettled: 0.into(),
        })
    }

    /// Waits for the lease, runs `work` while renewing it, and gives it up. `on_wait` is called each
    /// time that another is found to hold it.
    ///
    /// Losing the lease drops `work` and gives `LeaseLost`. `stop` drops it too, and gives `Stopped`.
    pub async fn hold<T, F: Future<Output = Result<T, Problem>>>(
        self: Arc<Self>,
        stop: &CancellationToken,
        on_wait: impl Fn(),
        work: impl FnOnce(Arc<Lease>) -> F,
    ) -> Result<T, Problem> {
        let held = async {
            while !self.term.extend(self.ask("take")).await? {
                on_wait();
                sleep(RETRY_PAUSE).await;
            }
            tokio::select! {
                biased;
                lost = self.term.renew_until_lost(|| self.ask("renew")) => Err(lost),
                done = work(self.clone()) => done,
            }
        };
        let stopped =
            || Err(Problem::new(Reason::Stopped, "The work was stopped before it was done."));
        let outcome = stop.run_until_cancelled(held).await.unwrap_or_else(stopped);
        self.release().await;
        outcome
    }

    /// The deployment that holds the lease.
    pub fn redis(&self) -> &Redis {
        &self.redis
    }

    /// Fails once another may have the lease. For the last step of a write that Redis cannot fence.
    pub fn check(&self) -> Result<(), Problem> {
        self.term.check()
    }

    /// Whether `holder`, the field `leaseHolder` of the lease's hash, names this holder.
    pub fn is_holder(&self, holder: Option<&str>) -> bool {
        holder == Some(&self.token)
    }

    /// How long the lease lasts from each renewal.
    pub fn duration(&self) -> Duration {
        self.term.duration
    }

    async fn ask(&self, action: &str) -> Result<bool, Problem> {
        let args = (&self.token, self.duration().as_millis() as u64, action);
        TAKE.run(&self.redis, &[self.key.as_bytes()], args).await
    }

    /// A successor must not start while a write that only a deadline fences may still land. The lease
    /// is then left to run out, as it is if this fails.
    async fn release(&self) {
        if self.unsettled.load(Ordering::SeqCst) == 0 {
            let _ = timeout(RELEASE_TIMEOUT, self.write::<()>(&RELEASE, &[], None::<u8>)).await;
        }
    }
}
