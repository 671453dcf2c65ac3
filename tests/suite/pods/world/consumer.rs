//! A consumer that reaches the gateway through its Service.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Client, RedisResult, cmd};
use tokio::time::Instant;

use super::PLANTED;

/// For each element whose `ACK` was sent, when one was confirmed.
pub type Receipts = HashMap<u64, Vec<Instant>>;

pub async fn run(address: String, receipts: Arc<Mutex<Receipts>>) {
    loop {
        let _ = consume(&address, &receipts).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn consume(address: &str, receipts: &Mutex<Receipts>) -> RedisResult<()> {
    let config = AsyncConnectionConfig::new().set_response_timeout(Some(Duration::from_secs(8)));
    let client = Client::open(format!("redis://:{PLANTED}@{address}:6380"))?;
    let mut gateway = client.get_multiplexed_async_connection_with_config(&config).await?;
    loop {
        if let Some((_, element)) = cmd("BLPOP")
            .arg("jobs")
            .arg(1)
            .query_async::<Option<(String, u64)>>(&mut gateway)
            .await?
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
            receipts.lock().entry(element).or_default();
            cmd("ACK").arg("jobs").arg(element).exec_async(&mut gateway).await?;
            receipts.lock().entry(element).or_default().push(Instant::now());
        }
    }
}
