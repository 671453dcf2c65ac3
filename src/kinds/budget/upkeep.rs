//! The leader's chores: dropping what is no longer needed, and vacuuming.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{queue::Queue, status::Status};

const PAUSE: Duration = Duration::from_secs(2);
const VACUUM_TIMEOUT: Duration = Duration::from_secs(600);
/// A vacuum is followed by a pause so many times its length.
const REST: u32 = 30;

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
    tokio::join!(trim, hot, vacuum(queue, status, "weir.jobs"));
}

async fn vacuum(queue: &Queue, status: &Status, tables: &str) {
    let mut vacuumed = None;
    loop {
        sleep(PAUSE).await;
        let (activity, started) = (status.activity(), Instant::now());
        if activity.is_some() && activity != vacuumed {
            vacuumed = activity;
            let vacuum = format!("vacuum (skip_locked, truncate false) {tables}");
            if let Err(error) = queue.send(vacuum, VACUUM_TIMEOUT).await {
                tracing::warn!("{}", queue.explain(&error));
            }
            sleep(started.elapsed() * REST).await;
        }
    }
}
