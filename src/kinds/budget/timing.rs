//! When the claimer polls, when it renews a lease, and when a delivery must stop. It does no I/O.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// The pause after a claim that found work, and the longest that claims that find none grow it to.
pub const SHORTEST_POLL: Duration = Duration::from_millis(2);
pub const LONGEST_POLL: Duration = Duration::from_millis(200);

/// The pause that follows `last`.
pub fn next_poll(last: Duration, has_claimed: bool) -> Duration {
    if has_claimed { SHORTEST_POLL } else { LONGEST_POLL.min(last * 2) }
}

/// The times of one lease. It is trusted from when it was asked for, and not from the answer.
pub struct LeaseClock {
    deadline: watch::Sender<Instant>,
    pub renewal_due: Instant,
    term: Duration,
}

/// When a delivery must have stopped. It moves with each renewal.
pub struct Deadline(watch::Receiver<Instant>);

impl LeaseClock {
    pub fn new(asked: Instant, term: Duration) -> Self {
        let mut clock = Self { deadline: watch::Sender::new(asked), renewal_due: asked, term };
        clock.renewed(asked, true);
        clock
    }

    /// Takes in the answer to a renewal. The last fifth of a term is kept for aborting a delivery.
    pub fn renewed(&mut self, asked: Instant, is_live: bool) {
        self.deadline.send_replace(if is_live { asked + self.term * 4 / 5 } else { asked });
        self.renewal_due = asked + self.term / 4;
    }

    /// Ends the delivery now, and puts the next renewal off.
    pub fn abort(&mut self) {
        self.deadline.send_replace(Instant::now());
        self.renewal_due += self.term;
    }

    pub fn has_lapsed(&self) -> bool {
        *self.deadline.borrow() <= Instant::now()
    }

    pub fn deadline(&self) -> Deadline {
        Deadline(self.deadline.subscribe())
    }
}

impl Deadline {
    pub async fn passed(mut self) {
        loop {
            let until = *self.0.borrow_and_update();
            if until <= Instant::now() {
                return;
            }
            tokio::select! {
                biased;
                Ok(()) = self.0.changed() => {}
                () = sleep_until(until) => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// After how many seconds a delivery is stopped, if a renewal that is due takes three to be answered.
    async fn stopped_after(is_live: Option<bool>) -> u64 {
        let start = Instant::now();
        let mut clock = LeaseClock::new(start, 20 * SECOND);
        let deadline = clock.deadline();
        let renew = async {
            sleep_until(clock.renewal_due).await;
            let asked = Instant::now();
            sleep(3 * SECOND).await;
            if let Some(is_live) = is_live {
                clock.renewed(asked, is_live);
            }
        };
        tokio::join!(deadline.passed(), renew);
        assert!(clock.has_lapsed());
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn delivery_stops_with_a_fifth_of_its_lease_left_if_no_renewal_is_answered() {
        assert_eq!(stopped_after(None).await, 16);
    }

    #[tokio::test(start_paused = true)]
    async fn renewal_counts_from_when_it_was_asked_for() {
        assert_eq!(stopped_after(Some(true)).await, 5 + 16);
    }

    #[tokio::test(start_paused = true)]
    async fn lease_that_was_not_renewed_stops_its_delivery_at_once() {
        assert_eq!(stopped_after(Some(false)).await, 5 + 3);
    }

    #[test]
    fn polls_slow_down_while_idle_and_speed_up_with_work() {
        let idle = (0..7).fold(SHORTEST_POLL, |poll, _| next_poll(poll, false));
        assert_eq!(idle, LONGEST_POLL);
        assert_eq!(next_poll(idle, true), SHORTEST_POLL);
    }
}
