//! The SinkBudget engine: a job queue in Postgres, and the workers that deliver from it.
//!
//! The guarantees live in the SQL functions in `schema/`, which any worker can call. `claimer` is Weir's
//! own such worker, and `configurator` puts the spec in force and watches the queue.

mod census;
mod claimer;
mod commands;
mod config;
mod configurator;
mod deliver;
mod limits;
mod listener;
mod queue;
mod schema;
mod status;
mod survey;
mod timing;
mod upkeep;
mod worker;

use config::Config;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, sink_budget::SinkBudgetSpec},
    engine::{Assignment, Command, Engine, Finding, Host, Worker, findings},
};

/// The engine of SinkBudget.
#[derive(Default)]
pub struct BudgetEngine;

impl Engine for BudgetEngine {
    type Spec = SinkBudgetSpec;
    type Config = Config;

    fn configure(assignment: &Assignment<SinkBudgetSpec>) -> Result<Config, Problem> {
        Config::of(assignment)
    }

    async fn work(&self, config: Config, worker: Worker<SinkBudgetSpec>) -> Result<(), Problem> {
        worker::run(config, worker).await;
        Ok(())
    }

    async fn once(
        assignment: Assignment<SinkBudgetSpec>,
        _: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        vec![commands::once(&assignment, &stop).await]
    }

    async fn command(
        &self,
        command: Command,
        assignment: Assignment<SinkBudgetSpec>,
        _: Host,
        _: CancellationToken,
    ) -> Vec<Finding> {
        match command {
            Command::DeadLetters(asked) => {
                findings(commands::dead_letters(&assignment, &asked).await)
            }
            Command::Explain(subject) => findings(commands::explain(&assignment, &subject).await),
            Command::Cancel { job } => vec![commands::cancel(&assignment, job).await],
            Command::Purge { org, group } => {
                vec![commands::purge(&assignment, &org, group.as_deref()).await]
            }
            _ => Command::unsupported(),
        }
    }

    async fn check(assignment: Assignment<SinkBudgetSpec>, _: Host) -> Vec<Problem> {
        commands::check(&assignment).await
    }
}
