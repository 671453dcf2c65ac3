//! `weir run`: runs manifests without Kubernetes.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::Args;
use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use indicatif::MultiProgress;
use tokio_util::sync::CancellationToken;

use super::{Files, exit_code, print_finding};
use crate::{
    host::{Health, LocalHost},
    manifest::Manifest,
};

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    files: Files,
    /// Waits for the lease, does the work that is there, and exits: with 1 if any of it failed.
    #[arg(long)]
    once: bool,
    /// Keeps scratch files here between runs. The default is a temporary folder.
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Serves /healthz, /readyz and /metrics on this address, such as 127.0.0.1:8080.
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The address on which a QueueHandoff takes consumers. The default is 127.0.0.1.
    #[arg(long, value_name = "IP")]
    bind: Option<std::net::IpAddr>,
}

pub(super) async fn run(
    options: Options,
    progress: Option<MultiProgress>,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    let manifests = options.files.load(&shutdown).await?;
    let host = LocalHost { state_dir: options.state_dir, bind: options.bind, progress };
    Health::serve(options.listen).await?.set_ready(true);
    if options.once {
        return once(&host, &manifests, &shutdown).await;
    }
    try_join_all(manifests.iter().map(|manifest| host.serve(manifest, shutdown.clone()))).await?;
    Ok(ExitCode::SUCCESS)
}

async fn once(
    host: &LocalHost,
    manifests: &[Manifest],
    shutdown: &CancellationToken,
) -> anyhow::Result<ExitCode> {
    let mut runs: FuturesUnordered<_> = manifests
        .iter()
        .map(async |manifest| (manifest, host.once(manifest, shutdown.clone()).await))
        .collect();
    let mut success = true;
    while let Some((manifest, findings)) = runs.next().await {
        if findings.iter().any(Result::is_err) {
            success = false;
        }
        let print = || findings.iter().try_for_each(|finding| print_finding(manifest, finding));
        host.progress.as_ref().map_or_else(print, |bars| bars.suspend(print))?;
    }
    anyhow::ensure!(!shutdown.is_cancelled(), "interrupted");
    Ok(exit_code(success))
}
