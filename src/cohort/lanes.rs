//! How many refreshes run at once: few while they are quick, and more when some turn out slow.

use std::{pin::pin, time::Duration};

use tokio::sync::Semaphore;

/// The buffers of one refresh, beside what its sorts borrow.
const LANE_BYTES: usize = 2 << 20;
/// Refreshes in their first moments. It keeps hundreds of cohorts from rushing one server.
const STARTING: usize = 8;
const START: Duration = Duration::from_millis(250);

/// Admits refreshes.
#[derive(Debug)]
pub struct Lanes {
    all: Semaphore,
    starting: Semaphore,
    /// Cohorts that were slow or failed last time get half of the lanes at most.
    troubled: Semaphore,
}

impl Lanes {
    /// As many lanes as fit in `bytes`.
    pub fn within(bytes: usize) -> Self {
        let lanes = (bytes / LANE_BYTES).clamp(4, 128);
        Self {
            all: Semaphore::new(lanes),
            starting: Semaphore::new(STARTING),
            troubled: Semaphore::new(lanes / 2),
        }
    }

    /// Runs `refresh` when there is a lane for it.
    pub async fn run<T>(&self, troubled: bool, refresh: impl Future<Output = T>) -> T {
        // The semaphores are never closed.
        let _troubled = if troubled { self.troubled.acquire().await.ok() } else { None };
        let starting = self.starting.acquire().await;
        let _lane = self.all.acquire().await;
        let mut refresh = pin!(refresh);
        if let Ok(done) = tokio::time::timeout(START, &mut refresh).await {
            return done;
        }
        drop(starting);
        refresh.await
    }
}
