//! `weir dead-letters`: works on what could not be delivered.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use tokio_util::sync::CancellationToken;

use super::target::Target;
use crate::engine::{Command, DeadLetterAction, DeadLetters};

#[derive(Subcommand)]
pub(super) enum Options {
    /// Describes the oldest hundred, and counts all by cause.
    List(Target),
    /// Prints all of them as JSON lines.
    Export(Target),
    /// Tries them again.
    Requeue(Chosen),
    /// Gives them up for good.
    Discard(Chosen),
}

#[derive(Args)]
pub(super) struct Chosen {
    #[command(flatten)]
    target: Target,
    /// A letter's id, as `list` shows it. It may be repeated.
    #[arg(long, required_unless_present = "all", conflicts_with = "all")]
    id: Vec<String>,
    /// Every letter that is there now.
    #[arg(long)]
    all: bool,
}

pub(super) async fn run(
    options: Options,
    cluster: &super::Cluster,
    shutdown: CancellationToken,
) -> anyhow::Result<ExitCode> {
    let chosen = |action, Chosen { target, id, all }| (action, target, (!all).then_some(id));
    let (action, target, ids) = match options {
        Options::List(target) => (DeadLetterAction::List, target, None),
        Options::Export(target) => (DeadLetterAction::Export, target, None),
        Options::Requeue(which) => chosen(DeadLetterAction::Requeue, which),
        Options::Discard(which) => chosen(DeadLetterAction::Discard, which),
    };
    target
        .run(Command::DeadLetters(DeadLetters { action, ids, after: None }), cluster, shutdown)
        .await
}
