//! The leader's chores: dropping what is no longer needed, vacuuming, and counting the backlog.

use std::time::Duration;

use sqlx::{FromRow, postgres::PgRow};
use tokio::time::{Instant, sleep};

use super::{queue::Queue, status::Status};
use crate::api::Problem;

const PAUSE: Duration = Duration::from_secs(2);
const CHORE_TIMEOUT: Duration = Duration::from_secs(600);
/// A chore whose work grows with the tables is followed by a pause so many times its length.
const REST: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(300);

/// Does the chores whenever this worker is leader. It never returns.
pub async fn serve(queue: &Queue, status: &Status) {
    let chores = Chores { queue, status };
    tokio::join!(
        chores.trim(),
        chores.check_marks(),
        // These tables' dead rows pile up far faster than autovacuum, which comes by once a minute, removes them.
        chores.vacuum("weir.orgs, weir.groups, weir.arrivals, weir.marks"),
        chores.vacuum("weir.jobs"),
        chores.count(),
    );
}

/// Deletes the groups that have long had no job, from the time `since` on. Returns the next call's `since`.
pub async fn forget_groups(queue: &Queue, mut since: i64) -> Result<i64, Problem> {
    let mut has_more = true;
    while has_more {
        let forget = format!("select * from weir.forget_groups({}, {since})", queue.quoted);
        (since, has_more) = queue.one(forget).await?;
    }
    Ok(since)
}

struct Chores<'a> {
    queue: &'a Queue,
    status: &'a Status,
}

impl Chores<'_> {
    async fn trim(&self) {
        let (name, mut since) = (&self.queue.quoted, 0);
        loop {
            self.wait_for_turn(PAUSE).await;
            for chore in ["trim_feed", "forget_keys"] {
                self.ask::<()>(format!("select from weir.{chore}({name})")).await;
            }
            match forget_groups(self.queue, since).await {
                Ok(next) => since = next,
                Err(problem) => tracing::warn!("{problem}"),
            }
        }
    }

    async fn check_marks(&self) {
        loop {
            let started = self.wait_for_turn(PAUSE).await;
            let check = format!("select weir.check_marks({})", self.queue.quoted);
            if self.ask(check).await == Some((true,)) {
                tracing::warn!(
                    "{}: claims had passed over some work, and now find it. Its clock may have been set back.",
                    self.queue
                );
            }
            rest(started).await;
        }
    }

    async fn count(&self) {
        loop {
            let started = self.wait_for_turn(PAUSE / 2).await;
            let census = self.ask(format!("select weir.census({})::text", self.queue.quoted)).await;
            self.status
                .counted(census.and_then(|(json,): (String,)| serde_json::from_str(&json).ok()));
            rest(started).await;
        }
    }

    async fn vacuum(&self, tables: &str) {
        let mut vacuumed = None;
        loop {
            let started = self.wait_for_turn(PAUSE).await;
            if self.status.activity() != vacuumed {
                vacuumed = self.status.activity();
                let vacuum = format!("vacuum (skip_locked, truncate false) {tables}");
                if let Err(error) = self.queue.send(vacuum, CHORE_TIMEOUT).await {
                    tracing::warn!("{}", self.queue.explain(&error));
                }
                rest(started).await;
            }
        }
    }

    /// Waits for `pause`, and then until this worker is leader. Returns the time at which that ended.
    async fn wait_for_turn(&self, pause: Duration) -> Instant {
        sleep(pause).await;
        while self.status.activity().is_none() {
            sleep(pause).await;
        }
        Instant::now()
    }

    /// The first row that `sql` gives. A failure is logged.
    async fn ask<T: for<'r> FromRow<'r, PgRow>>(&self, sql: String) -> Option<T> {
        let rows = self.queue.transact(sql, CHORE_TIMEOUT).await;
        let rows =
            rows.inspect_err(|error| tracing::warn!("{}", self.queue.explain(error))).ok()?;
        T::from_row(rows.first()?).ok()
    }
}

async fn rest(started: Instant) {
    sleep((started.elapsed() * REST).min(LONGEST_REST)).await;
}
