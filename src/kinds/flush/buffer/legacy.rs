//! The lock of the flusher that Weir replaces. That flusher reads the list and later trims it by
//! count, so the list must not be touched in between.

use redis::cmd;

use super::Buffer;
use crate::{
    api::{Problem, Reason},
    store::{lease::FencedScript, redis::WhenFull},
};

static LOCK: FencedScript = FencedScript::new(WhenFull::Run, include_str!("lock.lua"));

/// Until when the lock is surely ours, on the clock of the list's server. Empty if there is no lock.
type Deadline = String;

impl Buffer {
    /// Takes or renews the lock. While the stores are not safe, the old flusher is left to it.
    pub async fn lock(&self) -> Result<Deadline, Problem> {
        if self.context.config.keys.legacy_lock.is_some() {
            self.context.sink.inspect().await?;
            if let Some(may_evict) = self.context.redis.survey().await?.may_evict
                && !self.renew_lock().await?
            {
                return Err(may_evict);
            }
        }
        self.lock_whatever_the_stores().await
    }

    /// Renews the lock if it is ours, and says whether it is.
    pub async fn renew_lock(&self) -> Result<bool, Problem> {
        self.set_lock(self.lease.duration().as_millis() as u64, false).await
    }

    /// Gives the lock up if it is ours.
    pub async fn unlock(&self) -> Result<(), Problem> {
        self.set_lock(0, false).await.map(drop)
    }

    pub(super) async fn lock_whatever_the_stores(&self) -> Result<Deadline, Problem> {
        let keys = &self.context.config.keys;
        let Some(lock) = &keys.legacy_lock else { return Ok(Deadline::new()) };
        let (seconds, micros): (u64, u64) =
            self.context.redis.query(keys.list.as_bytes(), &cmd("TIME")).await?;
        let millis = self.lease.duration().as_millis() as u64;
        if self.set_lock(millis, true).await? {
            return Ok((seconds * 1000 + micros / 1000 + millis * 9 / 10).to_string());
        }
        let message =
            format!("The old flusher holds the lock {lock:?}. If this lasts, stop that flusher.");
        Err(Problem::new(Reason::WaitingForLegacyLock, message))
    }

    async fn set_lock(&self, millis: u64, may_take: bool) -> Result<bool, Problem> {
        let config = &self.context.config;
        let Some(lock) = &config.keys.legacy_lock else { return Ok(true) };
        let args = (format!("weir:{}", config.claim.claimant.name), millis, may_take);
        self.lease.write(&LOCK, &[lock.as_bytes()], args).await
    }
}
