//! `weir crds`: prints the definitions, or writes the files in `crds/`.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Args;
use kube::{CustomResourceExt, ResourceExt};

use crate::{all_kinds, api::WorkerReport};

#[derive(Args)]
pub(super) struct Options {
    /// Writes one file for each definition into this folder, in place of printing them.
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

pub(super) fn run(options: Options) -> anyhow::Result<ExitCode> {
    for crd in all_kinds().iter().map(|kind| kind.crd()).chain([WorkerReport::crd()]) {
        let yaml = format!("---\n{}", serde_saphyr::to_string(&crd)?);
        match &options.output_dir {
            None => super::say(yaml.trim_end())?,
            Some(folder) => {
                let path = folder.join(format!("{}.yaml", crd.name_any()));
                fs::create_dir_all(folder)
                    .and_then(|()| fs::write(&path, yaml))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
