//! `weir cancel` and `weir purge`: take jobs out of a queue.

use std::process::ExitCode;

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::{Cluster, target::Target};
use crate::engine::Command;

#[derive(Args)]
pub(super) struct Cancel {
    #[command(flatten)]
    target: Target,
    /// The id that `weir.enqueue` returned.
    #[arg(long, value_name = "ID")]
    job: i64,
}

#[derive(Args)]
pub(super) struct Purge {
    #[command(flatten)]
    target: Target,
    /// The org whose jobs, dead letters and records in the feed to erase.
    #[arg(long)]
    org: String,
    /// Only those of this group.
    #[arg(long)]
    group: Option<String>,
}

impl Cancel {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        self.target.run(Command::Cancel { job: self.job }, cluster, shutdown).await
    }
}

impl Purge {
    pub(super) async fn run(
        self,
        cluster: &Cluster,
        shutdown: CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let Self { target, org, group } = self;
        // With no name, a command works on every resource in its files.
        anyhow::ensure!(
            target.resource.is_some(),
            "name the queue to erase from, as sinkbudget/NAME"
        );
        target.run(Command::Purge { org, group }, cluster, shutdown).await
    }
}
