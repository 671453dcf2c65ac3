//! Waiting on conditions. A check returns `Err` with what it saw, which becomes the failure message.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// Long enough for a debug build on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL: Duration = Duration::from_millis(50);

/// Turns a boolean into the result of a check.
pub fn ensure(holds: bool, seen: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(seen.to_string()) }
}

/// Repeats `check` until it passes, and returns its value.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually_within(PATIENCE, what, check).await
}

/// Like [`eventually`], with a limit of its own.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let mut seen = String::from("the first check never returned");
    let attempts = async {
        loop {
            let started = Instant::now();
            match check().await {
                Ok(value) => return value,
                Err(latest) => seen = latest,
            }
            // A costly check must leave time for the work that it waits on.
            sleep(started.elapsed().clamp(POLL, Duration::from_secs(1))).await;
        }
    };
    let outcome = timeout(limit, attempts).await;
    outcome.unwrap_or_else(|_| panic!("waited {limit:?} for {what}; last seen: {seen}"))
}

/// Asserts that `check` keeps passing for all of `period`.
pub async fn consistently(
    period: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<(), String>,
) {
    let started = Instant::now();
    loop {
        let elapsed = started.elapsed();
        if let Err(seen) = check().await {
            panic!("expected {what} for {period:?}, but after {elapsed:?}: {seen}");
        }
        if elapsed >= period {
            return;
        }
        sleep(POLL).await;
    }
}
