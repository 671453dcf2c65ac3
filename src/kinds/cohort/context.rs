//! What all of one worker's cohorts share.

use std::sync::Arc;

use indicatif::MultiProgress;
use tokio_util::sync::CancellationToken;

use super::{
    config::Config,
    indexes::Indexes,
    keys::CohortKeys,
    lanes::Lanes,
    list::{Memory, Scratch, Workspace},
    sweep::Sweeps,
};
use crate::{
    api::Problem,
    engine::Host,
    store::{lease::Lease, redis::Redis},
};

/// What each sort has without borrowing. A cold refresh runs two.
const SORT_FLOOR: usize = 256 << 10;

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
    pub config: Config,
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
    pub fn new(config: Config, host: &Host) -> Result<Arc<Self>, Problem> {
        let half = (config.diff.memory.0 / 2) as usize;
        Ok(Arc::new(Self {
            redis: config.redis(),
            scratch: Scratch::open(&host.scratch, config.scratch_size)?,
            lanes: Lanes::within(half),
            sweeps: Sweeps::default(),
            progress: host.progress.clone(),
            memory: Memory::new(SORT_FLOOR, half),
            config,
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
        let work = |lease| work(Indexes { lease, id, keys, shared: &self.config.keys });
        Lease::new(&self.redis, &keys.record, self.config.lease_duration)
            .hold(stop, || {}, work)
            .await
    }
}
