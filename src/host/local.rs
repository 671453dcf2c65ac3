//! The host of `weir run` and `weir check`: specs and Secrets come from files.

use std::path::PathBuf;

use indicatif::MultiProgress;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::{
    runner::{self, Runner},
    scratch::Scratch,
};
use crate::{
    api::Problem,
    engine::{Command, Finding, Host, Report},
    manifest::Manifest,
};

/// Runs engines with no Kubernetes.
#[derive(Default)]
pub struct LocalHost {
    /// Where scratch files are kept between runs, under `KIND/NAMESPACE/NAME`.
    pub state_dir: Option<PathBuf>,
    /// The address on which gateways take clients. None is loopback.
    pub bind: Option<std::net::IpAddr>,
    /// Where to draw progress bars.
    pub progress: Option<MultiProgress>,
}

impl LocalHost {
    /// Runs the resource until `shutdown`, and logs each change of verdict.
    pub async fn serve(
        &self,
        manifest: &Manifest,
        shutdown: CancellationToken,
    ) -> Result<(), Problem> {
        let (_claim, host) = self.lend(manifest)?;
        let runner = Runner::default();
        runner.offer(manifest.input.clone());
        let reports = watch::Sender::new(Report::starting().at(manifest.input.resource.generation));
        runner.serve(manifest.kind, host, &reports, &shutdown).instrument(span(manifest)).await;
        Ok(())
    }

    /// Does the work that is there, and says what came of it.
    pub async fn once(&self, manifest: &Manifest, shutdown: CancellationToken) -> Vec<Finding> {
        match self.lend(manifest) {
            Ok((_claim, host)) => {
                let work = manifest.kind.once(manifest.input.clone(), host, shutdown);
                work.instrument(span(manifest)).await
            }
            Err(problem) => vec![Err(problem)],
        }
    }

    /// Runs a one-off command.
    pub async fn command(
        &self,
        manifest: &Manifest,
        command: Command,
        shutdown: CancellationToken,
    ) -> Vec<Finding> {
        match self.lend(manifest) {
            Ok((_claim, host)) => {
                let work = manifest.kind.command(command, manifest.input.clone(), host, shutdown);
                work.instrument(span(manifest)).await
            }
            Err(problem) => vec![Err(problem)],
        }
    }

    /// Checks the resource's stores.
    pub async fn check(&self, manifest: &Manifest) -> Vec<Problem> {
        match self.lend(manifest) {
            Ok((_claim, host)) => {
                manifest.kind.check(manifest.input.clone(), host).instrument(span(manifest)).await
            }
            Err(problem) => vec![problem],
        }
    }

    fn lend(&self, manifest: &Manifest) -> Result<(Scratch, Host), Problem> {
        let id = &manifest.input.resource.id;
        let kind = manifest.kind.api_resource().kind.to_lowercase();
        let scratch = match &self.state_dir {
            Some(root) => Scratch::kept(&root.join(kind).join(&id.namespace), &id.name)?,
            None => Scratch::temporary()?,
        };
        let files = Some(manifest.folder.clone());
        let host = Host {
            scratch: scratch.path(),
            files,
            bind: self.bind,
            progress: self.progress.clone(),
        };
        Ok((scratch, host))
    }
}

fn span(manifest: &Manifest) -> Span {
    runner::span(manifest.kind, &manifest.input.resource.id)
}
