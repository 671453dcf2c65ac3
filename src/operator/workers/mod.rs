//! The kinds that have workers: one driver, run once for each.
//!
//! A reconcile gives the resource its workers, judges what they report, and writes the verdict to status.

mod fleet;
mod in_process;
mod judge;
mod pods;
mod reconcile;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube::{
    Client,
    runtime::{Controller, controller, watcher},
};
pub use pods::PodSettings;

use self::{fleet::Fleet, in_process::InProcess, pods::Pods, reconcile::Driver};
use super::cache::{Change, Queue, Requests, Watches};
use crate::engine::{Kind, ResourceId};

const RECONCILES_AT_ONCE: u16 = 16;
/// Lets the watch events of one change arrive together, so that they cost one reconcile.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// Where workers run.
#[derive(Clone)]
pub enum Mode {
    /// In one Deployment for each resource.
    Pods(PodSettings),
    /// In tasks of the operator.
    InProcess,
}

/// Starts the watches of one kind, and returns its driver and the requests that they raise.
pub fn assemble(
    client: &Client,
    kind: &'static dyn Kind,
    mode: &Mode,
    watches: &mut Watches,
) -> (Arc<Driver>, Requests) {
    let resource = kind.api_resource();
    let (queue, writer, requests) = Queue::new(resource.clone());
    let fleet = match mode {
        Mode::Pods(settings) => {
            Fleet::Pods(Box::new(Pods::new(client, &resource, settings.clone(), &queue, watches)))
        }
        Mode::InProcess => {
            Fleet::InProcess(Box::new(InProcess::new(client.clone(), kind, queue.clone())))
        }
    };
    let driver = Arc::new(Driver::new(client.clone(), kind, queue.resources(), fleet));

    let follower = driver.clone();
    // `kubectl apply` keeps a second copy of the spec in an annotation. A write of status ignores annotations.
    let slim = |object: &mut kube::api::DynamicObject| {
        kube::ResourceExt::annotations_mut(object).retain(|name, _| name.starts_with("weir.dev/"))
    };
    watches.start(&resource, watcher::Config::default(), slim, writer, move |change| {
        follower.follow(&change);
        match change {
            Change::Applied(object) => queue.push(&ResourceId::of(object)),
            Change::Deleted(_) => {}
            Change::Relisted => queue.push_all(),
        }
    });
    (driver, requests)
}

/// Reconciles on each request. It never returns.
pub async fn drive((driver, requests): (Arc<Driver>, Requests)) {
    let config = controller::Config::default().concurrency(RECONCILES_AT_ONCE).debounce(DEBOUNCE);
    let (cache, resource) = (driver.resources.clone(), driver.kind.api_resource());
    Controller::for_stream_with(stream::pending(), cache, resource)
        .with_config(config)
        .reconcile_on(requests)
        .run(
            async |object, driver: Arc<Driver>| Ok(driver.reconcile(&object).await),
            |_, never: &std::convert::Infallible, _| match *never {},
            driver,
        )
        // The only errors left are requests for resources that have since gone.
        .for_each(async |_| {})
        .await;
}
