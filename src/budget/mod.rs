//! The SinkBudget engine: a job queue in Postgres, and the workers that deliver from it.
//!
//! The guarantees live in the SQL functions in `schema/`, which any worker can call. `claimer` is Weir's
//! own such worker, and `keeper` puts the spec in force and watches the queue.

mod bell;
mod board;
mod claimer;
mod commands;
mod deliver;
mod keeper;
mod limits;
mod plan;
mod queue;
mod schema;
mod upkeep;

use std::sync::Arc;

use board::Board;
use claimer::Claimer;
use keeper::Keeper;
use queue::{Address, Queue};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, sink_budget::SinkBudgetSpec},
    worker::{Command, Engine, Finding, Host, Order, Report, findings, follow},
};

/// The engine of SinkBudget.
pub struct BudgetEngine;

impl Engine for BudgetEngine {
    type Spec = SinkBudgetSpec;

    async fn run(
        orders: watch::Receiver<Order<SinkBudgetSpec>>,
        _: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) {
        let id = orders.borrow().id.clone();
        // Only another database restarts the worker. Every other edit reaches it while it delivers.
        let serve = |address, stop: CancellationToken| {
            let (board, orders) = (Board::new(&id, reports.clone()), orders.clone());
            async move {
                let (queue, plans) = (Arc::new(Queue::new(address)), watch::Sender::default());
                let mut keeper = Keeper::new(&queue, &board);
                let claimer = Claimer::new(queue.clone(), &board, plans.subscribe());
                tokio::select! {
                    () = claimer.serve(&stop) => {}
                    () = keeper.serve(orders, &plans) => {}
                    () = upkeep::serve(&queue, &board) => {}
                }
                keeper.resign().await;
            }
        };
        follow(orders.clone(), &reports, &shutdown, Address::of, serve).await;
    }

    async fn once(order: Order<SinkBudgetSpec>, _: Host, stop: CancellationToken) -> Vec<Finding> {
        vec![commands::once(&order, &stop).await]
    }

    async fn command(
        command: Command,
        order: Order<SinkBudgetSpec>,
        _: Host,
        _: CancellationToken,
    ) -> Vec<Finding> {
        match command {
            Command::DeadLetters(asked) => findings(commands::dead_letters(&order, &asked).await),
            Command::Explain(subject) => findings(commands::explain(&order, &subject).await),
            _ => Command::unsupported(),
        }
    }

    async fn check(order: Order<SinkBudgetSpec>, _: Host) -> Vec<Problem> {
        commands::check(&order).await
    }
}
