//! What a flusher is built from.

use std::time::Duration;

use super::{OWNER_RECORD, buffer::Keys, sink::SinkSettings};
use crate::{
    api::{
        Problem, Reason, annotation,
        buffer_flush::{BatchOptions, BufferFlushSpec, LARGEST_BATCH, Notify},
    },
    engine::{Assignment, Claimant, KeyClaim},
    kinds::OWNER_RECORDS,
    store::redis::RedisSettings,
};

/// An assignment with its Secrets filled in. A change to it restarts the flusher.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The Redis that holds the list.
    pub redis: RedisSettings,
    /// Where rows go.
    pub sink: SinkSettings,
    /// The resource's claim on the list.
    pub claim: KeyClaim,
    /// What a person has said of batches whose outcome is unknown.
    pub approvals: Vec<String>,
    /// The value of `weir.dev/sync`. A new one ends any pause after a failure.
    sync: Option<String>,
    /// The list, and Weir's keys beside it.
    pub keys: Keys,
    /// `spec.batch`.
    pub batch: BatchOptions,
    /// `spec.deadLetters.maxBytes`.
    pub dead_letter_bytes: u64,
    /// `spec.notify`.
    pub notify: Option<Notify>,
    /// `spec.leaseDuration`.
    pub lease_duration: Duration,
}

impl Config {
    /// Resolves `assignment`. It makes no connection.
    pub fn of(assignment: &Assignment<BufferFlushSpec>) -> Result<Self, Problem> {
        let spec = &assignment.spec;
        // A resource that was stored before its CRD had this rule may break it.
        if spec.batch.max_bytes.0 > LARGEST_BATCH.0 {
            let message =
                format!("spec.batch.maxBytes is too large. Write {LARGEST_BATCH} or less.");
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        Ok(Self {
            redis: RedisSettings::resolve(&spec.redis, &assignment.secrets)?,
            sink: SinkSettings::resolve(spec, &assignment.secrets)?,
            claim: claim(assignment),
            sync: assignment.annotation(annotation::SYNC).map(str::to_owned),
            approvals: assignment.approvals(),
            keys: Keys::new(&spec.list_key, spec.legacy_lock_key.clone()),
            batch: spec.batch,
            dead_letter_bytes: spec.dead_letters.max_bytes.0,
            notify: spec.notify.clone(),
            lease_duration: spec.common.lease_duration.0,
        })
    }
}

/// The claim of `assignment` on its list.
pub fn claim(assignment: &Assignment<BufferFlushSpec>) -> KeyClaim {
    let (claimant, key) = (Claimant::of(assignment), assignment.spec.list_key.clone());
    KeyClaim { claimant, key, own: &OWNER_RECORD, all: OWNER_RECORDS }
}
