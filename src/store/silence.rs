//! Telling a connection that has gone silent from a server that is still at work.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

/// How long a request may go with neither an answer nor a sign that it is running.
const PATIENCE: Duration = Duration::from_secs(12);
const PROBE_PAUSE: Duration = Duration::from_secs(3);
/// The patience stops doubling at over six minutes, which is past every request's own timeout.
const MOST_DOUBLINGS: u32 = 5;

/// Watches the long requests to one server.
#[derive(Default)]
pub struct Watchdog {
    /// A proxy can hide a running request from the probe. So each cut doubles the patience, and
    /// such a request gets through in the end.
    doublings: AtomicU32,
}

/// A request was given up after this long without a sign of life.
#[derive(Debug, thiserror::Error)]
#[error("for {0:?} it neither answered nor showed that the insert was running")]
pub struct Silent(pub Duration);

impl Watchdog {
    /// Waits for `request` for as long as `is_running`, which asks on another connection, says so.
    pub async fn watch<T, F: Future<Output = bool>>(
        &self,
        request: impl Future<Output = T>,
        is_running: impl Fn() -> F,
    ) -> Result<T, Silent> {
        let (started, doublings) = (Instant::now(), self.doublings.load(Relaxed));
        let patience = PATIENCE * (1 << doublings);
        let silence = async {
            let seen_running = async || loop {
                sleep(PROBE_PAUSE).await;
                if timeout(PROBE_PAUSE, is_running()).await == Ok(true) {
                    return;
                }
            };
            while timeout(patience, seen_running()).await.is_ok() {}
        };
        tokio::select! {
            biased;
            answer = request => {
                if started.elapsed() < PATIENCE {
                    self.doublings.store(0, Relaxed);
                }
                Ok(answer)
            }
            () = silence => {
                self.doublings.store(MOST_DOUBLINGS.min(doublings + 1), Relaxed);
                Err(Silent(patience))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn request_that_the_probe_cannot_see_gets_through_in_the_end() {
        let watchdog = Watchdog::default();
        let slow = || sleep(Duration::from_secs(40));
        assert!(watchdog.watch(slow(), || async { true }).await.is_ok());
        for patience in [12, 24] {
            let Silent(waited) = watchdog.watch(slow(), || async { false }).await.unwrap_err();
            assert_eq!(waited.as_secs(), patience);
        }
        assert!(watchdog.watch(slow(), || async { false }).await.is_ok());

        watchdog.watch(async {}, || async { false }).await.unwrap();
        let Silent(waited) = watchdog.watch(slow(), std::future::pending).await.unwrap_err();
        assert_eq!(waited, PATIENCE);
    }
}
