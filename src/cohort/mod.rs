//! The CohortSync engine: keeps cohorts in Redis equal to their sources.
//!
//! Start at `refresh`, which is the protocol. `session` runs it for each cohort on a schedule,
//! `indexes` holds every write to Redis, and `list` is the diff.

mod activity;
mod context;
mod health;
mod indexes;
mod job;
mod keys;
mod lanes;
mod list;
mod once;
mod progress;
mod refresh;
mod removal;
mod roster;
mod session;
pub mod source;
mod sweep;
mod task;
mod verify;

use std::time::Duration;

use context::{Context, Setup};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, cohort_sync::CohortSyncSpec},
    worker::{Command, Engine, Finding, Host, Order, Report},
};

/// How soon a scratch folder that could not be opened is tried again.
const SETUP_RETRY: Duration = Duration::from_secs(5);

/// The engine of CohortSync.
pub struct CohortEngine;

impl Engine for CohortEngine {
    type Spec = CohortSyncSpec;

    async fn run(
        mut orders: watch::Receiver<Order<CohortSyncSpec>>,
        host: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) {
        while !shutdown.is_cancelled() {
            let order = orders.borrow_and_update().clone();
            match Setup::of(&order).and_then(|setup| Context::new(setup, &host)) {
                Ok(context) => session::run(context, &mut orders, &host, &reports, &shutdown).await,
                Err(problem) => {
                    reports.send_replace(Report::idle(order.generation, problem));
                    let next = tokio::time::timeout(SETUP_RETRY, orders.changed());
                    shutdown.run_until_cancelled(next).await;
                }
            }
        }
    }

    async fn once(
        order: Order<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        once::run(&order, &host, &shutdown).await.unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn command(
        command: Command,
        order: Order<CohortSyncSpec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        let Command::Verify { repair } = command else { return Command::unsupported() };
        once::verify(&order, &host, repair, &shutdown)
            .await
            .unwrap_or_else(|problem| vec![Err(problem)])
    }

    async fn check(order: Order<CohortSyncSpec>, host: Host) -> Vec<Problem> {
        once::check(&order, &host).await
    }
}
