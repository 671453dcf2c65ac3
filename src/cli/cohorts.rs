//! `weir verify`, `diff` and `rollback`, and the table of a CohortSync's cohorts.

use std::process::ExitCode;

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::{Cluster, say, status::table, target::Target};
use crate::{
    api::cohort_sync::{CohortStatus, CohortSyncDetail},
    engine::Command,
};

#[derive(Args)]
pub(super) struct Verify {
    #[command(flatten)]
    chosen: Chosen,
    /// Rebuilds from its source each cohort that differs.
    #[arg(long)]
    repair: bool,
}

#[derive(Args)]
pub(super) struct Chosen {
    #[command(flatten)]
    target: Target,
    /// Only the cohort with this id.
    #[arg(long, value_name = "ID")]
    cohort: Option<String>,
}

#[derive(Args)]
pub(super) struct Rollback {
    #[command(flatten)]
    target: Target,
    /// The cohort whose last publication to undo.
    #[arg(long, value_name = "ID")]
    cohort: String,
}

impl Verify {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let Self { chosen: Chosen { target, cohort }, repair } = self;
        target.run(Command::Verify { repair, cohort }, cluster, shutdown).await
    }
}

impl Chosen {
    pub(super) async fn diff(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        self.target.run(Command::Diff { cohort: self.cohort }, cluster, shutdown).await
    }
}

impl Rollback {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        self.target.run(Command::RollBack { cohort: self.cohort }, cluster, shutdown).await
    }
}

/// Asks the active worker for all of its cohorts, or for one, and prints them.
pub(super) async fn list(
    target: Target,
    cohort: Option<String>,
    cluster: &Cluster,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    let mut cohorts = Vec::new();
    let mut take = |line: &str| Ok(serde_json::from_str(line).map(|it| cohorts.push(it))?);
    let code = target
        .run_with(Command::ListCohorts { cohort, after: None }, cluster, shutdown, &mut take)
        .await?;
    if !cohorts.is_empty() {
        say(render(&cohorts))?;
    }
    Ok(code)
}

/// The cohorts that status has, and how to see the rest.
pub(super) fn describe(detail: &CohortSyncDetail) -> String {
    let all: i64 = detail.cohort_counts.values().sum();
    let counts = detail.cohort_counts.iter().map(|(state, count)| format!("{count} {state:?}"));
    match detail.cohorts.len() as i64 {
        0 => String::new(),
        shown if shown >= all => render(&detail.cohorts),
        shown => format!(
            "{}\nThese are {shown} of {all} cohorts: {}. --cohorts lists them all.",
            render(&detail.cohorts),
            Vec::from_iter(counts).join(", ")
        ),
    }
}

fn render(cohorts: &[CohortStatus]) -> String {
    let head = ["COHORT", "MEMBERS", "STATE", "MESSAGE"].map(String::from).to_vec();
    let rows = cohorts.iter().map(|it| {
        let note = || {
            [&it.reason, &it.held_digest]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(" ")
        };
        vec![
            it.id.clone(),
            it.members.map_or("-".into(), |members| members.to_string()),
            format!("{:?}", it.state),
            it.message.clone().unwrap_or_else(note),
        ]
    });
    table([head].into_iter().chain(rows).collect())
}
