//! What a day-two command works on: a resource in the cluster, or the resources in some manifests.

use std::{path::PathBuf, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use futures::TryStreamExt;
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Files, connect, exit_code, print_finding, say};
use crate::{
    KINDS,
    api::{Answer, ConditionType, Reason, Role, Status, annotation},
    host::LocalHost,
    worker::{Command, Request},
};

#[derive(Args)]
pub(super) struct Target {
    /// The resource in the cluster. Its active worker does the work, so only that needs the stores.
    #[arg(value_name = "KIND/NAME", required_unless_present = "paths", conflicts_with = "paths")]
    resource: Option<String>,
    /// The resource's namespace. The default is that of the kubeconfig's context.
    #[arg(short, long, conflicts_with = "paths")]
    namespace: Option<String>,
    /// How long to wait for the worker's answer.
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Manifests, Secrets included, to work on from here with no cluster.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    paths: Vec<PathBuf>,
}

impl Target {
    /// Runs `command` and prints what came of it.
    pub(super) async fn run(
        self,
        command: Command,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let Some(resource) = &self.resource else {
            return run_here(Files { paths: self.paths }, command, shutdown).await;
        };
        let (api, name) = locate(resource, self.namespace.as_deref()).await?;
        let request = Request { id: uuid::Uuid::new_v4().simple().to_string(), command };
        set_request(&api, name, json!(serde_json::to_string(&request)?)).await?;
        let answered = tokio::time::timeout(self.timeout, wait_for_answer(&api, name, &request.id));
        let answered = shutdown.run_until_cancelled(answered).await;
        // A request left behind would run whenever a worker next came up.
        withdraw(&api, name, &request.id).await;
        let answer = answered
            .context("interrupted")?
            .context("the worker did not answer within --timeout")??;
        answer.lines.iter().try_for_each(say)?;
        answer.problems.iter().for_each(|problem| eprintln!("{problem}"));
        Ok(exit_code(answer.problems.is_empty()))
    }
}

async fn run_here(
    files: Files,
    command: Command,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    let mut success = true;
    for manifest in files.load(&shutdown).await? {
        for finding in
            LocalHost::default().command(&manifest, command.clone(), shutdown.clone()).await
        {
            success &= finding.is_ok();
            print_finding(&manifest, &finding)?;
        }
    }
    anyhow::ensure!(!shutdown.is_cancelled(), "interrupted");
    Ok(exit_code(success))
}

/// Takes a kind in any letter case, singular or plural, as kubectl does.
async fn locate<'a>(
    resource: &'a str,
    namespace: Option<&str>,
) -> anyhow::Result<(Api<DynamicObject>, &'a str)> {
    let (kind, name) = resource
        .split_once('/')
        .context("write the resource as KIND/NAME, such as cohortsync/audiences")?;
    let kind = kind.to_lowercase();
    let kind = kind.trim_end_matches(".weir.dev");
    let kinds: Vec<_> = KINDS.iter().map(|kind| kind.api_resource()).collect();
    let Some(found) = kinds.iter().find(|it| it.kind.to_lowercase() == kind || it.plural == kind)
    else {
        bail!(
            "the kinds are: {}",
            kinds.iter().map(|it| it.kind.as_str()).collect::<Vec<_>>().join(", ")
        );
    };
    let client = connect().await?;
    let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
    Ok((Api::namespaced_with(client, &namespace, found), name))
}

async fn set_request(api: &Api<DynamicObject>, name: &str, value: Value) -> anyhow::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::COMMAND: value}}}));
    match api.patch(name, &PatchParams::default(), &patch).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) => bail!("{}", status.message),
        Err(error) => bail!("cannot reach the cluster: {error}"),
    }
}

async fn withdraw(api: &Api<DynamicObject>, name: &str, id: &str) {
    if api.get(name).await.is_ok_and(|object| is_asked(&object, id)) {
        let _ = set_request(api, name, Value::Null).await;
    }
}

fn is_asked(object: &DynamicObject, id: &str) -> bool {
    let request = object.metadata.annotations.as_ref().and_then(|all| all.get(annotation::COMMAND));
    request.is_some_and(|request| request.contains(id))
}

async fn wait_for_answer(api: &Api<DynamicObject>, name: &str, id: &str) -> anyhow::Result<Answer> {
    let mut versions = pin!(watch_object(api.clone(), name).default_backoff());
    while let Some(Some(object)) = versions.try_next().await? {
        let status = Status::deserialize(&object.data["status"]).unwrap_or_default();
        if let Some(answer) = status.last_answer.clone().filter(|answer| answer.id == id) {
            return Ok(answer);
        }
        anyhow::ensure!(
            is_asked(&object, id),
            "another command took this one's place: run it again"
        );
        let idle = status.workers.iter().all(|worker| worker.role != Role::Active);
        let scaled_to_zero = |reason: &String| *reason == Reason::ScaledToZero.to_string();
        let ready =
            status.condition(ConditionType::Ready).filter(|ready| scaled_to_zero(&ready.reason));
        if let Some(cause) = status.condition(ConditionType::Stalled).or(ready).filter(|_| idle) {
            bail!("no worker is active. {}: {}", cause.reason, cause.message);
        }
    }
    bail!("the resource was deleted")
}
