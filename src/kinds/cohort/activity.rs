//! How far a refresh has got, for telling one that is slow from one that stands still.
//!
//! Only the time until the source has been read is watched. From there on each step has a timeout,
//! or is a pass over local files.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::source::MemberSink;
use crate::api::Problem;

/// Fewer members than this in a minute are no progress.
pub const STEP: u64 = 1000;

/// Shared by a refresh and whoever watches it.
#[derive(Debug, Default)]
pub struct Activity {
    /// Whether it waits for a lane, for the lease or for its source.
    is_waiting: AtomicBool,
    members_read: AtomicU64,
}

impl Activity {
    pub fn set_waiting(&self, is_waiting: bool) {
        self.is_waiting.store(is_waiting, Relaxed);
    }

    /// How many members its refreshes have read, repeats included.
    pub fn members_read(&self) -> u64 {
        self.members_read.load(Relaxed)
    }

    /// A number that grows with progress, or None if nothing is waited for.
    pub fn mark(&self) -> Option<u64> {
        self.is_waiting.load(Relaxed).then(|| self.members_read() / STEP)
    }
}

/// A sink that counts its members as activity.
pub struct Counted<S> {
    pub sink: S,
    pub activity: Arc<Activity>,
}

impl<S: MemberSink> MemberSink for Counted<S> {
    fn push(&mut self, member: &[u8]) -> Result<(), Problem> {
        // It is the only writer, so it can spare each member a locked instruction.
        self.activity.members_read.store(self.activity.members_read() + 1, Relaxed);
        self.sink.push(member)
    }
}
