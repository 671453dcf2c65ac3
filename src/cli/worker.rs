//! `weir worker`: what runs in a worker pod.

use std::{net::SocketAddr, panic, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Args;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::ResourceId,
    host::{Health, PodHost},
    kinds::KINDS,
};

#[derive(Args)]
pub(super) struct Options {
    /// The resource's kind.
    #[arg(long)]
    kind: String,
    /// The resource's namespace.
    #[arg(long)]
    namespace: String,
    /// The resource's name.
    #[arg(long)]
    name: String,
    /// The resource's uid.
    #[arg(long)]
    uid: String,
    /// The digest of the fields that shaped this pod.
    #[arg(long)]
    shape: String,
    /// This pod's name.
    #[arg(long, env = "WEIR_POD")]
    pod: String,
    /// Where each Secret is mounted, under its name.
    #[arg(long, value_name = "DIR")]
    secrets_dir: PathBuf,
    /// Where scratch files go.
    #[arg(long, value_name = "DIR")]
    scratch_dir: PathBuf,
    /// Serves /healthz, /readyz and /metrics on this address.
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

pub(super) async fn run(
    options: Options,
    cluster: &super::Cluster,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    exit_on_panic();
    let kind = KINDS.iter().find(|kind| kind.api_resource().kind == options.kind);
    let host = PodHost {
        kind: *kind.with_context(|| format!("this release has no kind {}", options.kind))?,
        client: cluster.connect().await?,
        id: ResourceId { namespace: options.namespace, name: options.name },
        uid: options.uid,
        shape: options.shape,
        pod: options.pod,
        secrets_dir: options.secrets_dir,
        scratch_dir: options.scratch_dir,
    };
    host.run(Health::serve(options.listen).await?, shutdown).await;
    Ok(ExitCode::SUCCESS)
}

/// A panic on any thread ends the process, so that the kubelet restarts it and status shows it.
fn exit_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(101);
    }));
}
