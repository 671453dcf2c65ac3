//! Runs an engine for as long as its spec can be decoded and is not suspended, and commands
//! beside it.

use std::pin::pin;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Engine, Host, Input, Order, Report, command::answer_requests};
use crate::api::{Problem, Reason, Spec};

pub(super) async fn supervise<E: Engine>(
    inputs: watch::Receiver<Input>,
    host: Host,
    reports: watch::Sender<Report>,
    shutdown: CancellationToken,
) {
    let (own, mut own_seen) = watch::channel(Report::starting(inputs.borrow().resource.generation));
    let (answers, mut answers_seen) = watch::channel(None);
    let commands = answer_requests::<E>(
        inputs.clone(),
        host.clone(),
        own.subscribe(),
        answers,
        shutdown.clone(),
    );
    let merge = async {
        loop {
            let answer = answers_seen.borrow_and_update().clone();
            reports.send_replace(Report { answer, ..own_seen.borrow_and_update().clone() });
            tokio::select! {
                Ok(()) = own_seen.changed() => {}
                Ok(()) = answers_seen.changed() => {}
                else => std::future::pending().await,
            }
        }
    };
    tokio::select! {
        _ = futures::future::join(run_unless_suspended::<E>(inputs, host, own, shutdown), commands) => {}
        () = merge => {}
    }
}

async fn run_unless_suspended<E: Engine>(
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
