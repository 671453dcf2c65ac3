//! What one refresh may use: a share of the worker's memory, its scratch folder, and threads.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{Digest, Scratch, scratch::ScratchFile};
use crate::api::{Problem, Reason};

/// More than this for one sort makes it no faster.
const LARGEST_LOAN: usize = 32 << 20;

/// Memory that sorts borrow. One that finds none left spills in smaller blocks, and never waits.
#[derive(Clone, Debug)]
pub struct Memory {
    /// What each sort has without borrowing.
    pub(super) floor: usize,
    pool: Arc<Semaphore>,
}

impl Memory {
    /// Lets each sort use `floor` bytes, and all of them together `pool` bytes more.
    pub fn new(floor: usize, pool: usize) -> Self {
        Self { floor, pool: Arc::new(Semaphore::new(pool.min(Semaphore::MAX_PERMITS))) }
    }

    /// Takes half of what is left at most, so that one sort leaves some for the next.
    pub(super) fn borrow(&self) -> Option<OwnedSemaphorePermit> {
        let bytes = (self.pool.available_permits() / 2).min(LARGEST_LOAN);
        self.pool.clone().try_acquire_many_owned(bytes as u32).ok()
    }
}

/// What the lists of one cohort are made with.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The folder for its files.
    pub scratch: Arc<Scratch>,
    pub(super) memory: Memory,
    /// Digests are keyed by it, so that approving one cohort's version approves no other's.
    pub(super) cohort: Arc<str>,
    pub(super) empty_digest: Digest,
    abandoned: CancellationToken,
}

impl Workspace {
    /// A workspace for `cohort`.
    pub fn new(scratch: Arc<Scratch>, memory: Memory, cohort: &str) -> Self {
        let empty_digest = Digest::finish(&Digest::start(cohort));
        Self {
            scratch,
            memory,
            cohort: cohort.into(),
            empty_digest,
            abandoned: CancellationToken::new(),
        }
    }

    /// Runs `work` on a thread that may block. If the future is dropped, `work` fails at its next write.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let workspace = Self { abandoned: CancellationToken::new(), ..self.clone() };
        let _on_drop = workspace.abandoned.clone().drop_guard();
        match tokio::task::spawn_blocking(move || work(&workspace)).await {
            Ok(outcome) => outcome,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => Err(abandoned()),
        }
    }

    /// Appends to `file`, which is created on first use.
    pub(super) fn append(
        &self,
        file: &mut Option<ScratchFile>,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        if self.abandoned.is_cancelled() {
            return Err(abandoned());
        }
        match file {
            Some(file) => file.append(bytes),
            None => file.insert(self.scratch.create()?).append(bytes),
        }
    }
}

fn abandoned() -> Problem {
    Problem::new(Reason::Stopped, "The refresh was stopped.")
}
