//! How many refreshes run at once: few while they are quick, and more when some turn out slow.

use std::{pin::pin, time::Duration};

use tokio::sync::{Semaphore, SemaphorePermit};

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
    pub async fn run<'a, F: Future>(
        &'a self,
        troubled: bool,
        refresh: impl FnOnce(Lane<'a>) -> F,
    ) -> F::Output {
        // The semaphores are never closed.
        let share = self.share(troubled).await;
        let starting = self.starting.acquire().await;
        let permits = [share, self.all.acquire().await.ok()];
        let refresh = refresh(Lane { lanes: self, troubled, permits });
        let mut refresh = pin!(refresh);
        if let Ok(done) = tokio::time::timeout(START, &mut refresh).await {
            return done;
        }
        drop(starting);
        refresh.await
    }

    async fn share(&self, troubled: bool) -> Option<SemaphorePermit<'_>> {
        if troubled { self.troubled.acquire().await.ok() } else { None }
    }
}

/// One refresh's right to its buffers.
pub struct Lane<'a> {
    lanes: &'a Lanes,
    troubled: bool,
    permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Lane<'_> {
    /// Waits for `answer`, which needs no buffers. If it is slow, others have the lane meanwhile.
    pub async fn wait_for<T>(&mut self, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        if let Ok(answered) = tokio::time::timeout(START, &mut answer).await {
            return answered;
        }
        self.permits = [None, None];
        let answered = answer.await;
        self.permits = [self.lanes.share(self.troubled).await, self.lanes.all.acquire().await.ok()];
        answered
    }
}
