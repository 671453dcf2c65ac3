//! How a watch on the API server is taken up again after a failure.

use std::time::Duration;

use backon::{BackoffBuilder, ConstantBackoff, ConstantBuilder};
use kube::runtime::utils::Backoff;

/// Pauses of half a second to a second. They do not grow, so edits are seen soon after any outage.
pub struct WatchPauses(ConstantBackoff);

impl Default for WatchPauses {
    fn default() -> Self {
        let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(500));
        Self(pauses.with_jitter().without_max_times().build())
    }
}

impl Iterator for WatchPauses {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0.next()
    }
}

impl Backoff for WatchPauses {
    fn reset(&mut self) {}
}
