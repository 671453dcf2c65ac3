//! When a queue's task does its chores, renews its holds, and restores those of other gateways. It
//! does no I/O.

use std::time::Duration;

use tokio::time::Instant;

/// How often chores are done, and a watched list is looked at all the same.
pub const TICK: Duration = Duration::from_millis(250);

pub struct Schedule {
    pub chores_due: Instant,
    renewed: Instant,
    /// Redis's clock at its last answer, in Unix milliseconds.
    redis_time: Option<u64>,
    /// After an outage of Redis, other gateways get until then to renew holds that it let lapse.
    reaping_resumes: u64,
}

impl Schedule {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { chores_due: now, renewed: now, redis_time: None, reaping_resumes: 0 }
    }

    /// Whether chores are due. If so, they count as done.
    pub fn take_chores(&mut self) -> bool {
        let is_due = Instant::now() >= self.chores_due;
        if is_due {
            self.chores_due = Instant::now() + TICK;
        }
        is_due
    }

    /// Whether holds are due to be renewed. If so, they count as renewed.
    pub fn take_renewal(&mut self, lease: Duration) -> bool {
        let is_due = self.renewed.elapsed() >= lease / 4;
        if is_due {
            self.renewed = Instant::now();
        }
        is_due
    }

    pub fn note_redis_time(&mut self, time: u64, lease: Duration) {
        let half_a_lease = lease.as_millis() as u64 / 2;
        if self.redis_time.is_some_and(|last| time > last + half_a_lease) {
            self.reaping_resumes = time + half_a_lease;
        }
        self.redis_time = Some(time);
    }

    /// Holds that had lapsed by this time on Redis's clock may be restored.
    pub fn reap_until(&self) -> Option<u64> {
        self.redis_time.filter(|time| *time >= self.reaping_resumes)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::{
        super::holds::{Holds, Taker},
        *,
    };

    const LEASE: Duration = Duration::from_secs(8);

    #[tokio::test(start_paused = true)]
    async fn busy_queue_does_chores_each_tick_and_renews_four_times_a_lease() {
        let (mut schedule, start) = (Schedule::new(), Instant::now());
        let (mut chores, mut renewals) = (0, 0);
        while start.elapsed() <= LEASE {
            chores += u32::from(schedule.take_chores());
            renewals += u32::from(schedule.take_renewal(LEASE));
            sleep(TICK / 10).await;
        }
        assert_eq!((chores, renewals), (33, 4));
    }

    #[test]
    fn nothing_is_reaped_for_half_a_lease_after_redis_stood_still() {
        let mut schedule = Schedule::new();
        assert_eq!(schedule.reap_until(), None);
        for (time, may_reap) in
            [(1000, true), (5000, true), (20_000, false), (23_999, false), (24_000, true)]
        {
            schedule.note_redis_time(time, LEASE);
            assert_eq!(schedule.reap_until(), may_reap.then_some(time));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn hold_goes_back_at_its_timeout_unless_it_is_extended() {
        let (mut holds, timeout) = (Holds::default(), Duration::from_secs(30));
        let taker = Taker { peer: [127, 0, 0, 1].into(), at: 0 };
        holds.add(1, taker, timeout);
        holds.add(2, taker, timeout);
        sleep(timeout - TICK).await;
        holds.extend(2, timeout, None);
        holds.give_back_overdue();
        assert!(!holds.has_news());

        sleep(TICK).await;
        holds.give_back_overdue();
        assert_eq!((holds.next().0.returns, holds.count()), (vec![(1, true)], 1));
    }
}
