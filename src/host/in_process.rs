//! The host of `--workers in-process`: a task of the operator, which reads Secrets from the API.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
};

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::Instrument;

use super::{
    runner::{self, Runner},
    scratch::Scratch,
};
use crate::{
    api::{Problem, Reason, WatchPauses},
    engine::{Host, Input, Kind, Report, Resource, paced},
};

/// What the operator can see of an in-process worker.
#[derive(Clone, Default)]
pub struct WorkerView {
    /// The engine's last report.
    pub report: Option<Report>,
    /// What keeps the host from giving the engine its current spec.
    pub obstacle: Option<Problem>,
}

/// One resource's worker. It stops when this is dropped.
pub struct InProcessWorker {
    resources: watch::Sender<Resource>,
    view: Arc<Mutex<WorkerView>>,
    _stop: DropGuard,
}

impl InProcessWorker {
    /// Starts a worker among `tasks`. It calls `on_change` each time that its view changes.
    pub fn start(
        kind: &'static dyn Kind,
        client: Client,
        resource: Resource,
        tasks: &TaskTracker,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let span = runner::span(kind, &resource.id);
        let secrets = Api::namespaced(client, &resource.id.namespace);
        let (resources, resources_seen) = watch::channel(resource);
        let (view, stop) = (Arc::<Mutex<WorkerView>>::default(), CancellationToken::new());
        let task = Task { kind, secrets, view: view.clone(), on_change: Box::new(on_change) };
        tasks.spawn(task.run(resources_seen, stop.clone()).instrument(span));
        Self { resources, view, _stop: stop.drop_guard() }
    }

    /// Passes on the resource as it now is.
    pub fn update(&self, resource: Resource) {
        if *self.resources.borrow() != resource {
            self.resources.send_replace(resource);
        }
    }

    /// The worker's state now.
    pub fn view(&self) -> WorkerView {
        self.view.lock().clone()
    }
}

struct Task {
    kind: &'static dyn Kind,
    secrets: Api<Secret>,
    view: Arc<Mutex<WorkerView>>,
    on_change: Box<dyn Fn() + Send + Sync>,
}

impl Task {
    async fn run(self, resources: watch::Receiver<Resource>, stop: CancellationToken) {
        let scratch = match Scratch::temporary() {
            Ok(scratch) => scratch,
            Err(problem) => return self.show(|view| view.obstacle = Some(problem)),
        };
        let host = Host { scratch: scratch.path(), files: None, bind: None, progress: None };
        let runner = Runner::default();
        let reports = watch::Sender::new(Report::starting().at(resources.borrow().generation));
        let publish = async {
            let mut reports = pin!(paced(reports.subscribe()));
            while let Some(report) = reports.next().await {
                self.show(|view| view.report = Some(report));
            }
        };
        tokio::select! {
            () = runner.serve(self.kind, host, &reports, &stop) => {}
            () = self.follow(resources, &runner) => {}
            () = publish => {}
        }
    }

    /// Offers each version of the resource once all of its Secrets have been looked up, so that
    /// one that is merely unread is never reported missing. It never returns.
    async fn follow(&self, mut resources: watch::Receiver<Resource>, runner: &Runner) {
        loop {
            let mut resource = resources.borrow_and_update().clone();
            let names = self.secret_names(&resource);
            let mut updates = pin!(self.watch_secrets(&names));
            let mut known = BTreeMap::new();
            while self.secret_names(&resource) == names {
                if known.len() == names.len() {
                    let secrets = known.clone().into_iter().collect();
                    runner.offer(Input { resource: resource.clone(), secrets });
                    self.show(|view| view.obstacle = None);
                }
                tokio::select! {
                    Ok(()) = resources.changed() => resource = resources.borrow().clone(),
                    (name, update) = updates.select_next_some() => match update {
                        Ok(secret) => drop(known.insert(name, data_of(secret))),
                        // What was read before stands while the API server is away.
                        Err(_) if known.contains_key(&name) => {}
                        Err(error) => self.show(|view| view.obstacle = Some(unread(&name, &error))),
                    },
                }
            }
        }
    }

    fn secret_names(&self, resource: &Resource) -> BTreeSet<String> {
        self.kind.declared(resource).map(|declared| declared.secret_names).unwrap_or_default()
    }

    fn watch_secrets(
        &self,
        names: &BTreeSet<String>,
    ) -> stream::Fuse<impl Stream<Item = (String, watcher::Result<Option<Secret>>)> + use<>> {
        let watches = names.iter().cloned().map(|name| {
            let updates =
                watcher::watch_object(self.secrets.clone(), &name).backoff(WatchPauses::default());
            updates.map(move |update| (name.clone(), update)).boxed()
        });
        stream::select_all(watches).chain(stream::pending()).fuse()
    }

    fn show(&self, change: impl FnOnce(&mut WorkerView)) {
        change(&mut self.view.lock());
        (self.on_change)();
    }
}

fn data_of(secret: Option<Secret>) -> BTreeMap<String, Vec<u8>> {
    let data = secret.and_then(|secret| secret.data).unwrap_or_default();
    data.into_iter().map(|(key, value)| (key, value.0)).collect()
}

fn unread(name: &str, error: &watcher::Error) -> Problem {
    // Only the server's own refusal is quoted: an error in decoding could quote the Secret.
    let cause = match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => &status.message,
        _ => "the request failed",
    };
    let message = format!(
        "Cannot read Secret {name:?}: {cause}. With --workers in-process, the operator needs \
         to list and watch Secrets."
    );
    Problem::new(Reason::ApiRequestFailed, message)
}
