//! Running an engine that starts afresh whenever what it was built from changes.

use std::pin::pin;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Order, Report};
use crate::api::{Problem, annotation::SYNC};

/// Runs `serve` on what `resolve` makes of each order, until `shutdown`. An order that resolves to
/// something else stops it through its token, and starts it again.
///
/// This keeps the report's generation, and its echo of `weir.dev/sync`. `serve` keeps the rest.
pub async fn follow<S: crate::api::Spec, Setup: Clone + PartialEq, F: Future<Output = ()>>(
    mut orders: watch::Receiver<Order<S>>,
    reports: &watch::Sender<Report>,
    shutdown: &CancellationToken,
    resolve: impl Fn(&Order<S>) -> Result<Setup, Problem>,
    serve: impl Fn(Setup, CancellationToken) -> F,
) {
    let latest = |orders: &mut watch::Receiver<Order<S>>| {
        let order = orders.borrow_and_update();
        (order.generation, order.annotation(SYNC).map(str::to_owned), resolve(&order))
    };
    while !shutdown.is_cancelled() {
        let (generation, handled_sync, setup) = latest(&mut orders);
        let stop = shutdown.child_token();
        let mut serving = pin!(async {
            match setup.clone() {
                Ok(setup) => {
                    reports.send_replace(Report { handled_sync, ..Report::starting(generation) });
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
                let (generation, sync, next) = latest(&mut orders);
                if next != setup {
                    return;
                }
                reports.send_modify(|report| {
                    (report.generation, report.handled_sync) = (generation, sync)
                });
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
