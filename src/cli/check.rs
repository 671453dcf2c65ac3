//! `weir check`: judges manifests as the API server would, and can check their stores too.

use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::{Files, exit_code, say};
use crate::{api::Reason, host::LocalHost};

const CHECKS_AT_ONCE: usize = 8;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    files: Files,
    /// Also connects to the stores and checks them. It writes nothing.
    #[arg(long)]
    connect: bool,
}

pub(super) async fn run(options: Options, shutdown: CancellationToken) -> anyhow::Result<ExitCode> {
    let manifests = options.files.load(&shutdown).await?;
    let host = LocalHost::default();
    let mut checks = stream::iter(&manifests)
        .map(async |manifest| {
            let mut problems =
                if options.connect { host.check(manifest).await } else { Vec::new() };
            problems.dedup();
            (manifest, problems)
        })
        .buffered(CHECKS_AT_ONCE);

    let mut sound = true;
    while let Some((manifest, problems)) =
        shutdown.run_until_cancelled(checks.next()).await.context("interrupted")?
    {
        if problems.is_empty() {
            say(format_args!("{manifest}: ok"))?;
        }
        for problem in problems {
            // A store that leaves the promise open is named, and does not stop a worker.
            if problem.reason != Reason::StoreUnverified {
                sound = false;
            }
            eprintln!("{}", problem.about(manifest));
        }
    }
    Ok(exit_code(sound))
}
