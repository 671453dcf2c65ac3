//! The leader's chores: dropping what is no longer needed, vacuuming, and counting the backlog.

use std::time::Duration;

use sqlx::Row;
use tokio::time::{Instant, sleep};

use super::{queue::Queue, status::Status};

const PAUSE: Duration = Duration::from_secs(2);
const CHORE_TIMEOUT: Duration = Duration::from_secs(600);
/// A vacuum or a count is followed by a pause so many times its length.
const REST: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(300);

/// Does the chores whenever this worker is leader. It never returns.
pub async fn serve(queue: &Queue, status: &Status) {
    let trim = async {
        loop {
            sleep(PAUSE).await;
            for chore in ["trim_feed", "forget_keys"].iter().filter(|_| status.activity().is_some())
            {
                if let Err(problem) =
                    queue.run(format!("select weir.{chore}({})", queue.quoted)).await
                {
                    tracing::warn!("{problem}");
                }
            }
        }
    };
    // Every claim leaves dead rows at the front of the indexes that the next one reads, and
    // autovacuum comes by only once a minute.
    let hot = vacuum(queue, status, "weir.orgs, weir.groups, weir.arrivals");
    tokio::join!(trim, hot, vacuum(queue, status, "weir.jobs"), count(queue, status));
}

async fn count(queue: &Queue, status: &Status) {
    loop {
        sleep(PAUSE / 2).await;
        if status.activity().is_none() {
            continue;
        }
        let (census, started) =
            (format!("select weir.census({})::text", queue.quoted), Instant::now());
        let rows = queue.transact(census, CHORE_TIMEOUT).await;
        let rows = rows.inspect_err(|error| tracing::warn!("{}", queue.explain(error))).ok();
        status.counted(
            rows.and_then(|rows| serde_json::from_str(rows.first()?.try_get(0).ok()?).ok()),
        );
        sleep((started.elapsed() * REST).min(LONGEST_REST)).await;
    }
}

async fn vacuum(queue: &Queue, status: &Status, tables: &str) {
    let mut vacuumed = None;
    loop {
        sleep(PAUSE).await;
        let (activity, started) = (status.activity(), Instant::now());
        if activity.is_some() && activity != vacuumed {
            vacuumed = activity;
            let vacuum = format!("vacuum (skip_locked, truncate false) {tables}");
            if let Err(error) = queue.send(vacuum, CHORE_TIMEOUT).await {
                tracing::warn!("{}", queue.explain(&error));
            }
            sleep(started.elapsed() * REST).await;
        }
    }
}
