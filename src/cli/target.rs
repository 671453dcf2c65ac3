//! What a day-two command works on: a resource in the cluster, or the resources in some manifests.

use std::{path::PathBuf, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use futures::TryStreamExt;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Cluster, Files, api_failure, exit_code, print_finding, say};
use crate::{
    api::{Answer, ConditionType, Reason, Role, Status, WatchPauses, annotation},
    engine::{Command, Request, envelope::Recipient},
    host::LocalHost,
};

#[derive(Args)]
pub(super) struct Target {
    /// The resource. In a cluster its active worker does the work, so only that needs the stores.
    #[arg(value_name = "KIND/NAME")]
    pub resource: Option<String>,
    /// The resource's namespace. The default is that of the kubeconfig's context.
    #[arg(short, long, conflicts_with = "paths")]
    pub namespace: Option<String>,
    /// How long to wait for the worker's answer.
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// Manifests, Secrets included, to work on from here with no cluster.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub paths: Vec<PathBuf>,
}

/// Takes each line that is an answer.
type Lines<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<()>;

impl Target {
    /// Runs `command` and prints what came of it.
    pub(super) async fn run(
        self,
        command: Command,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        self.run_with(command, cluster, shutdown, &mut |line| say(line)).await
    }

    /// Runs `command`, and gives its lines to `take`.
    pub(super) async fn run_with(
        self,
        command: Command,
        cluster: &Cluster,
        shutdown: CancellationToken,
        take: Lines<'_>,
    ) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(
            self.resource.is_some() || !self.paths.is_empty(),
            "give KIND/NAME, or -f FILE"
        );
        let named = self.resource.as_deref().map(parse).transpose()?;
        match named {
            Some((kind, name)) if self.paths.is_empty() => {
                let has_workers = crate::kinds::KINDS.iter().any(|it| it.api_resource() == kind);
                anyhow::ensure!(has_workers, Command::UNSUPPORTED);
                let client = cluster.connect().await?;
                let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
                let api = Api::namespaced_with(client.clone(), namespace, &kind);
                self.run_there(&api, name, command, &shutdown, take).await
            }
            _ => {
                run_here(Files { paths: self.paths.clone() }, named, command, &shutdown, take).await
            }
        }
    }

    async fn run_there(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
        mut command: Command,
        shutdown: &CancellationToken,
        take: Lines<'_>,
    ) -> anyhow::Result<ExitCode> {
        loop {
            let Answer { lines, problems, .. } = self.ask(api, name, &command, shutdown).await?;
            anyhow::ensure!(
                !problems.iter().any(|it| it.ends_with(Command::UNSUPPORTED)),
                Command::UNSUPPORTED
            );
            lines.iter().try_for_each(|line| take(line))?;
            problems.iter().for_each(|problem| eprintln!("{problem}"));
            match lines.last().and_then(|last| command.next_page(last)) {
                Some(next) if problems.is_empty() => command = next,
                _ => return Ok(exit_code(problems.is_empty())),
            }
        }
    }

    async fn ask(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
        command: &Command,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<Answer> {
        let recipient = Recipient::generate();
        let request = Request {
            id: uuid::Uuid::new_v4().simple().to_string(),
            command: command.clone(),
            recipient: command.returns_data().then(|| recipient.address()),
        };
        set_request(api, name, json!(serde_json::to_string(&request)?)).await?;
        let answered = tokio::time::timeout(self.timeout, wait_for_answer(api, name, &request.id));
        let answered = shutdown.run_until_cancelled(answered).await;
        // A request left behind would run whenever a worker next came up.
        withdraw(api, name, &request.id).await;
        let mut answer = answered
            .context("interrupted")?
            .context("the worker did not answer within --timeout")??;
        if let Some(sealed) = &answer.sealed {
            answer.lines = recipient.open(sealed).context("the answer cannot be decrypted")?;
        }
        Ok(answer)
    }
}

/// Runs `command` on the manifest that is `named`, or else on each one whose kind has it.
async fn run_here(
    files: Files,
    named: Option<(ApiResource, &str)>,
    command: Command,
    shutdown: &CancellationToken,
    take: Lines<'_>,
) -> anyhow::Result<ExitCode> {
    let mut manifests = files.load(shutdown).await?;
    manifests.retain(|manifest| {
        let found = (manifest.kind.api_resource(), &*manifest.input.resource.id.name);
        named.as_ref().is_none_or(|named| *named == found)
    });
    if matches!(command, Command::RollBack { .. }) {
        manifests.retain(|manifest| manifest.kind.api_resource().kind == "CohortSync");
        anyhow::ensure!(
            manifests.len() < 2,
            "the manifests have several resources: name one as cohortsync/NAME"
        );
    }
    let (mut success, mut any) = (true, false);
    for manifest in &manifests {
        let mut page = Some(command.clone());
        while let Some(asked) = page.take() {
            let host = LocalHost::default();
            let findings = host.command(manifest, asked.clone(), shutdown.clone()).await;
            if findings == Command::unsupported() {
                break;
            }
            for finding in &findings {
                match finding {
                    Ok(line) if asked.returns_data() => take(line)?,
                    _ => print_finding(manifest, finding)?,
                }
            }
            (success, any) = (success && findings.iter().all(Result::is_ok), true);
            page = findings.last().and_then(|last| asked.next_page(last.as_ref().ok()?));
            anyhow::ensure!(!shutdown.is_cancelled(), "interrupted");
        }
    }
    anyhow::ensure!(any, "the manifests have no resource that this command works on");
    Ok(exit_code(success))
}

/// Takes a kind in any letter case, singular or plural, as kubectl does.
pub(super) fn parse(resource: &str) -> anyhow::Result<(ApiResource, &str)> {
    let (kind, name) = resource
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .context("write the resource as KIND/NAME, such as cohortsync/audiences")?;
    let kind = kind.to_lowercase();
    let kind = kind.trim_end_matches(".weir.dev");
    let kinds: Vec<_> = crate::all_kinds().iter().map(|kind| kind.api_resource()).collect();
    let Some(found) = kinds.iter().find(|it| it.kind.to_lowercase() == kind || it.plural == kind)
    else {
        bail!(
            "the kinds are: {}",
            kinds.iter().map(|it| it.kind.as_str()).collect::<Vec<_>>().join(", ")
        );
    };
    Ok((found.clone(), name))
}

async fn set_request(api: &Api<DynamicObject>, name: &str, value: Value) -> anyhow::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::COMMAND: value}}}));
    api.patch(name, &PatchParams::default(), &patch).await.map(drop).map_err(api_failure)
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
    let mut versions = pin!(watch_object(api.clone(), name).backoff(WatchPauses::default()));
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
        // After an edit, such as one that suspends, status is about to change.
        let current = Some(status.observed_generation) == object.metadata.generation;
        let cause = status.condition(ConditionType::Stalled).or(ready);
        if let Some(cause) = cause.filter(|_| idle && current) {
            bail!("no worker is active. {}: {}", cause.reason, cause.message);
        }
    }
    bail!("the resource was deleted")
}
