//! `weir suspend`, `resume`, `sync` and `approve`: an edit to a resource, and a wait for its status.

use std::{pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use futures::TryStreamExt;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Cluster, api_failure, say,
    target::{Target, parse},
};
use crate::{
    api::{ConditionType, Reason, Status, Truth, WatchPauses, annotation},
    engine::Command,
};

#[derive(Args)]
pub(super) struct Named {
    /// The resource.
    #[arg(value_name = "KIND/NAME")]
    resource: String,
    /// Its namespace. The default is that of the kubeconfig's context.
    #[arg(short, long)]
    namespace: Option<String>,
    /// How long to wait. The request stands even if this runs out.
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Args)]
pub(super) struct Refresh {
    #[command(flatten)]
    named: Named,
    /// For a CohortSync: reads only this cohort, even if its source says that it is unchanged.
    #[arg(long, value_name = "ID")]
    cohort: Option<String>,
}

#[derive(Args)]
pub(super) struct Approval {
    #[command(flatten)]
    named: Named,
    /// What status asks to have approved: a digest, resend:BATCH or drop:BATCH.
    #[arg(required_unless_present = "cohort")]
    what: Option<String>,
    /// For a CohortSync: publishes the version that is held of this cohort.
    #[arg(long, value_name = "ID")]
    cohort: Option<String>,
}

impl Refresh {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        match self.cohort {
            Some(cohort) => self.named.command(Command::Sync { cohort }, cluster, shutdown).await,
            None => {
                self.named
                    .ask(Request::Sync(jiff::Timestamp::now().to_string()), cluster, &shutdown)
                    .await
            }
        }
    }
}

impl Approval {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let Self { named, what, cohort } = self;
        match cohort {
            Some(cohort) => {
                named.command(Command::Approve { cohort, digest: what }, cluster, shutdown).await
            }
            None => named.ask(Request::Approve(what.unwrap_or_default()), cluster, &shutdown).await,
        }
    }
}

pub(super) enum Request {
    Suspend,
    Resume,
    Sync(String),
    Approve(String),
}

impl Request {
    fn patch(&self, object: &DynamicObject) -> anyhow::Result<Value> {
        let annotate =
            |name: &str, value: &str| json!({"metadata": {"annotations": {name: value}}});
        Ok(match self {
            Self::Suspend | Self::Resume => {
                json!({"spec": {"suspend": matches!(self, Self::Suspend)}})
            }
            _ if object.data["spec"]["suspend"] == true => {
                bail!("it is suspended: run weir resume first")
            }
            Self::Sync(value) => annotate(annotation::SYNC, value),
            Self::Approve(what) if is_held(object, what) => annotate(annotation::APPROVE, what),
            Self::Approve(what) => {
                bail!(
                    "nothing waits for the approval {what:?}: copy it from weir status, or for a cohort that status does not list add --cohort ID"
                )
            }
        })
    }

    /// Whether the request has been carried out, judging by a status of the current generation.
    fn is_done(&self, object: &DynamicObject, status: &Status) -> anyhow::Result<bool> {
        let ready = status.condition(ConditionType::Ready);
        let is_taken_up = match self {
            Self::Suspend => {
                return Ok(ready.is_some_and(|it| it.reason == Reason::Suspended.to_string()));
            }
            Self::Approve(what) => {
                // An approval may restart the worker, which waits for nothing until it is back.
                let restarting =
                    [Reason::WorkerStarting, Reason::WaitingForLease].map(|it| it.to_string());
                let is_back = ready.is_some_and(|it| !restarting.contains(&it.reason));
                return Ok(is_back && !is_held(object, what));
            }
            // The annotation is this request's, or that of a later one, which stands for both.
            Self::Sync(_) => {
                status.last_handled_sync.as_ref() == object.annotations().get(annotation::SYNC)
            }
            Self::Resume => true,
        };
        match status.condition(ConditionType::Stalled).filter(|_| is_taken_up) {
            Some(stalled) => bail!("{}: {}", stalled.reason, stalled.message),
            None => Ok(is_taken_up
                && (matches!(self, Self::Sync(_))
                    || ready.is_some_and(|it| it.status == Truth::True))),
        }
    }
}

fn is_held(object: &DynamicObject, what: &str) -> bool {
    let status = Status::deserialize(&object.data["status"]).unwrap_or_default();
    status.awaiting_approval.iter().any(|it| it == what)
}

impl Named {
    async fn command(
        self,
        command: Command,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let Self { resource, namespace, timeout } = self;
        Target { resource: Some(resource), namespace, timeout, paths: Vec::new() }
            .run(command, cluster, shutdown)
            .await
    }

    pub(super) async fn ask(
        &self,
        request: Request,
        cluster: &Cluster,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let ((kind, name), client) = (parse(&self.resource)?, cluster.connect().await?);
        let api = Api::namespaced_with(
            client.clone(),
            self.namespace.as_deref().unwrap_or(client.default_namespace()),
            &kind,
        );
        let mut last = "The operator has not seen it.".to_owned();
        let work = async {
            let patch = Patch::Merge(request.patch(&api.get(name).await.map_err(api_failure)?)?);
            let asked: DynamicObject =
                api.patch(name, &PatchParams::default(), &patch).await.map_err(api_failure)?;
            let mut versions =
                pin!(watch_object(api.clone(), name).backoff(WatchPauses::default()));
            while let Some(Some(object)) = versions.try_next().await? {
                let status = Status::deserialize(&object.data["status"]).unwrap_or_default();
                if Some(status.observed_generation) >= asked.metadata.generation {
                    last = status
                        .condition(ConditionType::Ready)
                        .map(|it| it.message.clone())
                        .unwrap_or_default();
                    if request.is_done(&object, &status)? {
                        return Ok(());
                    }
                }
            }
            bail!("the resource was deleted")
        };
        let outcome = shutdown
            .run_until_cancelled(tokio::time::timeout(self.timeout, work))
            .await
            .context("interrupted")?;
        outcome.map_err(|_| anyhow::anyhow!("it is not done after --timeout. {last}"))??;
        say(format_args!("{}: {last}", self.resource)).map(|()| ExitCode::SUCCESS)
    }
}
