//! How far a refresh has got, for telling one that is slow from one that stands still.
//!
//! Only the time until the source has been read is watched. From there on each step has a timeout,
//! or is a pass over local files.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    lanes::{Lanes, Reading},
    source::MemberSink,
};
use crate::api::Problem;

/// Fewer members than this in a minute are no progress.
pub const STEP: u64 = 1000;

/// Shared by a refresh and whoever watches it.
#[derive(Debug, Default)]
pub struct Activity {
    stage: Mutex<Stage>,
    members_read: AtomicU64,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Unwatched,
    /// It waits for a lane.
    Queued,
    /// It waits for the lease or for its source.
    Reading { _turn: Reading },
}

impl Activity {
    pub fn begin_waiting(&self) {
        *self.stage.lock() = Stage::Queued;
    }

    /// It keeps its `turn` at the table's database until the source has been read.
    pub fn begin_reading(&self, turn: Reading) {
        *self.stage.lock() = Stage::Reading { _turn: turn };
    }

    pub fn end_reading(&self) {
        *self.stage.lock() = Stage::Unwatched;
    }

    /// How many members its refreshes have read, repeats included.
    pub fn members_read(&self) -> u64 {
        self.members_read.load(Relaxed)
    }

    /// Something that changes with progress, or None if nothing is waited for.
    pub fn mark(&self, lanes: &Lanes) -> Option<(bool, u64)> {
        match *self.stage.lock() {
            Stage::Unwatched => None,
            Stage::Queued => Some((false, lanes.admitted())),
            Stage::Reading { .. } => Some((true, self.members_read() / STEP)),
        }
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
