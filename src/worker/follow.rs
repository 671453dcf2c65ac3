//! Running an engine that starts afresh whenever what it was built from changes.

use std::pin::pin;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Order, Report};
use crate::api::Problem;

/// Runs `serve` on what `resolve` makes of each order, until `shutdown`. An order that resolves to
/// something else stops it through its token, and starts it again.
///
/// This keeps the report's generation. `serve` keeps the rest, and must leave that field alone.
pub async fn follow<S, Setup: Clone + PartialEq, F: Future<Output = ()>>(
    mut orders: watch::Receiver<Order<S>>,
    reports: &watch::Sender<Report>,
    shutdown: &CancellationToken,
    resolve: impl Fn(&Order<S>) -> Result<Setup, Problem>,
    serve: impl Fn(Setup, CancellationToken) -> F,
) {
    let latest = |orders: &mut watch::Receiver<Order<S>>| {
        let order = orders.borrow_and_update();
        (order.generation, resolve(&order))
    };
    while !shutdown.is_cancelled() {
        let (generation, setup) = latest(&mut orders);
        let stop = shutdown.child_token();
        let mut serving = pin!(async {
            match setup.clone() {
                Ok(setup) => {
                    reports.send_replace(Report::starting(generation));
                    serve(setup, stop.clone()).await;
                }
                Err(problem) => {
                    reports.send_replace(Report::idle(generation, problem));
                    stop.cancelled().await;
                }
            }
        });
        let outdated = async {
            while orders.changed().await.is_ok() {
                let (generation, next) = latest(&mut orders);
                if next != setup {
                    return;
                }
                reports.send_modify(|report| report.generation = generation);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = &mut serving => {}
            () = outdated => {
                stop.cancel();
                serving.await;
            }
        }
    }
}
