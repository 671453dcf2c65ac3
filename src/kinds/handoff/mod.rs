//! The QueueHandoff engine: a gateway that speaks Redis's protocol for blocking pops.
//!
//! A `client` turns each pop into a `waiter`. Each `queue` has one task, which serves all its waiters
//! and settles all its holds through one script, in `exchange`. Other commands go to `pass_through`, or
//! become `refusals`.

mod client;
mod commands;
mod config;
mod exchange;
mod holds;
mod parse;
mod pass_through;
mod queue;
mod refusals;
mod resp;
mod schedule;
mod status;
mod waiter;
mod watcher;
mod wire;
mod worker;

use config::Config;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    api::{Problem, queue_handoff::QueueHandoffSpec},
    engine::{Assignment, Command, Engine, Finding, Host, OwnerRecord, Worker, findings},
};

pub(super) const OWNER_RECORD: OwnerRecord = OwnerRecord {
    kind: "QueueHandoff",
    record: "handoff",
    work: "holds",
    how_to_finish: "Stop its consumers while it runs, or restore what it holds with weir run --once",
};

/// The engine of QueueHandoff.
#[derive(Default)]
pub struct HandoffEngine;

impl Engine for HandoffEngine {
    type Spec = QueueHandoffSpec;
    type Config = Config;

    fn configure(assignment: &Assignment<QueueHandoffSpec>) -> Result<Config, Problem> {
        Config::of(assignment)
    }

    async fn work(&self, config: Config, worker: Worker<QueueHandoffSpec>) -> Result<(), Problem> {
        // On one thread, all clients that are ready go in one round, and none needs waking across threads.
        let work = worker::run(config, worker).in_current_span();
        let thread = tokio::task::spawn_blocking(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("the process has files to spare at the start").block_on(work)
        });
        thread.await.expect("the gateway does not panic")
    }

    async fn once(
        assignment: Assignment<QueueHandoffSpec>,
        _: Host,
        _: CancellationToken,
    ) -> Vec<Finding> {
        findings(commands::once(&assignment).await)
    }

    async fn command(
        &self,
        command: Command,
        assignment: Assignment<QueueHandoffSpec>,
        _: Host,
        _: CancellationToken,
    ) -> Vec<Finding> {
        match command {
            Command::DeadLetters(asked) => {
                findings(commands::dead_letters(&assignment, &asked).await)
            }
            _ => Command::unsupported(),
        }
    }

    async fn check(assignment: Assignment<QueueHandoffSpec>, _: Host) -> Vec<Problem> {
        commands::check(&assignment).await
    }
}
