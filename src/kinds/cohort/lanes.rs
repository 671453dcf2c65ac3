//! How many refreshes run at once: few while they are quick, and more when some turn out slow.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::store::postgres::CONNECTION_LIMIT;

/// The buffers of one refresh, beside what its sorts borrow.
const LANE_BYTES: usize = 2 << 20;
/// Refreshes in their first moments. It keeps hundreds of cohorts from rushing one server. A table's
/// are bounded by their turns at its database.
const STARTING: usize = 8;
/// Commands that need no lane, and may be under way at once.
const GLANCES: usize = 256;
const START: Duration = Duration::from_millis(250);

/// Admits refreshes.
#[derive(Debug)]
pub struct Lanes {
    all: Semaphore,
    starting: Semaphore,
    /// Cohorts that were slow or failed last time get half of the lanes at most.
    troubled: Semaphore,
    /// The table's cohorts, until each has been read. That bounds the connections to its database.
    readers: Arc<Semaphore>,
    /// The troubled get half of those too.
    troubled_readers: Arc<Semaphore>,
    glances: Semaphore,
    admitted: AtomicU64,
}

/// A cohort's turn at the table's database.
pub type Reading = Vec<OwnedSemaphorePermit>;

impl Lanes {
    /// As many lanes as fit in `bytes`.
    pub fn within(bytes: usize) -> Self {
        let lanes = (bytes / LANE_BYTES).clamp(4, 128);
        Self {
            all: Semaphore::new(lanes),
            starting: Semaphore::new(STARTING),
            troubled: Semaphore::new(lanes / 2),
            readers: Semaphore::new(CONNECTION_LIMIT).into(),
            troubled_readers: Semaphore::new(CONNECTION_LIMIT / 2).into(),
            glances: Semaphore::new(GLANCES),
            admitted: 0.into(),
        }
    }

    /// Waits for a turn at the table's database. It comes before the lane, so that thousands of
    /// cohorts can wait with no lease and no buffers.
    async fn reading(&self, troubled: bool) -> Reading {
        let mut turn = Vec::new();
        if troubled {
            turn.extend(self.troubled_readers.clone().acquire_owned().await);
        }
        turn.extend(self.readers.clone().acquire_owned().await);
        turn
    }

    /// Runs one short command.
    pub async fn glance<F: Future>(&self, command: impl FnOnce() -> F) -> F::Output {
        let _permit = self.glances.acquire().await;
        Box::pin(command()).await
    }

    /// How many refreshes have had a lane. While it grows, those that wait get nearer to one.
    pub fn admitted(&self) -> u64 {
        self.admitted.load(Relaxed)
    }

    /// Runs `refresh` when there is a lane for it. It is given the cohort's turn at the database if
    /// it `is_in_table`.
    pub async fn run<'a, F: Future>(
        &'a self,
        troubled: bool,
        is_in_table: bool,
        refresh: impl FnOnce(Lane<'a>, Reading) -> F,
    ) -> F::Output {
        // The semaphores are never closed.
        let reading = if is_in_table { self.reading(troubled).await } else { Vec::new() };
        let share = self.share(troubled).await;
        let starting = if is_in_table { None } else { self.starting.acquire().await.ok() };
        let permits = [share, self.all.acquire().await.ok()];
        self.admitted.fetch_add(1, Relaxed);
        // Boxed, so that it takes no memory while it waits.
        let mut refresh = Box::pin(refresh(Lane { lanes: self, troubled, permits }, reading));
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
