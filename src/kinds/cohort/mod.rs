//! The CohortSync engine: keeps cohorts in Redis equal to their sources.
//!
//! Start at `refresh`, which is the protocol. `worker` runs it for each cohort on a schedule, `census`
//! finds the cohorts of a table, `indexes` holds every write to Redis, and `list` is the diff.

mod activity;
mod census;
mod check;
mod commands;
mod config;
mod context;
mod guard;
mod indexes;
mod job;
mod keys;
mod lanes;
mod list;
mod metrics;
mod preview;
mod progress;
mod refresh;
mod rollback;
mod roster;
mod run;
pub mod source;
mod status;
mod stored;
mod sweep;
mod task;
mod verify;
mod worker;

use commands::{Running, Session};
use config::Config;
use context::Context;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, cohort_sync::CohortSyncSpec},
    engine::{Assignment, Command, Engine, Finding, Host, OwnerRecord, Worker},
};

pub(super) const OWNER_RECORD: OwnerRecord = OwnerRecord {
    kind: "CohortSync",
    record: "record",
    work: "intents",
    how_to_finish: "Let it finish its refresh, and prune the cohort",
};

/// The engine of CohortSync.
#[derive(Default)]
pub struct CohortEngine {
    running: Mutex<Option<Running>>,
}

impl Engine for CohortEngine {
    type Spec = CohortSyncSpec;
    type Config = Config;

    fn configure(assignment: &Assignment<CohortSyncSpec>) -> Result<Config, Problem> {
        Config::of(assignment)
    }

    async fn work(&self, config: Config, worker: Worker<CohortSyncSpec>) -> Result<(), Problem> {
        let (context, (calls, called)) =
            (Context::new(config, &worker.host)?, mpsc::unbounded_channel());
        *self.running.lock() = Some(Running { context: context.clone(), calls });
        worker::run(context, called, worker).await;
        *self.running.lock() = None;
        Ok(())
    }

    async fn once(
        assignment: Assignment<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        let run = async { Session::new(assignment, host, None, shutdown)?.run_once().await };
        run.await.unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn command(
        &self,
        command: Command,
        assignment: Assignment<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        let running = self.running.lock().clone();
        let run =
            async { Session::new(assignment, host, running, shutdown)?.command(command).await };
        run.await.unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn check(assignment: Assignment<CohortSyncSpec>, host: Host) -> Vec<Problem> {
        check::check(&assignment, &host).await
    }
}
