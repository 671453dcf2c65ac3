//! Watches that keep caches current, and the queue through which they ask for reconciles.

use std::{fmt::Debug, hash::Hash, pin::pin};

use futures::{StreamExt, channel::mpsc};
use kube::{
    Api, Client, Resource,
    api::DynamicObject,
    core::ApiResource,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::vital;
use crate::{api::WatchPauses, engine::ResourceId};

/// A change that a cache has just taken in.
pub(crate) enum Change<'a, K> {
    Applied(&'a K),
    Deleted(&'a K),
    /// The cache was filled anew, so anything may have changed or gone.
    Relisted,
}

/// A list is decoded a page at a time, and that sets the operator's peak memory.
const PAGE: u32 = 20;

/// The watches of one namespace, or of all.
pub(crate) struct Watches {
    client: Client,
    namespace: Option<String>,
    tasks: Vec<AbortOnDropHandle<()>>,
    filled: Vec<CancellationToken>,
}

impl Watches {
    pub(super) fn new(client: &Client, namespace: Option<String>) -> Self {
        Self { client: client.clone(), namespace, tasks: Vec::new(), filled: Vec::new() }
    }

    /// Keeps `cache` current with what `slim` leaves of each object, and calls `on_change` after each change.
    pub(crate) fn start<K>(
        &mut self,
        kind: &K::DynamicType,
        config: watcher::Config,
        slim: fn(&mut K),
        mut cache: Writer<K>,
        on_change: impl Fn(Change<K>) + Send + 'static,
    ) where
        K: Resource<Scope = kube::core::DynamicResourceScope>
            + Clone
            + Debug
            + DeserializeOwned
            + Send
            + Sync
            + 'static,
        K::DynamicType: Clone + Eq + Hash + Send + Sync,
    {
        let api: Api<K> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        };
        let (plural, filled) = (K::plural(kind).into_owned(), CancellationToken::new());
        self.filled.push(filled.clone());
        self.tasks.push(vital::spawn(async move {
            let events =
                watcher::watcher(api, config.page_size(PAGE)).backoff(WatchPauses::default());
            let mut events = pin!(events.modify(|object| object.meta_mut().managed_fields = None));
            while let Some(event) = events.next().await {
                let Ok(event) = event.inspect_err(|error| log_failure(&plural, error)) else {
                    continue;
                };
                cache.apply_watcher_event(&event.clone().modify(slim));
                match &event {
                    Event::Apply(object) => on_change(Change::Applied(object)),
                    Event::Delete(object) => on_change(Change::Deleted(object)),
                    Event::InitDone => {
                        on_change(Change::Relisted);
                        filled.cancel();
                    }
                    // A list reaches the cache only when it is complete.
                    Event::Init | Event::InitApply(_) => {}
                }
            }
        }));
    }

    /// Waits until every cache has had its first list.
    pub(super) async fn filled(&self) {
        for filled in &self.filled {
            filled.cancelled().await;
        }
    }

    pub(super) async fn stop(self) {
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        futures::future::join_all(self.tasks).await;
    }
}

fn log_failure(plural: &str, error: &watcher::Error) {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            tracing::error!("the cluster has no {plural}: run `weir crds | kubectl apply -f -`");
        }
        // The watcher lists again by itself when its place in the history has expired.
        watcher::Error::WatchError(status) if status.code == 410 => {}
        _ => tracing::warn!("cannot watch {plural}: {error}"),
    }
}

pub(super) type Requests = mpsc::UnboundedReceiver<ObjectRef<DynamicObject>>;

/// Asks for reconciles of one kind's resources.
#[derive(Clone)]
pub(super) struct Queue {
    resource: ApiResource,
    resources: Store<DynamicObject>,
    requests: mpsc::UnboundedSender<ObjectRef<DynamicObject>>,
}

impl Queue {
    pub(super) fn new(resource: ApiResource) -> (Self, Writer<DynamicObject>, Requests) {
        let cache = Writer::new(resource.clone());
        let (requests, receiver) = mpsc::unbounded();
        (Self { resource, resources: cache.as_reader(), requests }, cache, receiver)
    }

    pub(super) fn resources(&self) -> Store<DynamicObject> {
        self.resources.clone()
    }

    pub(super) fn push(&self, id: &ResourceId) {
        let request = ObjectRef::new_with(&id.name, self.resource.clone()).within(&id.namespace);
        // The receiver goes only at shutdown.
        let _ = self.requests.unbounded_send(request);
    }

    pub(super) fn push_all(&self) {
        self.resources.state().iter().for_each(|object| self.push(&ResourceId::of(object)));
    }
}
