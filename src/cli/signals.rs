//! Shutdown on SIGTERM and SIGINT: in good order at the first, and at once at the second.

use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Shorter than the 30 seconds that the kubelet allows.
const GRACE: Duration = Duration::from_secs(20);

/// Runs `command` with a token that a signal cancels, and then waits for it for a bounded time.
pub(super) async fn with_shutdown<T>(
    command: impl AsyncFnOnce(CancellationToken) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let shutdown = CancellationToken::new();
    let give_up = async {
        next_signal().await;
        tracing::info!("shutting down");
        shutdown.cancel();
        match tokio::time::timeout(GRACE, next_signal()).await {
            Ok(()) => anyhow::anyhow!("stopped at once by a second signal"),
            Err(_) => anyhow::anyhow!("work did not stop within {GRACE:?}"),
        }
    };
    tokio::select! {
        outcome = command(shutdown.clone()) => outcome,
        error = give_up => Err(error),
    }
}
