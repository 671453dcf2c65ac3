//! Waiting until a master's writes would outlive a failover.

use std::time::Duration;

use redis::{InfoDict, cmd};
use tokio::time::{Instant, sleep_until};

use super::Node;
use crate::api::{Problem, Reason};

const PATIENCE: Duration = Duration::from_secs(5);
/// `WAIT` holds up its whole connection, renewals of the lease included, so it comes in short turns.
const TURN: Duration = Duration::from_millis(100);

impl Node {
    /// Waits until every connected replica has all that this master has now.
    ///
    /// The offsets in `INFO` decide. `WAIT` only makes replicas report sooner than their once a
    /// second, so it does no harm where a service blocks it.
    pub async fn wait_for_replicas(&self) -> Result<(), Problem> {
        let deadline = Instant::now() + PATIENCE;
        let (wanted, mut replicas) = self.offsets().await?;
        while replicas.iter().any(|offset| *offset < wanted) {
            if Instant::now() > deadline {
                let message = format!(
                    "A replica of Redis at {} is more than {PATIENCE:?} behind, and a failover to it would repeat rows. Repair or remove it.",
                    self.address()
                );
                return Err(Problem::new(Reason::ReplicasBehind, message));
            }
            let turn_ends = Instant::now() + TURN;
            let asked =
                self.send(cmd("WAIT").arg(replicas.len()).arg(TURN.as_millis() as u64)).await;
            (_, replicas) = self.offsets().await?;
            if asked.is_err() || replicas.iter().any(|offset| *offset < wanted) {
                sleep_until(turn_ends).await;
            }
        }
        Ok(())
    }

    /// The master's replication offset, and that of each replica that is online.
    async fn offsets(&self) -> Result<(u64, Vec<u64>), Problem> {
        let info: InfoDict = self.query(cmd("INFO").arg("replication")).await?;
        let replicas = (0..).map_while(|number| info.get::<String>(&format!("slave{number}")));
        let offsets = replicas.filter(|line| line.contains("state=online")).filter_map(|line| {
            line.split(',').find_map(|field| field.strip_prefix("offset=")?.parse().ok())
        });
        Ok((info.get("master_repl_offset").unwrap_or(0), offsets.collect()))
    }
}
