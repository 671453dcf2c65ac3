//! `weir verify`: finds writes that something other than Weir made.

use std::process::ExitCode;

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::target::Target;
use crate::engine::Command;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    target: Target,
    /// Rebuilds from its source each cohort that differs.
    #[arg(long)]
    repair: bool,
}

pub(super) async fn run(
    options: Options,
    cluster: &super::Cluster,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    options.target.run(Command::Verify { repair: options.repair }, cluster, shutdown).await
}
