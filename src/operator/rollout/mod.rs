//! FlagRollout: keeping flags in order on other people's workloads.
//!
//! `observe` reads templates and pods, `plan` decides from those alone, and `reconcile` carries the plan
//! out. The chart's admission policy then holds everyone to what status permits.

mod admission;
mod edit;
mod kind;
mod observe;
pub mod plan;
mod probe;
mod reading;
mod reconcile;
mod records;
mod status;
mod version;
mod view;

use std::{collections::HashMap, sync::Arc};

pub use kind::RolloutKind;
use kube::{
    Client, CustomResourceExt, ResourceExt,
    runtime::{reflector::store::Writer, watcher},
};
use parking_lot::Mutex;
pub use reading::{Reading, read};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub use version::Version;
pub use view::{Build, PodView, TargetView, Workload};

use super::vital;
use crate::{
    api::flag_rollout::FlagRollout,
    operator::cache::{Change, Watches},
};

/// Watches FlagRollouts, and once `begin` is cancelled reconciles each in a task of its own, so that one's
/// slow probes delay no other.
pub(crate) fn start(client: &Client, watches: &mut Watches, begin: CancellationToken) {
    let (client, resource) = (client.clone(), FlagRollout::api_resource());
    let cache = Writer::<kube::api::DynamicObject>::new(resource.clone());
    let known = cache.as_reader();
    let tasks = Mutex::new(HashMap::new());
    watches.start(
        &resource,
        watcher::Config::default(),
        |_| {},
        cache,
        move |change| {
            let mut tasks = tasks.lock();
            let changed = match change {
                Change::Applied(object) => vec![Arc::new(object.clone())],
                Change::Deleted(_) | Change::Relisted => {
                    let all = known.state();
                    tasks.retain(|uid, _| all.iter().any(|object| object.metadata.uid == *uid));
                    all
                }
            };
            for object in changed {
                let (latest, _) = tasks.entry(object.uid()).or_insert_with(|| {
                    let (latest, seen) = watch::channel(object.clone());
                    let task = reconcile::run(client.clone(), seen, begin.clone());
                    (latest, vital::spawn(task))
                });
                latest.send_replace(object);
            }
        },
    );
}
