//! The host of `weir worker`: it watches its own resource, reads mounted Secrets, and writes its
//! reports to a WorkerReport. While the API server is away, the engine carries on.

mod mounted;
mod reporter;
mod shape;

use std::{path::PathBuf, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher::watch_object},
};
pub use shape::PodShape;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, warn};

use self::{reporter::Reporter, shape::Gate};
use super::{
    Health,
    engine::{self, Feed},
    resource_of,
};
use crate::worker::{Host, Input, Kind, Report, ResourceId};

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
        let (feed, stop) = (Feed::default(), shutdown.child_token());
        let reports = watch::Sender::new(Report::starting(0));
        let reporter = Reporter::new(&self, health);
        let follow = async {
            self.follow(&feed, &reporter).await;
            info!("the resource is gone");
            stop.cancel();
            std::future::pending().await
        };
        let work = async {
            tokio::select! {
                () = feed.serve(self.kind, host, &reports, &stop) => {}
                () = reporter.publish(reports.subscribe()) => {}
                () = follow => {}
            }
        };
        work.instrument(engine::span(self.kind, &self.id)).await;
    }

    /// Feeds the engine until the resource is gone.
    async fn follow(&self, feed: &Feed, reporter: &Reporter) {
        let resource = self.kind.api_resource();
        let api: Api<DynamicObject> =
            Api::namespaced_with(self.client.clone(), &self.id.namespace, &resource);
        let mut updates = pin!(watch_object(api, &self.id.name).default_backoff());
        let mut gate = Gate::new(self.kind, &self.shape);
        let mut poll = tokio::time::interval(SECRETS_POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = poll.tick() => {}
                Some(update) = updates.next() => match update {
                    Ok(Some(object)) if object.uid().as_ref() == Some(&self.uid) => {
                        reporter.compare_with(&object.data["status"]);
                        gate.admit(resource_of(&object));
                    }
                    Ok(_) => return,
                    Err(error) => warn!("cannot watch the resource, and carrying on: {error}"),
                },
            }
            if let Some((resource, secret_names)) = gate.current() {
                match mounted::read(&self.secrets_dir, secret_names).await {
                    Ok(secrets) => feed.offer(Input { resource: resource.clone(), secrets }),
                    Err(error) => warn!("cannot read the mounted Secrets: {error}"),
                }
            }
        }
    }
}
