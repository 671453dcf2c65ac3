//! The QueueHandoff engine: a gateway that speaks Redis's protocol for blocking pops.
//!
//! A `client` turns each pop into a `waiter`. Each `queue` has one task, which serves all its waiters
//! and settles all its holds through one script, in `exchange`.

mod client;
mod command;
mod exchange;
mod gateway;
mod hand;
mod holds;
mod queue;
mod resp;
mod settings;
mod tally;
mod waiter;
mod watcher;
mod wire;

use std::net::Ipv4Addr;

use exchange::Exchange;
use settings::{Base, Settings};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    api::{Problem, queue_handoff::QueueHandoffSpec},
    store::{dead_letters, lease::Standing, redis::Redis},
    worker::{Command, Engine, Finding, Host, Order, Report, findings, follow},
};

/// The engine of QueueHandoff.
pub struct HandoffEngine;

impl Engine for HandoffEngine {
    type Spec = QueueHandoffSpec;

    async fn run(
        orders: watch::Receiver<Order<QueueHandoffSpec>>,
        host: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) {
        let address = host.bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let work = async move {
            // Only another Redis or another port drops the clients. Every other edit reaches them live.
            let serve = |base, stop| gateway::run(base, address, orders.clone(), &reports, stop);
            follow(orders.clone(), &reports, &shutdown, Base::of, serve).await;
        };
        // On one thread, all clients that are ready go in one round, and none needs waking across threads.
        let work = work.in_current_span();
        let thread = tokio::task::spawn_blocking(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("the process has files to spare at the start").block_on(work);
        });
        thread.await.expect("the gateway does not panic");
    }

    /// Restores what dead gateways held.
    async fn once(order: Order<QueueHandoffSpec>, _: Host, _: CancellationToken) -> Vec<Finding> {
        let restore = async {
            let (redis, settings) = (Redis::new(Base::of(&order)?.redis), Settings::of(&order)?);
            let mut lines = Vec::new();
            for name in &order.spec.queues {
                let (keys, mut restored) = (exchange::Keys::new(name), 0);
                let reap = Exchange { reap: Some(u64::MAX), ..Exchange::default() };
                while let reaped @ 1.. = reap.run(&redis, &keys, &settings).await?.reaped {
                    restored += reaped;
                }
                lines.push(format!("{name:?}: {restored} lapsed holds restored"));
            }
            Ok(lines)
        };
        findings(restore.await)
    }

    async fn command(
        command: Command,
        order: Order<QueueHandoffSpec>,
        _: Host,
        _: CancellationToken,
    ) -> Vec<Finding> {
        let Command::DeadLetters(asked) = command else { return Command::unsupported() };
        findings(
            async {
                dead_letters::run(&Redis::new(Base::of(&order)?.redis), &order.spec.queues, &asked)
                    .await
            }
            .await,
        )
    }

    async fn check(order: Order<QueueHandoffSpec>, _: Host) -> Vec<Problem> {
        let survey = async {
            let base = Base::of(&order)?;
            let safety = Standing::survey(&Redis::new(base.redis), &base.election).await?.safety();
            safety.problem().cloned().map_or(Ok(()), Err)
        };
        Settings::of(&order).err().into_iter().chain(survey.await.err()).collect()
    }
}
