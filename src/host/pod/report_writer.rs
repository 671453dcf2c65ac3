//! Writes a pod's reports under its own key of the WorkerReport.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{PodHost, child_name};
use crate::{
    api::WorkerReport,
    engine::{Report, paced},
    host::Health,
    store::Backoff,
};

const DEADLINE: Duration = Duration::from_secs(10);
/// How long the operator has to list this pod in status before the report is taken for lost.
const RESEND_GAP: Duration = Duration::from_secs(10);

pub(super) struct ReportWriter {
    api: Api<WorkerReport>,
    name: String,
    pod: String,
    health: Health,
    listed: AtomicBool,
}

impl ReportWriter {
    pub(super) fn new(host: &PodHost, health: Health) -> Self {
        Self {
            api: Api::namespaced(host.client.clone(), &host.id.namespace),
            name: child_name(&host.kind.api_resource().kind, &host.id.name),
            pod: host.pod.clone(),
            health,
            listed: AtomicBool::new(false),
        }
    }

    /// Notes whether the resource's status lists this pod. A worker may not read the WorkerReport,
    /// so this is how it learns that the object was made anew without its key.
    pub(super) fn compare_with(&self, status: &Value) {
        let mut workers = status["workers"].as_array().into_iter().flatten();
        self.listed.store(workers.any(|worker| worker["pod"] == self.pod), Ordering::Relaxed);
    }

    /// Keeps this pod's key equal to the latest report, for as long as there are reports.
    pub(super) async fn publish(&self, reports: watch::Receiver<Report>) {
        let mut news = pin!(paced(reports.clone()));
        loop {
            tokio::select! {
                report = news.next() => if report.is_none() { return },
                () = self.unlisted() => {}
            }
            let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
            let written = loop {
                let report = reports.borrow().clone();
                match self.write(&report).await {
                    Ok(()) => break report,
                    Err(error) => {
                        tracing::warn!("cannot report to the operator, and carrying on: {error}");
                        sleep(backoff.next_pause()).await;
                    }
                }
            };
            // Only now: the key may have held the verdict of this pod's previous container. A pod that
            // is not Ready takes no clients, and replaces no pod that works.
            self.health.set_ready(!written.is_unfit);
        }
    }

    async fn unlisted(&self) {
        sleep(RESEND_GAP).await;
        while self.listed.load(Ordering::Relaxed) {
            sleep(RESEND_GAP).await;
        }
    }

    async fn write(&self, report: &Report) -> anyhow::Result<()> {
        let report = serde_json::to_string(report)?;
        let patch = Patch::Merge(json!({"spec": {"reports": {&self.pod: report}}}));
        timeout(DEADLINE, self.api.patch(&self.name, &PatchParams::default(), &patch)).await??;
        Ok(())
    }
}
