//! A suspect's last attempt. It does no I/O.
//!
//! A crash proves a job guilty only if it ran with nothing beside it. But the worker's other orgs wait
//! meanwhile, so the worker is kept clear for a short time only. A crash at any other time proves nothing,
//! and the next trial is longer.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_TRIAL: Duration = Duration::from_secs(2);
const GROWTH: u32 = 4;

/// While there is one, nothing is claimed.
pub struct Trial {
    pub lease: i64,
    /// When its present stage is over.
    pub until: Instant,
    length: Duration,
    has_started: bool,
}

/// What the claimer must do next.
#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    StartAlone,
    /// The trial ends with these two.
    StartBesideOthers,
    AdmitOthers,
}

impl Trial {
    pub fn new(lease: i64, earlier_trials: u32, timeout: Duration) -> Self {
        let length = FIRST_TRIAL.saturating_mul(GROWTH.saturating_pow(earlier_trials)).min(timeout);
        Self { lease, until: Instant::now() + length, length, has_started: false }
    }

    /// The step to take, given whether the worker `is_idle`.
    pub fn step(&self, is_idle: bool) -> Step {
        match (self.has_started, is_idle, Instant::now() >= self.until) {
            (false, true, _) => Step::StartAlone,
            (false, false, true) => Step::StartBesideOthers,
            (true, true, _) | (true, _, true) => Step::AdmitOthers,
            (_, false, false) => Step::Wait,
        }
    }

    pub fn start(&mut self) {
        self.has_started = true;
        self.until = Instant::now() + self.length;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn others_wait_for_a_short_time_before_a_trial_and_during_it() {
        let mut trial = Trial::new(1, 0, HOUR);
        assert_eq!([trial.step(false), trial.step(true)], [Step::Wait, Step::StartAlone]);
        advance(FIRST_TRIAL).await;
        assert_eq!(trial.step(false), Step::StartBesideOthers);
        trial.start();
        assert_eq!([trial.step(false), trial.step(true)], [Step::Wait, Step::AdmitOthers]);
        advance(FIRST_TRIAL).await;
        assert_eq!(trial.step(false), Step::AdmitOthers);
    }

    #[tokio::test(start_paused = true)]
    async fn each_trial_is_longer_than_the_last_up_to_the_timeout() {
        let seconds = |earlier| Trial::new(1, earlier, HOUR).length.as_secs();
        assert_eq!([0, 1, 2, 900].map(seconds), [2, 8, 32, 3600]);
    }
}
