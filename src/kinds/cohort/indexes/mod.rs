//! A cohort's two indexes in Redis, and every write to them.
//!
//! The invariant: a member's reverse entry agrees with the live set, unless the member is in an intent
//! or the record says that a repair or a sweep is due.

/// A script that starts with `history.lua`, and is run by [`Indexes::write_logged`].
macro_rules! with_history {
    ($when_full:ident, $($file:literal),+) => {
        FencedScript::new(WhenFull::$when_full, concat!(include_str!("history.lua"), $(include_str!($file)),+))
    };
}

mod history;
mod owner;
mod publish;
mod record;
mod recover;
mod scan;

use std::sync::Arc;

pub use history::Logged;
pub use owner::{Registration, claim_on, note_dropped, registered_to};
pub use publish::each_chunk;
pub use record::{Damage, Opening, Record};
pub use scan::{Scan, scan_set};

use super::{
    keys::{CohortKeys, ResourceKeys},
    list::Chunk,
};
use crate::{
    api::{Problem, Reason, cohort_sync::History},
    store::{
        lease::{FencedScript, Lease},
        redis::{Redis, WhenFull},
    },
};

const REVERSE: &str = concat!(include_str!("link.lua"), include_str!("reverse.lua"));
static LINK: FencedScript = FencedScript::new(WhenFull::Refuse, REVERSE);
/// For removals and for recovery, which must work when Redis is full.
static MEND: FencedScript = FencedScript::new(WhenFull::Run, REVERSE);
static INTEND: FencedScript = FencedScript::new(WhenFull::Run, include_str!("intend.lua"));

/// One cohort's indexes, while its lease is held.
pub struct Indexes<'a> {
    /// The lease in the cohort's record.
    pub lease: Arc<Lease>,
    /// The cohort's id.
    pub id: &'a str,
    /// The cohort's own keys.
    pub keys: &'a CohortKeys,
    /// The keys that it shares with other cohorts.
    pub shared: &'a ResourceKeys,
    /// How much of its changes is kept, if any.
    pub history: Option<History>,
}

/// Which way a chunk's members go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// Into the cohort.
    In,
    /// Out of it.
    Out,
}

impl Direction {
    fn verb(self) -> &'static str {
        match self {
            Self::In => "SADD",
            Self::Out => "SREM",
        }
    }
}

impl Indexes<'_> {
    /// The deployment that holds them.
    pub fn redis(&self) -> &Redis {
        self.lease.redis()
    }

    async fn write_reverse(
        &self,
        script: &FencedScript,
        direction: Direction,
        members: &[&[u8]],
    ) -> Result<(), Problem> {
        let keys: Vec<_> =
            members.iter().map(|member| self.shared.memberships.key(member)).collect();
        let keys: Vec<_> = keys.iter().map(Vec::as_slice).collect();
        self.lease.write_each(script, &keys, (direction.verb(), self.id)).await
    }

    async fn set_intent(&self, name: &str, chunk: Option<&Chunk>) -> Result<(), Problem> {
        self.lease
            .write(&INTEND, &[self.keys.intents.as_bytes()], (name, chunk.map(Chunk::bytes)))
            .await
    }
}

/// Something else changed Redis during the work, so the work must be done again.
pub fn disturbed(cause: &str) -> Problem {
    let fix = "It is tried again. If this recurs, check that Redis is stable and that nothing else writes these keys.";
    Problem::new(Reason::RefreshDisturbed, format!("{cause}. {fix}"))
}
