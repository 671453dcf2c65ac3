//! What all of one worker's cohorts share.

use std::sync::Arc;

use indicatif::MultiProgress;
use tokio::{sync::Mutex, time::Instant};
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
    store::{
        lease::Lease,
        redis::{Redis, Survey},
    },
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
    /// When the last survey began, and what it found.
    last_survey: Mutex<Option<(Instant, Result<Survey, Problem>)>>,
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
            last_survey: Mutex::default(),
            config,
        }))
    }

    /// The cohort with this id, unless its keys could be a member's.
    pub fn cohort(&self, id: &str) -> Result<Cohort, Problem> {
        let keys = &self.config.keys;
        Ok(Cohort { id: id.into(), keys: keys.cohort(keys.set_of(id))? })
    }

    /// A survey of Redis that began after this call. Callers that wait together share one.
    pub async fn survey(&self) -> Result<Survey, Problem> {
        let asked = Instant::now();
        let mut last = self.last_survey.lock().await;
        match &*last {
            Some((began, survey)) if *began > asked => survey.clone(),
            _ => last.insert((Instant::now(), Box::pin(self.redis.survey()).await)).1.clone(),
        }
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
        let Config { keys: shared, history, .. } = &self.config;
        let work = |lease| work(Indexes { lease, id, keys, shared, history: *history });
        Lease::new(&self.redis, &keys.record, self.config.lease_duration)
            .hold(stop, || {}, work)
            .await
    }
}
