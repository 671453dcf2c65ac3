//! `weir operator`: runs the controllers.

use std::{collections::BTreeSet, net::SocketAddr, process::ExitCode};

use anyhow::Context;
use clap::{Args, ValueEnum};
use futures::future::join_all;
use kube::Client;
use tokio_util::sync::CancellationToken;

use super::logs;
use crate::{
    host::Health,
    kinds::KINDS,
    operator::{self, Election, Mode, PodSettings},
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
    /// Watches only this namespace. It may be repeated.
    #[arg(short, long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// Takes turns with other replicas, by the Lease of this name in the operator's own namespace.
    #[arg(long, value_name = "LEASE")]
    leader_election: Option<String>,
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
    let (config, health) = (cluster.config().await?, Health::serve(options.listen).await?);
    let mut scopes: Vec<_> =
        options.namespaces.into_iter().collect::<BTreeSet<_>>().into_iter().map(Some).collect();
    scopes.resize(scopes.len().max(1), None);
    let control = |client: &Client, stop: &CancellationToken| {
        let run = |scope| {
            operator::run(client.clone(), scope, KINDS, mode.clone(), health.clone(), stop.clone())
        };
        join_all(scopes.iter().cloned().map(run).collect::<Vec<_>>())
    };
    let Some(lease) = options.leader_election else {
        control(&config.try_into()?, &shutdown).await;
        return Ok(ExitCode::SUCCESS);
    };

    let (mut election, client) = Election::new(config, &lease)?;
    // A standby must count as ready, or no rolling update could end.
    health.set_ready(true);
    while shutdown.run_until_cancelled(election.win()).await.is_some() {
        tracing::info!("this replica leads");
        let term = shutdown.child_token();
        let keep = async {
            term.run_until_cancelled(election.keep()).await;
            term.cancel();
        };
        tokio::join!(control(&client, &term), keep);
        tracing::info!("this replica no longer leads");
    }
    election.resign().await;
    Ok(ExitCode::SUCCESS)
}
