//! Runs an engine for as long as its spec can be decoded and is not suspended.

use std::pin::pin;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Engine, Host, Input, Order, Report};
use crate::api::{Problem, Reason, Spec};

pub(super) async fn supervise<E: Engine>(
    mut inputs: watch::Receiver<Input>,
    host: Host,
    reports: watch::Sender<Report>,
    shutdown: CancellationToken,
) {
    while !shutdown.is_cancelled() {
        let order = match runnable(&mut inputs) {
            Ok(order) => order,
            Err(idle) => {
                reports.send_replace(*idle);
                shutdown.run_until_cancelled(changed(&mut inputs)).await;
                continue;
            }
        };
        reports.send_replace(Report::starting(order.generation));
        let (orders, orders_seen) = watch::channel(order);
        let stop = shutdown.child_token();
        let mut engine = pin!(E::run(orders_seen, host.clone(), reports.clone(), stop.clone()));
        let forward = async {
            loop {
                changed(&mut inputs).await;
                match runnable(&mut inputs) {
                    Ok(order) => orders.send_replace(order),
                    Err(_) => break,
                };
            }
        };
        tokio::select! {
            () = &mut engine => {}
            () = forward => {
                stop.cancel();
                engine.await;
            }
        }
    }
}

/// The current order, or the report that says why there is nothing to run.
fn runnable<S: Spec>(inputs: &mut watch::Receiver<Input>) -> Result<Order<S>, Box<Report>> {
    let input = inputs.borrow_and_update();
    let idle = |problem| Box::new(Report::idle(input.resource.generation, problem));
    let order = Order::<S>::decode(&input).map_err(idle)?;
    if order.spec.common().suspend {
        let message = "Work is suspended. Set spec.suspend to false to resume.";
        return Err(idle(Problem::new(Reason::Suspended, message)));
    }
    Ok(order)
}

/// A host whose input never changes may drop its sender, and the last input then stands.
async fn changed(inputs: &mut watch::Receiver<Input>) {
    if inputs.changed().await.is_err() {
        std::future::pending().await
    }
}
