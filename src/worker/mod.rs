//! The seam between an engine and whatever hosts it: specs go in, and reports come out.
//!
//! A host (a pod, the operator itself, or `weir run`) supplies [`Input`]s and reads [`Report`]s
//! through a [`Kind`]. An [`Engine`] sees typed [`Order`]s and knows nothing of Kubernetes.

mod command;
pub mod envelope;
mod follow;
mod kind;
mod listen;
pub mod metrics;
mod order;
mod progress;
mod report;
mod secrets;
mod supervise;

use std::path::PathBuf;

pub use command::{Command, DeadLetterAction, DeadLetters, Request, Subject};
pub use follow::follow;
pub use kind::{Declared, Kind, KindOf};
pub use listen::bind;
pub use order::{Input, Order, Resource, ResourceId};
pub use progress::{PROGRESS_LIMIT, ProgressClock};
pub use report::{Report, Safety, paced};
pub use secrets::{Secret, Secrets};
use tokio::sync::watch;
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

/// The code that keeps one kind's promise.
pub trait Engine: 'static {
    /// The spec that it runs.
    type Spec: Spec;

    /// Follows `orders` and keeps `reports` current, until `shutdown`. It rides out every failure.
    fn run(
        orders: watch::Receiver<Order<Self::Spec>>,
        host: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) -> impl Future<Output = ()> + Send;

    /// Waits for the lease, does the work that is there, and returns.
    fn once(
        order: Order<Self::Spec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> impl Future<Output = Vec<Finding>> + Send;

    /// Runs a one-off command, beside a running worker or without one.
    fn command(
        command: Command,
        order: Order<Self::Spec>,
        host: Host,
        shutdown: CancellationToken,
    ) -> impl Future<Output = Vec<Finding>> + Send;

    /// Checks the stores, writing nothing, and returns every problem that it finds.
    fn check(order: Order<Self::Spec>, host: Host) -> impl Future<Output = Vec<Problem>> + Send;
}
