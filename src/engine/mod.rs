//! What every kind's worker shares: following edits, becoming active, status, ownership and commands.
//!
//! A host (a pod, the operator itself, or `weir run`) supplies [`Input`]s and reads [`Report`]s
//! through a [`Kind`]. An [`Engine`] sees typed [`Assignment`]s and knows nothing of Kubernetes.

mod answers;
mod assignment;
mod command;
pub mod dead_letters;
mod edits;
mod election;
pub mod envelope;
mod kind;
mod listen;
pub mod metrics;
mod owner;
mod pace;
mod progress;
mod report;
mod status;
mod supervise;

use std::path::PathBuf;

pub use assignment::{Assignment, Input, Mailbox, Resource, ResourceId};
pub use command::{Command, DeadLetterAction, DeadLetters, Request, Subject};
pub use edits::Edits;
pub use election::{Election, Standing};
pub use kind::{Declared, Kind, KindOf};
pub use listen::bind;
pub use owner::{Claimant, KeyClaim, OwnerRecord};
pub use pace::paced;
pub use progress::{PROGRESS_LIMIT, ProgressClock};
pub use report::Report;
pub use status::{Reporter, State, StatusCell};
use tokio_util::sync::CancellationToken;

use crate::api::{Problem, Spec};

/// What a host lends to an engine.
#[derive(Clone, Debug)]
pub struct Host {
    /// A folder for this worker alone. The engine creates it, and may find its old files there.
    pub scratch: PathBuf,
    /// Where relative paths of local files start. Without it the host refuses local files.
    pub files: Option<PathBuf>,
    /// The address on which to take clients. None is loopback.
    pub bind: Option<std::net::IpAddr>,
    /// Where to draw progress bars, if a person is watching.
    pub progress: Option<indicatif::MultiProgress>,
}

/// One line of a one-off command's result: what was done or found, or why it could not be.
pub type Finding = Result<String, Problem>;

/// The findings of a command that either gives lines or fails.
pub fn findings(lines: Result<Vec<String>, Problem>) -> Vec<Finding> {
    lines.map_or_else(|problem| vec![Err(problem)], |lines| lines.into_iter().map(Ok).collect())
}

/// What an engine is given to work with.
pub struct Worker<S> {
    /// The assignment, and each edit to it that leaves the config as it is.
    pub edits: Edits<S>,
    /// What the host lends.
    pub host: Host,
    /// Where to say how the work goes.
    pub reporter: Reporter,
    /// Asks the work to end.
    pub stop: CancellationToken,
}

/// The code that keeps one kind's promise. A value holds what it remembers from one config to the next.
pub trait Engine: Default + Send + Sync + 'static {
    /// The spec that it runs.
    type Spec: Spec;

    /// What running work is built on. An edit that changes it stops the work, and starts it again.
    type Config: Clone + PartialEq + Send + Sync;

    /// Fills in the Secrets. It makes no connection.
    fn configure(assignment: &Assignment<Self::Spec>) -> Result<Self::Config, Problem>;

    /// Works until it is stopped, and rides out every failure of a store. It fails only if it cannot
    /// begin, and is then tried again.
    fn work(
        &self,
        config: Self::Config,
        worker: Worker<Self::Spec>,
    ) -> impl Future<Output = Result<(), Problem>> + Send;

    /// Waits for the lease, does the work that is there, and returns.
    fn once(
        assignment: Assignment<Self::Spec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> impl Future<Output = Vec<Finding>> + Send;

    /// Runs a one-off command, beside this engine's work or without any.
    fn command(
        &self,
        command: Command,
        assignment: Assignment<Self::Spec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> impl Future<Output = Vec<Finding>> + Send;

    /// Checks the stores, writing nothing, and returns every problem that it finds.
    fn check(
        assignment: Assignment<Self::Spec>,
        host: Host,
    ) -> impl Future<Output = Vec<Problem>> + Send;
}
