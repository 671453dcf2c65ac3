//! `weir operator`: runs the controllers.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Context;
use clap::{Args, ValueEnum};
use tokio_util::sync::CancellationToken;

use super::logs;
use crate::{
    KINDS,
    controller::{self, Mode, PodSettings},
    host::Health,
};

#[derive(Args)]
pub(super) struct Options {
    /// Where workers run.
    #[arg(long, default_value = "pods")]
    workers: Workers,
    /// The image of worker pods: the operator's own.
    #[arg(long, value_name = "IMAGE")]
    worker_image: Option<String>,
    /// When the kubelet pulls that image.
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    worker_image_pull_policy: Option<String>,
    /// A Secret to pull that image with, in each resource's namespace. It may be repeated.
    #[arg(long, value_name = "NAME")]
    worker_image_pull_secret: Vec<String>,
    /// Serves /healthz, /readyz and /metrics on this address, such as 0.0.0.0:8080.
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workers {
    /// One Deployment for each resource.
    Pods,
    /// Inside the operator, which then reads Secrets and connects to the stores itself.
    InProcess,
}

pub(super) async fn run(
    options: Options,
    cluster: &super::Cluster,
    log_format: logs::Format,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    let mode = match options.workers {
        Workers::InProcess => Mode::InProcess,
        Workers::Pods => Mode::Pods(PodSettings {
            image: options.worker_image.context(
                "worker pods need an image: give --worker-image, or use --workers in-process",
            )?,
            pull_policy: options.worker_image_pull_policy,
            pull_secrets: options.worker_image_pull_secret,
            log_format: log_format.name(),
        }),
    };
    let client = cluster.connect().await?;
    let health = Health::serve(options.listen).await?;
    controller::run(client, KINDS, mode, health, shutdown).await;
    Ok(ExitCode::SUCCESS)
}
