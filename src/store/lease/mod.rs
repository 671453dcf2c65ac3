//! A lease in Redis, and the writes that it fences.
//!
//! Redis itself checks the fence inside each write, so a holder that was frozen changes nothing when
//! it wakes, whatever it still believes.

mod election;
mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use election::{Standing, campaign};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
pub use write::FencedScript;

use super::redis::{Redis, Script, WhenFull};
use crate::api::{Problem, Reason};

static TAKE: Script = Script::new(WhenFull::Run, "", include_str!("take.lua"));
static RELEASE: FencedScript = FencedScript::new(WhenFull::Run, include_str!("release.lua"));

/// How often a lease that another holds, or a renewal that failed, is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// The right to write, for now. It lives in two fields of a hash that may hold others.
pub struct Lease {
    redis: Redis,
    key: String,
    token: String,
    duration: Duration,
    trusted_until: Mutex<Instant>,
    /// Writes fenced only by a deadline whose reply has not come. They may still land.
    unsettled: AtomicUsize,
}

impl Lease {
    /// Waits for the lease in hash `key`, runs `work` while renewing it, and gives it up.
    ///
    /// Losing the lease drops `work`, and so does `stop`. Both give `LeaseLost`.
    pub async fn hold<T, F: Future<Output = Result<T, Problem>>>(
        redis: &Redis,
        key: &str,
        duration: Duration,
        stop: &CancellationToken,
        work: impl FnOnce(Arc<Lease>) -> F,
    ) -> Result<T, Problem> {
        let lease = Arc::new(Self {
            redis: redis.clone(),
            key: key.into(),
            token: uuid::Uuid::new_v4().simple().to_string(),
            duration,
            trusted_until: Instant::now().into(),
            unsettled: 0.into(),
        });
        let held = async {
            while !lease.extend("take").await? {
                sleep(RETRY_PAUSE).await;
            }
            tokio::select! {
                biased;
                lost = lease.renew_until_lost() => Err(lost),
                done = work(lease.clone()) => done,
            }
        };
        let stopped =
            || Err(Problem::new(Reason::LeaseLost, "The work was stopped before it was done."));
        let outcome = stop.run_until_cancelled(held).await.unwrap_or_else(stopped);
        lease.release().await;
        outcome
    }

    /// The deployment that holds the lease.
    pub fn redis(&self) -> &Redis {
        &self.redis
    }

    /// Fails once another may have the lease. For the last step of a write that Redis cannot fence.
    pub fn check(&self) -> Result<(), Problem> {
        if Instant::now() < *self.trusted_until.lock() { Ok(()) } else { Err(lost()) }
    }

    /// Whether `holder`, the field `leaseHolder` of the lease's hash, names this holder.
    pub fn is_holder(&self, holder: Option<&str>) -> bool {
        holder == Some(&self.token)
    }

    /// How long the lease lasts from each renewal.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    async fn extend(&self, how: &str) -> Result<bool, Problem> {
        let asked = Instant::now();
        let args = (&self.token, self.duration.as_millis() as u64, how);
        let held = TAKE.run(&self.redis, &[self.key.as_bytes()], args).await?;
        if held {
            // Counted from before the request, less a tenth for clocks that run at different rates.
            *self.trusted_until.lock() = asked + self.duration.mul_f32(0.9);
        }
        Ok(held)
    }

    async fn renew_until_lost(&self) -> Problem {
        let (mut pause, mut cause) = (self.duration / 4, lost());
        loop {
            let trusted_until = *self.trusted_until.lock();
            let renewal = async {
                sleep(pause).await;
                self.extend("renew").await
            };
            (pause, cause) = match timeout_at(trusted_until, renewal).await {
                Ok(Ok(true)) => (self.duration / 4, lost()),
                Ok(Err(problem)) => (RETRY_PAUSE, problem),
                Ok(Ok(false)) => return lost(),
                Err(_) => return cause,
            };
        }
    }

    /// A successor must not start while a write that only a deadline fences may still land. The lease
    /// is then left to run out, as it is if this fails.
    async fn release(&self) {
        if self.unsettled.load(Ordering::SeqCst) == 0 {
            let _ = timeout(RELEASE_TIMEOUT, self.write::<()>(&RELEASE, &[], None::<u8>)).await;
        }
    }
}

fn lost() -> Problem {
    let message = "The lease ran out, and the work is tried again. If this recurs, check that Redis and the worker are not overloaded, or raise leaseDuration.";
    Problem::new(Reason::LeaseLost, message)
}
