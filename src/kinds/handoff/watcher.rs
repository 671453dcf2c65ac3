//! Says when a list may have an element, with a command that removes none.

use std::time::Duration;

use tokio::{sync::Notify, time::sleep};

use crate::{api::Reason, store::redis::Redis};

/// How often a queue that cannot be watched is looked at: a sorted set, or a list in a full Redis.
pub const POLL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Watcher {
    /// Asks for one wait.
    pub wanted: Notify,
    /// That wait has ended.
    pub ended: Notify,
}

impl Watcher {
    pub async fn run(&self, redis: &Redis, key: &str) {
        let mut connection = None;
        let watch = redis::cmd("BLMOVE").arg(key).arg(key).arg(&["LEFT", "LEFT", "2"]).take();
        loop {
            self.wanted.notified().await;
            if connection.is_none() {
                connection = redis.dedicated(key.as_bytes()).await.ok();
            }
            let outcome = match &connection {
                Some(node) => {
                    node.query::<redis::Value>(&watch).await.err().map(|problem| problem.reason)
                }
                None => Some(Reason::RedisUnreachable),
            };
            match outcome {
                None => {}
                Some(Reason::RedisOutOfMemory | Reason::RedisForbidden | Reason::KeyConflict) => {
                    sleep(POLL).await
                }
                Some(_) => {
                    connection = None;
                    sleep(RETRY).await;
                }
            }
            self.ended.notify_one();
        }
    }
}
