//! For how long a lease may be trusted, and when it is renewed. It does no I/O of its own.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Problem, Reason};

/// How often a lease that another holds, or a renewal that failed, is tried again.
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Term {
    /// How long the lease lasts from each renewal.
    pub duration: Duration,
    trusted_until: Mutex<Instant>,
}

impl Term {
    /// A term that has not begun.
    pub fn new(duration: Duration) -> Self {
        Self { duration, trusted_until: Instant::now().into() }
    }

    pub fn trusted_until(&self) -> Instant {
        *self.trusted_until.lock()
    }

    /// Fails once another may have the lease.
    pub fn check(&self) -> Result<(), Problem> {
        if Instant::now() < self.trusted_until() { Ok(()) } else { Err(lost()) }
    }

    /// Starts the term anew if `request` says that the lease is ours.
    pub async fn extend(
        &self,
        request: impl Future<Output = Result<bool, Problem>>,
    ) -> Result<bool, Problem> {
        let asked = Instant::now();
        let is_held = request.await?;
        if is_held {
            // Counted from before the request, less a tenth for clocks that run at different rates.
            *self.trusted_until.lock() = asked + self.duration * 9 / 10;
        }
        Ok(is_held)
    }

    /// Keeps extending the term with `renew`, and returns why that has ended.
    pub async fn renew_until_lost<F: Future<Output = Result<bool, Problem>>>(
        &self,
        renew: impl Fn() -> F,
    ) -> Problem {
        let mut last_failure = None;
        loop {
            let pause = if last_failure.is_some() { RETRY_PAUSE } else { self.duration / 4 };
            let renewal = async {
                sleep(pause).await;
                self.extend(renew()).await
            };
            match timeout_at(self.trusted_until(), renewal).await {
                Ok(Ok(true)) => last_failure = None,
                Ok(Ok(false)) => return lost(),
                Ok(Err(problem)) => last_failure = Some(problem),
                Err(_) => return last_failure.unwrap_or_else(lost),
            }
        }
    }
}

fn lost() -> Problem {
    let message = "The lease ran out, and the work is tried again. If this recurs, check that Redis and the worker are not overloaded, or raise leaseDuration.";
    Problem::new(Reason::LeaseLost, message)
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn begun() -> (Term, Instant) {
        let term = Term::new(20 * SECOND);
        term.extend(ready(Ok(true))).await.unwrap();
        (term, Instant::now())
    }

    fn unreachable() -> Problem {
        Problem::new(Reason::RedisUnreachable, "")
    }

    #[tokio::test(start_paused = true)]
    async fn slow_answer_shortens_the_time_that_a_lease_is_trusted() {
        let term = Term::new(20 * SECOND);
        assert!(term.check().is_err());
        let slow = async {
            sleep(15 * SECOND).await;
            Ok(true)
        };
        term.extend(slow).await.unwrap();

        sleep(2 * SECOND).await;
        assert!(term.check().is_ok());
        sleep(SECOND).await;
        assert!(term.check().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn silent_redis_ends_the_lease_before_another_can_take_it() {
        let (term, start) = begun().await;
        assert_eq!(term.renew_until_lost(pending).await.reason, Reason::LeaseLost);
        assert_eq!(start.elapsed(), 18 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn refused_renewal_ends_the_lease_at_once() {
        let (term, start) = begun().await;
        assert_eq!(term.renew_until_lost(|| ready(Ok(false))).await.reason, Reason::LeaseLost);
        assert_eq!(start.elapsed(), 5 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn short_outage_is_ridden_out_and_a_long_one_is_named() {
        let (term, start) = begun().await;
        let renew = || match start.elapsed().as_secs() {
            0..17 | 60.. => ready(Err(unreachable())),
            _ => ready(Ok(true)),
        };
        assert_eq!(term.renew_until_lost(renew).await, unreachable());
        assert_eq!(start.elapsed(), (57 + 18) * SECOND);
    }
}
