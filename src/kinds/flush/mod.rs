//! The BufferFlush engine: moves rows from a Redis list into a table, each once.
//!
//! Start at `flusher`, which is the protocol. `screen` reads each row once, `ledger` and `search`
//! make the decisions, `buffer` holds every write to Redis, and `sink` every insert.

mod buffer;
mod commands;
mod config;
mod context;
mod fault;
mod flusher;
mod json;
mod ledger;
mod notify;
mod screen;
mod search;
mod sink;
mod status;
mod worker;

use std::sync::{Arc, OnceLock};

use config::Config;
use context::Context;
use status::Status;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, buffer_flush::BufferFlushSpec},
    engine::{Assignment, Command, Engine, Finding, Host, OwnerRecord, Worker, findings},
};

pub(super) const OWNER_RECORD: OwnerRecord = OwnerRecord {
    kind: "BufferFlush",
    record: "ledger",
    work: "segment",
    how_to_finish: "Let it flush those rows, or return them with weir hand-back",
};

/// The engine of BufferFlush.
#[derive(Default)]
pub struct FlushEngine {
    /// It outlives edits, so that nothing is told twice and a Redis that went back is still noticed.
    status: OnceLock<Arc<Status>>,
}

impl Engine for FlushEngine {
    type Spec = BufferFlushSpec;
    type Config = Config;

    fn configure(assignment: &Assignment<BufferFlushSpec>) -> Result<Config, Problem> {
        Config::of(assignment)
    }

    async fn work(&self, config: Config, worker: Worker<BufferFlushSpec>) -> Result<(), Problem> {
        let Worker { mut edits, reporter, stop, .. } = worker;
        let status = self.status.get_or_init(|| Status::new(&edits.current().id, reporter).into());
        worker::run(Context::new(config, status.clone()), edits, stop).await;
        Ok(())
    }

    async fn once(
        assignment: Assignment<BufferFlushSpec>,
        _: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        vec![commands::once(&assignment, &stop).await]
    }

    async fn command(
        &self,
        command: Command,
        assignment: Assignment<BufferFlushSpec>,
        host: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        match command {
            Command::DeadLetters(asked) => {
                findings(commands::dead_letters(&assignment, &asked).await)
            }
            Command::HandBack {} => vec![commands::hand_back(&assignment, &host, &stop).await],
            _ => Command::unsupported(),
        }
    }

    async fn check(assignment: Assignment<BufferFlushSpec>, _: Host) -> Vec<Problem> {
        commands::check(&assignment).await
    }
}
