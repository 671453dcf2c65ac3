//! One rule for every kind: work that is due, and makes no progress for a minute, is not Ready.

use std::time::Duration;

use tokio::time::Instant;

/// How long work that is due may make no progress.
pub const PROGRESS_LIMIT: Duration = Duration::from_secs(60);

/// Times how long work has been due with no progress. A mark is anything that changes with progress.
#[derive(Debug)]
pub struct ProgressClock<Mark>(Option<(Mark, Instant)>);

impl<Mark> Default for ProgressClock<Mark> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Mark: PartialEq> ProgressClock<Mark> {
    /// Takes in the mark of the work that is due, or None if none is due.
    pub fn observe(&mut self, due: Option<Mark>) {
        if self.0.as_ref().map(|(mark, _)| mark) != due.as_ref() {
            self.0 = due.map(|mark| (mark, Instant::now()));
        }
    }

    /// Whether the work has stood still for longer than `limit`.
    pub fn has_stalled(&self, limit: Duration) -> bool {
        self.0.as_ref().is_some_and(|(_, since)| since.elapsed() > limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_work_that_is_due_and_stands_still_stalls() {
        let mut clock = ProgressClock::default();
        let steps = [
            (None, false),
            (None, false),
            (Some(1), false),
            (Some(2), false),
            (Some(2), true),
            (None, false),
            (Some(2), false),
        ];
        for (due, stalled) in steps {
            tokio::time::advance(PROGRESS_LIMIT * 2).await;
            clock.observe(due);
            assert_eq!(clock.has_stalled(PROGRESS_LIMIT), stalled, "{due:?}");
        }
    }
}
