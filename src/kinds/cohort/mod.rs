//! The CohortSync engine: keeps cohorts in Redis equal to their sources.
//!
//! Start at `refresh`, which is the protocol. `worker` runs it for each cohort on a schedule,
//! `indexes` holds every write to Redis, and `list` is the diff.

mod activity;
mod commands;
mod config;
mod context;
mod indexes;
mod job;
mod keys;
mod lanes;
mod list;
mod progress;
mod refresh;
mod removal;
mod roster;
pub mod source;
mod status;
mod sweep;
mod task;
mod verify;
mod worker;

use config::Config;
use context::Context;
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
pub struct CohortEngine;

impl Engine for CohortEngine {
    type Spec = CohortSyncSpec;
    type Config = Config;

    fn configure(assignment: &Assignment<CohortSyncSpec>) -> Result<Config, Problem> {
        Config::of(assignment)
    }

    async fn work(&self, config: Config, worker: Worker<CohortSyncSpec>) -> Result<(), Problem> {
        worker::run(Context::new(config, &worker.host)?, worker).await;
        Ok(())
    }

    async fn once(
        assignment: Assignment<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        commands::run(&assignment, &host, &shutdown)
            .await
            .unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn command(
        command: Command,
        assignment: Assignment<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        let Command::Verify { repair } = command else { return Command::unsupported() };
        commands::verify(&assignment, &host, repair, &shutdown)
            .await
            .unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn check(assignment: Assignment<CohortSyncSpec>, host: Host) -> Vec<Problem> {
        commands::check(&assignment, &host).await
    }
}
