//! The host of `weir worker`: it watches its own resource, reads mounted Secrets, and writes its
//! reports to a WorkerReport. While the API server is away, the engine carries on.

mod mounted;
mod report_writer;
mod shape;

use std::{path::PathBuf, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, warn};

use self::{report_writer::ReportWriter, shape::Gate};
use super::{
    Health,
    runner::{self, Runner},
};
use crate::{
    api::WatchPauses,
    engine::{Host, Input, Kind, Report, Resource, ResourceId},
};

pub use shape::PodShape;

const SECRETS_POLL: Duration = Duration::from_secs(1);

/// The name of the WorkerReport, and of every other object made for the resource `name`.
pub fn child_name(kind: &str, name: &str) -> String {
    format!("{name}-{}", kind.to_lowercase())
}

/// Runs one resource's engine in a pod.
pub struct PodHost {
    /// The resource's kind.
    pub kind: &'static dyn Kind,
    /// A client with the worker's Role.
    pub client: Client,
    /// The resource.
    pub id: ResourceId,
    /// Its uid. A resource of the same name with another uid has other pods.
    pub uid: String,
    /// The [`PodShape::digest`] that this pod was made for.
    pub shape: String,
    /// This pod's name, which is its key in the WorkerReport.
    pub pod: String,
    /// Where each Secret is mounted, under its name.
    pub secrets_dir: PathBuf,
    /// The engine's scratch folder.
    pub scratch_dir: PathBuf,
}

impl PodHost {
    /// Runs until `shutdown`, or until the resource is gone.
    pub async fn run(self, health: Health, shutdown: CancellationToken) {
        let host = Host {
            scratch: self.scratch_dir.clone(),
            files: None,
            bind: Some(std::net::Ipv6Addr::UNSPECIFIED.into()),
            progress: None,
        };
        let (runner, stop) = (Runner::default(), shutdown.child_token());
        let reports = watch::Sender::new(Report::starting());
        let report_writer = ReportWriter::new(&self, health);
        let follow = async {
            self.follow(&runner, &report_writer).await;
            info!("the resource is gone");
            stop.cancel();
            std::future::pending().await
        };
        let work = async {
            tokio::select! {
                () = runner.serve(self.kind, host, &reports, &stop) => {}
                () = report_writer.publish(reports.subscribe()) => {}
                () = follow => {}
            }
        };
        work.instrument(runner::span(self.kind, &self.id)).await;
    }

    /// Feeds the engine until the resource is gone.
    async fn follow(&self, runner: &Runner, report_writer: &ReportWriter) {
        let resource = self.kind.api_resource();
        let api: Api<DynamicObject> =
            Api::namespaced_with(self.client.clone(), &self.id.namespace, &resource);
        let mut updates = pin!(watch_object(api, &self.id.name).backoff(WatchPauses::default()));
        let mut gate = Gate::new(self.kind, &self.shape);
        let mut poll = tokio::time::interval(SECRETS_POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = poll.tick() => {}
                Some(update) = updates.next() => match update {
                    Ok(Some(object)) if object.uid().as_ref() == Some(&self.uid) => {
                        let status = &object.data["status"];
                        report_writer.compare_with(status);
                        let mut resource = Resource::of(&object);
                        // Every replica reads the same status, so they agree on one.
                        resource.mailbox.has_other_deputy = status["workers"][0]["pod"] != self.pod;
                        gate.admit(resource);
                    }
                    Ok(_) => return,
                    Err(error) => warn!("cannot watch the resource, and carrying on: {error}"),
                },
            }
            if let Some((resource, secret_names)) = gate.current() {
                match mounted::read(&self.secrets_dir, secret_names).await {
                    Ok(secrets) => runner.offer(Input { resource: resource.clone(), secrets }),
                    Err(error) => warn!("cannot read the mounted Secrets: {error}"),
                }
            }
        }
    }
}
