//! Following edits: it runs an engine on each config in turn, unless the spec is suspended or cannot
//! be used, and one-off commands beside it.

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Assignment, Edits, Engine, Host, Input, Report, Reporter, Worker, answers::answer_requests,
    edits::changed,
};
use crate::api::{Problem, Reason, Spec};

/// How soon work that could not begin is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn supervise<E: Engine>(
    inputs: watch::Receiver<Input>,
    host: Host,
    reports: watch::Sender<Report>,
    shutdown: CancellationToken,
) {
    let reporter = Reporter::default();
    reporter.publish_idle(inputs.borrow().resource.generation, Report::starting());
    let mut own = reporter.subscribe();
    let (answers, mut answers_seen) = watch::channel(None);
    let engine = &Mutex::<Arc<E>>::default();
    let commands = answer_requests(
        engine,
        inputs.clone(),
        host.clone(),
        own.clone(),
        answers,
        shutdown.clone(),
    );
    let merge = async {
        loop {
            let answer = answers_seen.borrow_and_update().clone();
            reports.send_replace(Report { answer, ..own.borrow_and_update().clone() });
            tokio::select! {
                () = changed(&mut own) => {}
                () = changed(&mut answers_seen) => {}
            }
        }
    };
    tokio::select! {
        _ = futures::future::join(follow(engine, inputs, host, reporter, shutdown), commands) => {}
        () = merge => {}
    }
}

async fn follow<E: Engine>(
    engine: &Mutex<Arc<E>>,
    mut inputs: watch::Receiver<Input>,
    host: Host,
    reporter: Reporter,
    shutdown: CancellationToken,
) {
    while !shutdown.is_cancelled() {
        let input = inputs.borrow_and_update().clone();
        let (assignment, config) = match runnable::<E>(&input) {
            Ok(runnable) => runnable,
            Err(report) => {
                // Its metrics go with it.
                *engine.lock() = Arc::default();
                reporter.publish_idle(input.resource.generation, *report);
                shutdown.run_until_cancelled(changed(&mut inputs)).await;
                continue;
            }
        };
        reporter.publish_idle(assignment.generation, Report::starting());
        let (assignments, stop) = (watch::Sender::new(assignment), shutdown.child_token());
        let engine = engine.lock().clone();
        let mut work = pin!(async {
            while !stop.is_cancelled() {
                let worker = Worker {
                    edits: Edits::new(assignments.subscribe(), reporter.clone()),
                    host: host.clone(),
                    reporter: reporter.clone(),
                    stop: stop.clone(),
                };
                if let Err(problem) = engine.work(config.clone(), worker).await {
                    reporter.publish(Report::unfit(problem));
                }
                stop.run_until_cancelled(sleep(RETRY_PAUSE)).await;
            }
        });
        tokio::select! {
            () = &mut work => {}
            () = pass_on_edits::<E>(&mut inputs, &config, &assignments) => {
                stop.cancel();
                work.await;
            }
        }
    }
}

/// Returns at the first edit that work on `config` cannot take.
async fn pass_on_edits<E: Engine>(
    inputs: &mut watch::Receiver<Input>,
    config: &E::Config,
    assignments: &watch::Sender<Assignment<E::Spec>>,
) {
    loop {
        changed(inputs).await;
        let Ok((edited, needed)) = runnable::<E>(&inputs.borrow_and_update()) else { return };
        if needed != *config {
            return;
        }
        if edited != *assignments.borrow() {
            assignments.send_replace(edited);
        }
    }
}

type Runnable<E> = (Assignment<<E as Engine>::Spec>, <E as Engine>::Config);

/// What to run, or the report that says why there is nothing.
fn runnable<E: Engine>(input: &Input) -> Result<Runnable<E>, Box<Report>> {
    let assignment = Assignment::<E::Spec>::decode(input).map_err(Report::unfit)?;
    if assignment.spec.common().suspend {
        let message = "Work is suspended. Set spec.suspend to false to resume.";
        return Err(Report::idle(Problem::new(Reason::Suspended, message)).into());
    }
    let config = E::configure(&assignment).map_err(Report::unfit)?;
    Ok((assignment, config))
}
