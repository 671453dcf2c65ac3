//! What every host does around an engine: feed it, outlive its panics, and log its verdicts.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{Instrument, Span, error, info, warn};

use crate::{
    api::{Problem, Reason, Severity},
    engine::{Host, Input, Kind, Report, ResourceId, paced},
    store::Backoff,
};

/// Runs an engine on its input, which is absent until the host has seen the resource and its Secrets.
#[derive(Default)]
pub(super) struct Runner(watch::Sender<Option<Input>>);

impl Runner {
    /// Passes `input` on, if it is news.
    pub(super) fn offer(&self, input: Input) {
        if self.0.borrow().as_ref() != Some(&input) {
            self.0.send_replace(Some(input));
        }
    }

    /// Runs the engine from the first input until `shutdown`.
    pub(super) async fn serve(
        &self,
        kind: &dyn Kind,
        host: Host,
        reports: &watch::Sender<Report>,
        shutdown: &CancellationToken,
    ) {
        let mut offers = self.0.subscribe();
        offers.mark_changed();
        let mut next = async || loop {
            offers.changed().await.expect("the sender is borrowed for this call");
            if let Some(input) = offers.borrow_and_update().clone() {
                return input;
            }
        };
        let Some(first) = shutdown.run_until_cancelled(next()).await else { return };
        let (inputs, inputs_seen) = watch::channel(first);
        let forward = async {
            loop {
                inputs.send_replace(next().await);
            }
        };
        tokio::select! {
            () = restarting(kind, inputs_seen, host, reports, shutdown) => {}
            () = forward => {}
            () = log_changes(reports.subscribe()) => {}
        }
    }
}

/// The span that names a resource in its worker's logs.
pub(super) fn span(kind: &dyn Kind, id: &ResourceId) -> Span {
    tracing::error_span!("worker", kind = %kind.api_resource().kind, resource = %id)
}

async fn restarting(
    kind: &dyn Kind,
    inputs: watch::Receiver<Input>,
    host: Host,
    reports: &watch::Sender<Report>,
    shutdown: &CancellationToken,
) {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        // Its own token, so that the tasks of an engine that panicked stop too.
        let stop = shutdown.child_token();
        let engine = kind.serve(inputs.clone(), host.clone(), reports.clone(), stop.clone());
        if AbortOnDropHandle::new(tokio::spawn(engine.in_current_span())).await.is_ok() {
            return;
        }
        stop.cancel();
        let message = "The worker panicked and will be restarted. This is a bug in Weir: \
                       report it, with the log.";
        let generation = inputs.borrow().resource.generation;
        reports.send_replace(
            Report::unfit(Problem::new(Reason::WorkerCrashing, message)).at(generation),
        );
        if !backoff.wait(shutdown).await {
            return;
        }
    }
}

async fn log_changes(reports: watch::Receiver<Report>) {
    let mut last = reports.borrow().clone();
    let mut reports = pin!(paced(reports));
    while let Some(report) = reports.next().await {
        let Report { generation, role, problem, summary, safety, notice, .. } = &report;
        if (role, problem, summary) != (&last.role, &last.problem, &last.summary) {
            match problem {
                None => info!(generation, ?role, reason = %Reason::Working, "{summary}"),
                Some(problem) => {
                    let (reason, message) = (problem.reason, problem.in_full());
                    match reason.severity() {
                        Severity::Blocked => error!(generation, ?role, %reason, "{message}"),
                        Severity::Retrying if reason != Reason::WorkerStarting => {
                            warn!(generation, ?role, %reason, "{message}");
                        }
                        _ => info!(generation, ?role, %reason, "{message}"),
                    }
                }
            }
        }
        if let Some(doubt) = safety.problem()
            && *safety != last.safety
            && problem.as_ref() != Some(doubt)
        {
            warn!(reason = %doubt.reason, "{}", doubt.message);
        }
        if let Some(notice) = notice.as_ref().filter(|_| *notice != last.notice) {
            warn!(reason = %notice.reason, "{}", notice.message);
        }
        last = report;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use serde_json::json;

    use super::*;
    use crate::{
        api::cohort_sync::CohortSyncSpec,
        engine::{Assignment, Command, Engine, Finding, KindOf, Resource, Worker},
        store::Secrets,
    };

    #[derive(Default)]
    struct PanicsOnce;

    impl Engine for PanicsOnce {
        type Spec = CohortSyncSpec;
        type Config = ();

        fn configure(_: &Assignment<Self::Spec>) -> Result<(), Problem> {
            Ok(())
        }

        async fn work(&self, (): (), worker: Worker<Self::Spec>) -> Result<(), Problem> {
            static PANICKED: AtomicBool = AtomicBool::new(false);
            assert!(PANICKED.swap(true, Ordering::Relaxed), "the first run panics");
            worker.reporter.publish(Report { summary: "back".into(), ..Report::default() });
            worker.stop.cancelled().await;
            Ok(())
        }

        async fn once(_: Assignment<Self::Spec>, _: Host, _: CancellationToken) -> Vec<Finding> {
            Vec::new()
        }

        async fn command(
            &self,
            _: Command,
            _: Assignment<Self::Spec>,
            _: Host,
            _: CancellationToken,
        ) -> Vec<Finding> {
            Command::unsupported()
        }

        async fn check(_: Assignment<Self::Spec>, _: Host) -> Vec<Problem> {
            Vec::new()
        }
    }

    #[tokio::test]
    async fn engine_that_panics_is_reported_and_restarted() {
        let runner = Runner::default();
        let resource = Resource {
            id: ResourceId { namespace: "default".into(), name: "a".into() },
            generation: 1,
            annotations: Default::default(),
            mailbox: Default::default(),
            spec: json!({"redis": {"url": "redis://127.0.0.1:1"}, "cohorts": []}),
        };
        runner.offer(Input { resource, secrets: Secrets::default() });
        let host = Host { scratch: "unused".into(), files: None, bind: None, progress: None };
        let (reports, mut seen) = watch::channel(Report::default());
        let shutdown = CancellationToken::new();

        let watcher = async {
            let crashing = |problem: &Problem| problem.reason == Reason::WorkerCrashing;
            seen.wait_for(|report| report.problem.as_ref().is_some_and(crashing)).await.unwrap();
            seen.wait_for(|report| report.summary == "back").await.unwrap();
            shutdown.cancel();
        };
        let engine = runner.serve(&KindOf::<PanicsOnce>::KIND, host, &reports, &shutdown);
        let both = futures::future::join(engine, watcher);
        assert!(tokio::time::timeout(Duration::from_secs(30), both).await.is_ok());
    }
}
