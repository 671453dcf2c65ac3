//! What all of one worker's cohorts share.

use std::{sync::Arc, time::Duration};

use indicatif::MultiProgress;
use tokio_util::sync::CancellationToken;

use super::{
    indexes::Indexes,
    keys::{CohortKeys, ResourceKeys},
    lanes::Lanes,
    list::{Memory, Scratch, Workspace},
    sweep::Sweeps,
};
use crate::{
    api::{
        Problem, Size,
        cohort_sync::{CohortSyncSpec, DiffOptions},
    },
    store::{
        lease::Lease,
        redis::{Redis, RedisSettings},
    },
    worker::{Host, Order},
};

/// What each sort has without borrowing. A cold refresh runs two.
const SORT_FLOOR: usize = 256 << 10;

/// The part of an order that a [`Context`] is built from. A change to it restarts every cohort.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    redis: RedisSettings,
    /// The resource, as `NAMESPACE/NAME`.
    pub owner: String,
    /// The keys that the cohorts share.
    pub keys: ResourceKeys,
    /// `spec.leaseDuration`.
    pub lease_duration: Duration,
    /// `spec.diff`.
    pub diff: DiffOptions,
    scratch_size: Size,
}

impl Setup {
    /// Takes the shared part of `order`.
    pub fn of(order: &Order<CohortSyncSpec>) -> Result<Self, Problem> {
        let spec = &order.spec;
        Ok(Self {
            redis: RedisSettings::resolve(&spec.redis, &order.secrets)?,
            owner: order.id.to_string(),
            keys: ResourceKeys::new(&order.id, spec.key_templates.as_ref()),
            lease_duration: spec.common.lease_duration.0,
            diff: spec.diff,
            scratch_size: spec.common.scratch_size(),
        })
    }

    /// A new handle on the resource's Redis.
    pub fn redis(&self) -> Redis {
        Redis::new(self.redis.clone())
    }
}

/// One cohort's name and keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Cohort {
    /// Its id.
    pub id: String,
    /// Its keys.
    pub keys: CohortKeys,
}

/// What all of one worker's cohorts share.
pub struct Context {
    /// What this was built from.
    pub setup: Setup,
    /// The Redis that holds the indexes.
    pub redis: Redis,
    /// The folder for spills and snapshots.
    pub scratch: Arc<Scratch>,
    /// Limits how many refreshes run at once.
    pub lanes: Lanes,
    /// Lets cohorts share one pass over the reverse index.
    pub sweeps: Sweeps,
    /// Where to draw progress, if anywhere.
    pub progress: Option<MultiProgress>,
    memory: Memory,
}

impl Context {
    /// Opens the scratch folder, and splits `diff.memory` evenly between lanes and sorts.
    pub fn new(setup: Setup, host: &Host) -> Result<Arc<Self>, Problem> {
        let half = (setup.diff.memory.0 / 2) as usize;
        Ok(Arc::new(Self {
            redis: setup.redis(),
            scratch: Scratch::open(&host.scratch, setup.scratch_size)?,
            lanes: Lanes::within(half),
            sweeps: Sweeps::default(),
            progress: host.progress.clone(),
            memory: Memory::new(SORT_FLOOR, half),
            setup,
        }))
    }

    /// Where the lists of `cohort` are made.
    pub fn workspace(&self, cohort: &Cohort) -> Workspace {
        Workspace::new(self.scratch.clone(), self.memory.clone(), &cohort.id)
    }

    /// Waits for the lease of `cohort`, and runs `work` on its indexes.
    pub async fn with_indexes<'a, T, F: Future<Output = Result<T, Problem>>>(
        &'a self,
        cohort: &'a Cohort,
        stop: &CancellationToken,
        work: impl FnOnce(Indexes<'a>) -> F,
    ) -> Result<T, Problem> {
        let Cohort { id, keys } = cohort;
        let work = |lease| work(Indexes { lease, id, keys, shared: &self.setup.keys });
        Lease::hold(&self.redis, &keys.record, self.setup.lease_duration, stop, work).await
    }
}
