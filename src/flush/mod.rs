//! The BufferFlush engine: moves rows from a Redis list into a table, each once.
//!
//! Start at `flusher`, which is the protocol. `ledger` makes its decisions, `buffer` holds every
//! write to Redis, and `sink` every insert.

mod board;
mod buffer;
mod context;
mod flusher;
mod ledger;
mod notify;
mod once;
mod rows;
mod session;
mod sink;

use std::sync::Arc;

use board::Board;
use context::{Context, Setup};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Problem, buffer_flush::BufferFlushSpec},
    store::dead_letters,
    worker::{Command, Engine, Finding, Host, Order, Report, follow},
};

/// The engine of BufferFlush.
pub struct FlushEngine;

impl Engine for FlushEngine {
    type Spec = BufferFlushSpec;

    async fn run(
        orders: watch::Receiver<Order<BufferFlushSpec>>,
        _: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) {
        let board = Arc::new(Board::new(&orders.borrow().id, reports.clone()));
        let serve = |setup, stop| session::run(Context::new(setup, board.clone()), stop);
        follow(orders, &reports, &shutdown, Setup::of, serve).await;
    }

    async fn once(order: Order<BufferFlushSpec>, _: Host, stop: CancellationToken) -> Vec<Finding> {
        vec![async { once::flush(&Context::alone(&order)?, &stop).await }.await]
    }

    async fn command(
        command: Command,
        order: Order<BufferFlushSpec>,
        host: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        let lines = match command {
            Command::DeadLetters(asked) => {
                async {
                    let redis = Setup::redis(&order)?;
                    let queues = std::slice::from_ref(&order.spec.list_key);
                    dead_letters::run(&redis, queues, &asked).await
                }
                .await
            }
            // Unless the command came with files, this is the worker itself.
            Command::HandBack {} if host.files.is_none() && !order.spec.common.suspend => {
                Err(once::still_flushing())
            }
            Command::HandBack {} => {
                async { Ok(vec![once::hand_back(&Context::alone(&order)?, &stop).await?]) }.await
            }
            _ => return Command::unsupported(),
        };
        crate::worker::findings(lines)
    }

    async fn check(order: Order<BufferFlushSpec>, _: Host) -> Vec<Problem> {
        match Context::alone(&order) {
            Ok(context) => session::inspect(&context).await.problems(),
            Err(problem) => vec![problem],
        }
    }
}
