//! Messages that follow a commit.

use std::collections::HashMap;

use crate::{
    api::{Problem, buffer_flush::Notify},
    store::redis::Redis,
};

const MESSAGES_AT_ONCE: usize = 1000;

/// Publishes one message for each value in `counts`, through the master of `key`.
pub async fn publish(
    redis: &Redis,
    key: &str,
    notify: &Notify,
    counts: &HashMap<String, u64>,
) -> Result<(), Problem> {
    let master = redis.master_of(key.as_bytes()).await?;
    for counts in Vec::from_iter(counts).chunks(MESSAGES_AT_ONCE) {
        let mut messages = redis::pipe();
        for (value, count) in counts {
            // The value goes in last, so that nothing within it is taken for a placeholder.
            let message = notify.message.replace("<count>", &count.to_string());
            messages.publish(&notify.channel, message.replace("<value>", value));
        }
        master.query_all::<()>(&messages).await?;
    }
    Ok(())
}
