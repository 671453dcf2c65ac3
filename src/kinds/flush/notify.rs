//! Messages that follow a commit.

use crate::{
    api::{Problem, buffer_flush::Notify},
    store::redis::Redis,
};

/// So many keep Redis for about a millisecond.
pub const MESSAGES_AT_ONCE: usize = 1000;

/// One message for each value in `counts`.
pub fn messages<'a>(
    notify: &Notify,
    counts: impl Iterator<Item = (&'a str, usize)>,
) -> Vec<String> {
    // The value goes in last, so that nothing within it is taken for a placeholder.
    let message = |(value, count): (&str, usize)| {
        notify.message.replace("<count>", &count.to_string()).replace("<value>", value)
    };
    counts.map(message).collect()
}

/// Publishes `messages` through the master of `key`.
pub async fn publish(
    redis: &Redis,
    key: &str,
    channel: &str,
    messages: &[String],
) -> Result<(), Problem> {
    for messages in messages.chunks(MESSAGES_AT_ONCE) {
        let mut commands = redis::pipe();
        for message in messages {
            commands.publish(channel, message);
        }
        redis.master_of(key.as_bytes()).await?.query_all::<()>(&commands).await?;
    }
    Ok(())
}
