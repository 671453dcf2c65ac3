//! Waiting until a master's writes would outlive a failover.
//!
//! The replicas that are connected are not enough to go by: promoting one disconnects it, and the old
//! master takes writes for seconds after. So every replica that could be promoted must confirm.

use std::time::Duration;

use redis::{InfoDict, cmd};
use tokio::time::{Instant, sleep_until};

use super::{
    Address, Node, Redis,
    successors::{Successors, failing_over},
};
use crate::api::{Problem, Reason};

const PATIENCE: Duration = Duration::from_secs(5);
/// `WAIT` holds up its whole connection, renewals of the lease included, so it comes in short turns.
const TURN: Duration = Duration::from_millis(100);

/// What a master says of its replication.
pub struct Replication {
    /// Names the master's history. A promoted replica has another.
    pub history: String,
    /// None if the server does not show it, which the survey reports.
    offset: Option<u64>,
    /// The replicas that are connected and past their first sync, and how far each has confirmed.
    online: Vec<(Address, u64)>,
}

impl Replication {
    /// How many replicas are connected and past their first sync.
    pub fn replicas(&self) -> usize {
        self.online.len()
    }

    fn all_have(&self, wanted: u64) -> bool {
        self.first_without(wanted).is_none()
    }

    fn first_without(&self, wanted: u64) -> Option<&Address> {
        self.online.iter().find(|(_, offset)| *offset < wanted).map(|(address, _)| address)
    }
}

impl Node {
    /// Fails if this server is no longer a master.
    pub async fn replication(&self) -> Result<Replication, Problem> {
        let info: InfoDict = self.query(cmd("INFO").arg("replication")).await?;
        if info.get::<String>("role").is_some_and(|role| role != "master") {
            self.abandon();
            return Err(failing_over(self.address()));
        }
        let lines = (0..).map_while(|number| info.get::<String>(&format!("slave{number}")));
        // A tool that only reads the stream listens on no port, and cannot be promoted.
        let is_replica =
            |line: &String| line.contains("state=online") && !line.contains(",port=0,");
        let online = lines.filter(is_replica).map(|line| {
            let field = |name| line.split(',').find_map(|it| it.strip_prefix(name)).unwrap_or("");
            let address = Address::new(field("ip="), field("port=").parse().unwrap_or(0));
            (address, field("offset=").parse().unwrap_or(0))
        });
        Ok(Replication {
            history: info.get("master_replid").unwrap_or_default(),
            offset: info.get("master_repl_offset"),
            online: online.collect(),
        })
    }
}

impl Redis {
    /// Waits until each replica that could take over from `master` has what that had at `start`.
    /// There must be `remembered` many, less those that Sentinel or the Cluster has given up.
    ///
    /// The offsets in `INFO` decide. `WAIT` only makes replicas report sooner than their once a
    /// second, so it does no harm where a service blocks it.
    pub async fn wait_for_replicas(
        &self,
        master: &Node,
        start: Replication,
        remembered: usize,
    ) -> Result<(), Problem> {
        let Some(wanted) = start.offset else { return Ok(()) };
        let (deadline, mut now) = (Instant::now() + PATIENCE, start);
        loop {
            let lack = match now.first_without(wanted) {
                None => self.absent_replica(master, &now, remembered).await?,
                Some(replica) => {
                    Some(format!("Its replica {replica} is more than {PATIENCE:?} behind"))
                }
            };
            let Some(lack) = lack else { return Ok(()) };
            if Instant::now() > deadline {
                // If that replica was promoted, a new connection leads to it.
                master.abandon();
                self.forget_layout();
                let message = format!(
                    "Redis at {} could lose the record of a batch in a failover. {lack}. Unless a failover is under way, repair or remove that replica.",
                    master.address()
                );
                return Err(Problem::new(Reason::ReplicasBehind, message));
            }
            let (turn_ends, was_behind) = (Instant::now() + TURN, !now.all_have(wanted));
            let wait = cmd("WAIT").arg(now.replicas()).arg(TURN.as_millis() as u64).take();
            let was_hastened = master.send(&wait).await.is_ok() && was_behind;
            now = master.replication().await?;
            if !(was_hastened && now.all_have(wanted)) {
                sleep_until(turn_ends).await;
            }
        }
    }

    /// Says which replica could be promoted and is not online, if there is one.
    async fn absent_replica(
        &self,
        master: &Node,
        now: &Replication,
        remembered: usize,
    ) -> Result<Option<String>, Problem> {
        let vanished = |given_up: usize| {
            let lack = "A replica of it has gone in the last minute, and may have been promoted";
            (now.replicas() + given_up < remembered).then(|| lack.to_owned())
        };
        let Some(Successors { up: successors, given_up }) = self.successors(master).await? else {
            return Ok(vanished(0));
        };
        let is_online = |address: &&Address| now.online.iter().any(|(it, _)| it == *address);
        // A master may know a replica by another address than Sentinel or the Cluster does. Such
        // replicas can only be counted.
        let mut known = self.0.replicas_known_by_address.lock();
        known.retain(|address| successors.contains(address));
        known.extend(successors.iter().filter(is_online).cloned());
        let mut absent = successors.iter().filter(|address| !is_online(address));
        let are_too_few = now.replicas() < successors.len();
        let absent = absent.find(|address| are_too_few || known.contains(*address));
        let absent = absent.map(|address| format!("Its replica {address} is not connected"));
        // Sentinel also promotes replicas that it does not list, and forgets its list at a reset.
        Ok(absent.or_else(|| vanished(given_up)))
    }
}
