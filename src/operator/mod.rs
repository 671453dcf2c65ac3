//! The operator. Watches fill caches, and one writer puts each verdict in status.
//!
//! `workers` and `rollout` are the two controllers, and the other modules are what they share.

mod cache;
mod conditions;
mod election;
mod events;
mod metrics;
pub mod rollout;
mod setback;
mod status_writer;
mod vital;
mod workers;

pub use election::Election;
use futures::future::join_all;
use kube::Client;
use tokio_util::sync::CancellationToken;
pub use workers::{Mode, PodSettings};

use self::cache::Watches;
use crate::{engine::Kind, host::Health};

/// Runs the controllers of `kinds` in `namespace`, or in all, until `shutdown`. It is ready once every
/// cache is filled.
pub async fn run(
    client: Client,
    namespace: Option<String>,
    kinds: &[&'static dyn Kind],
    mode: Mode,
    health: Health,
    shutdown: CancellationToken,
) {
    let mut watches = Watches::new(&client, namespace);
    let (drivers, requests): (Vec<_>, Vec<_>) =
        kinds.iter().map(|kind| workers::assemble(&client, *kind, &mode, &mut watches)).unzip();
    let begin = CancellationToken::new();
    rollout::start(&client, &mut watches, begin.clone());
    let control = async {
        // A verdict from half-filled caches would call healthy workers missing.
        watches.filled().await;
        health.set_ready(true);
        begin.cancel();
        tracing::info!("the operator is ready");
        join_all(drivers.iter().cloned().zip(requests).map(workers::drive)).await;
    };
    shutdown.run_until_cancelled(control).await;
    watches.stop().await;
    join_all(drivers.iter().map(|driver| driver.stop())).await;
}
