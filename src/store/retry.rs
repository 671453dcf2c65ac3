//! Pauses between attempts: growing, jittered, bounded, and cut short by shutdown.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio_util::sync::CancellationToken;

/// The pauses after one run of failures.
#[derive(Debug)]
pub struct Backoff {
    policy: ExponentialBuilder,
    longest: Duration,
    pauses: ExponentialBackoff,
}

impl Backoff {
    /// Pauses that double from about `first` up to `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBuilder::new()
            .with_min_delay(first.min(longest))
            .with_max_delay(longest)
            .with_jitter()
            .without_max_times();
        Self { policy, longest, pauses: policy.build() }
    }

    /// The pause before the next attempt.
    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().map_or(self.longest, |pause| pause.min(self.longest))
    }

    /// Waits before the next attempt. Returns false if there is to be none, because of `shutdown`.
    pub async fn wait(&mut self, shutdown: &CancellationToken) -> bool {
        shutdown.run_until_cancelled(tokio::time::sleep(self.next_pause())).await.is_some()
    }

    /// Starts again from the first pause, after a success.
    pub fn reset(&mut self) {
        self.pauses = self.policy.build();
    }
}
