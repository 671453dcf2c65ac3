//! `weir status`: every resource at a glance, or why one is not Ready.

use std::{
    io::{IsTerminal, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::{Args, ValueEnum};
use futures::future::try_join_all;
use kube::{Api, Client, ResourceExt, api::DynamicObject, core::ApiResource};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    Cluster, api_failure, cohorts, say,
    target::{Target, parse},
};
use crate::{
    api::{
        ConditionType, Status, Truth,
        cohort_sync::CohortSyncDetail,
        flag_rollout::{FlagRolloutDetail, FlagRolloutSpec},
    },
    engine::{Command, Subject},
};

const WATCH_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    target: Target,
    /// Lists the resources of every namespace.
    #[arg(short = 'A', long, conflicts_with_all = ["resource", "namespace"])]
    all_namespaces: bool,
    /// Prints the resources themselves.
    #[arg(short, long)]
    output: Option<Output>,
    /// Prints again after each change.
    #[arg(short, long)]
    watch: bool,
    /// For a SinkBudget: says why this org is waiting.
    #[arg(long, conflicts_with_all = ["output", "watch"])]
    org: Option<String>,
    /// With --org: says why this group is waiting.
    #[arg(long, requires = "org")]
    group: Option<String>,
    /// For a SinkBudget: says why this job is waiting.
    #[arg(long, value_name = "ID", conflicts_with_all = ["output", "watch"])]
    job: Option<i64>,
    /// For a CohortSync: lists every cohort with its size, however many there are.
    #[arg(long, requires = "resource", conflicts_with_all = ["output", "watch", "paths", "org", "job"])]
    cohorts: bool,
    /// For a CohortSync: shows this cohort.
    #[arg(long, value_name = "ID", requires = "resource", conflicts_with_all = ["output", "watch", "paths", "org", "job", "cohorts"])]
    cohort: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Json,
}

pub(super) async fn run(
    options: Options,
    cluster: &Cluster,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    if options.org.is_some() || options.job.is_some() {
        let Options { target, org, group, job, .. } = options;
        return target.run(Command::Explain(Subject { org, group, job }), cluster, shutdown).await;
    }
    if options.cohorts || options.cohort.is_some() {
        return cohorts::list(options.target, options.cohort, cluster, shutdown).await;
    }
    anyhow::ensure!(
        options.target.paths.is_empty(),
        "with -f, give --org or --job, or use weir check --connect"
    );
    let (client, mut shown) = (cluster.connect().await?, String::new());
    loop {
        let text = shutdown
            .run_until_cancelled(options.render(&client))
            .await
            .context("interrupted")??;
        if text != shown {
            say(if shown.is_empty() { text.clone() } else { format!("\n{text}") })?;
            shown = text;
        }
        if !options.watch
            || shutdown.run_until_cancelled(tokio::time::sleep(WATCH_PAUSE)).await.is_none()
        {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

impl Options {
    async fn render(&self, client: &Client) -> anyhow::Result<String> {
        let namespace = self.target.namespace.as_deref().unwrap_or(client.default_namespace());
        let api = |kind: &ApiResource| match self.all_namespaces {
            true => Api::<DynamicObject>::all_with(client.clone(), kind),
            false => Api::namespaced_with(client.clone(), namespace, kind),
        };
        if let Some(resource) = &self.target.resource {
            let (kind, name) = parse(resource)?;
            let object = api(&kind).get(name).await.map_err(api_failure)?;
            return Ok(match self.output {
                Some(Output::Json) => serde_json::to_string_pretty(&object)?,
                None => describe(&object),
            });
        }
        let list = async |kind: ApiResource| api(&kind).list(&Default::default()).await;
        let lists = try_join_all(crate::all_kinds().iter().map(|kind| list(kind.api_resource())));
        let objects: Vec<_> = lists.await.map_err(api_failure)?.into_iter().flatten().collect();
        Ok(match self.output {
            Some(Output::Json) => serde_json::to_string_pretty(&objects)?,
            None if objects.is_empty() => "There are no Weir resources here.".into(),
            None => overview(&objects, self.all_namespaces),
        })
    }
}

fn title(object: &DynamicObject) -> String {
    let kind = object.types.as_ref().map(|types| types.kind.to_lowercase()).unwrap_or_default();
    format!("{kind}/{}", object.name_any())
}

/// The status, unless it describes an earlier spec.
fn current(object: &DynamicObject) -> Option<Status> {
    let status = Status::deserialize(&object.data["status"]).ok();
    status.filter(|status| Some(status.observed_generation) == object.metadata.generation)
}

const UNSEEN: &str = "The operator has not seen this spec. Check that it runs.";

fn overview(objects: &[DynamicObject], with_namespaces: bool) -> String {
    let head = ["NAMESPACE", "NAME", "READY", "SAFE", "MESSAGE"].map(String::from).to_vec();
    let rows = objects.iter().map(|object| {
        let status = current(object).unwrap_or_default();
        let truth =
            |type_| format!("{:?}", status.condition(type_).map_or(Truth::Unknown, |it| it.status));
        let message = status.condition(ConditionType::Ready).map_or(UNSEEN, |it| &it.message);
        let namespace = object.namespace().unwrap_or_default();
        vec![
            namespace,
            title(object),
            truth(ConditionType::Ready),
            truth(ConditionType::Safe),
            message.into(),
        ]
    });
    let rows = [head].into_iter().chain(rows);
    table(rows.map(|mut row| row.split_off(usize::from(!with_namespaces))).collect())
}

fn describe(object: &DynamicObject) -> String {
    let Some(status) = current(object) else { return format!("{}\n\n{UNSEEN}", title(object)) };
    let conditions =
        status.conditions.iter().filter(|it| it.type_ != ConditionType::Reconciling).map(|it| {
            vec![
                format!("{:?}", it.type_),
                format!("{:?}", it.status),
                it.reason.clone(),
                it.message.clone(),
            ]
        });
    let approvals =
        status.awaiting_approval.iter().map(|it| vec!["awaitingApproval".into(), it.clone()]);
    let workers = status.workers.iter().map(|it| vec![format!("{:?}", it.role), it.pod.clone()]);
    let fields = object.data["status"].as_object().into_iter().flatten();
    let figures =
        fields.filter(|(name, _)| *name != "observedGeneration").filter_map(|(name, value)| {
            match value {
                Value::Number(number) => Some(vec![name.clone(), number.to_string()]),
                Value::String(text) => Some(vec![name.clone(), text.clone()]),
                _ => None,
            }
        });
    let waiting =
        object.data["status"]["longestWaiting"].as_array().into_iter().flatten().map(|it| {
            let since = it["oldestJobTime"].as_str().unwrap_or_default();
            vec![
                "longestWaiting".into(),
                it["org"].to_string(),
                format!("{} jobs, since {since}", it["backlog"]),
            ]
        });
    let parts = [
        title(object),
        table(conditions.collect()),
        status.statements.join("\n"),
        table(approvals.collect()),
        table(waiting.collect()),
        table(figures.collect()),
        table(workers.collect()),
        cohorts::describe(
            &CohortSyncDetail::deserialize(&object.data["status"]).unwrap_or_default(),
        ),
        flags(object),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A FlagRollout's flags, each indented under what it requires.
fn flags(object: &DynamicObject) -> String {
    let Ok(FlagRolloutSpec { flags, .. }) = Deserialize::deserialize(&object.data["spec"]) else {
        return String::new();
    };
    let detail = FlagRolloutDetail::deserialize(&object.data["status"]).unwrap_or_default();
    let (mut depths, mut rows) = (
        Vec::<usize>::new(),
        vec![["FLAG", "REQUIRES", "STATE", "PODS ON", "WAITING"].map(String::from).to_vec()],
    );
    for (flag, status) in flags.iter().zip(detail.flags) {
        let depth = flags
            .iter()
            .zip(&depths)
            .filter(|(other, _)| flag.needs(other))
            .map(|(_, depth)| depth + 1)
            .max();
        depths.push(depth.unwrap_or(0));
        let branch =
            depth.map(|depth| format!("{}└─ ", "   ".repeat(depth - 1))).unwrap_or_default();
        let version = flag.min_version.iter().map(|version| format!("version {version}"));
        let requires: Vec<_> = flag.requires.iter().flatten().cloned().chain(version).collect();
        let (state, pods) =
            (format!("{:?}", status.state), format!("{}/{}", status.pods_on, status.pods));
        rows.push(vec![
            branch + &flag.name,
            requires.join(", "),
            state,
            pods,
            status.waiting_for.unwrap_or_default(),
        ]);
    }
    table(rows)
}

/// Lines up `rows`. On a terminal it colours the truth of conditions.
pub(super) fn table(rows: Vec<Vec<String>>) -> String {
    let colours = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| {
            let padded = format!("{:width$}", cell.replace(char::is_control, " "));
            match (colours, cell.as_str()) {
                (true, "True") if row[0] != "Stalled" => format!("\x1b[32m{padded}\x1b[0m"),
                (true, "False" | "Stalled") => format!("\x1b[31m{padded}\x1b[0m"),
                _ => padded,
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
