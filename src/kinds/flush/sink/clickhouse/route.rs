//! Whether an insert is sure to reach the server that was gauged just before it.
//!
//! A table that is not replicated remembers tokens on its own server only. So the gauge opens a
//! session there, and the insert demands that session, which any other server lacks.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde::Deserialize;

use super::{
    audit::Terms,
    catalog::Reached,
    client::{Client, Error, SESSION_NOT_FOUND},
};
use crate::api::{Problem, Reason, Safety};

/// Tells one server from another. The uuid alone does not: a copied disk has the same.
pub const SERVER_HASH: &str =
    "toUInt64(bitShiftRight(sipHash64(serverUUID(), hostName(), tcpPort()), 16))";
/// Requests at once take different connections, which is what some balancers deal out.
const SAMPLES_AT_ONCE: usize = 3;
const SAMPLE_ROUNDS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Each table is replicated, or is on a shard that the sharding key picks.
    AnyServer,
    BoundBySession,
    /// One server has answered so far, but a proxy drops the session.
    Unproven,
}

#[derive(Deserialize)]
struct Sample {
    server: u64,
}

impl Route {
    pub async fn find(client: &Client, tables: &[Reached], terms: &Terms) -> Result<Self, Problem> {
        let unreplicated = terms.windows.iter().filter(|window| window.seconds.is_none());
        let mut places = unreplicated.map(|window| &tables[window.table].place);
        let Some(local) = places.find(|place| place.cluster.is_none()) else {
            return Ok(Self::AnyServer);
        };
        let (query, mut servers) = (format!("SELECT {SERVER_HASH} AS server"), BTreeSet::new());
        for _ in 0..SAMPLE_ROUNDS {
            let samples = (0..SAMPLES_AT_ONCE).map(|_| client.query::<Sample>(query.clone()));
            servers.extend(try_join_all(samples).await?.iter().flatten().map(|it| it.server));
        }
        if servers.len() > 1 {
            let message = format!(
                "url leads to several servers, and {} is not replicated, so a batch that is sent again could land on two. Point url at one server, or use a Replicated or a Distributed table.",
                local.quoted()
            );
            return Err(Problem::new(Reason::SinkCannotDeduplicate, message));
        }
        let never_opened = new_session();
        match client.query_with::<Sample>(query, "", &demand(&never_opened)).await {
            Err(Error::Exception { code: SESSION_NOT_FOUND, .. }) => Ok(Self::BoundBySession),
            Err(error) => Err(client.explain(&error)),
            Ok(_) => Ok(Self::Unproven),
        }
    }

    pub fn safety(self) -> Safety {
        let message = "A proxy in front of ClickHouse drops session_id or session_check, so Weir cannot prove that url leads to one server, which a table that is not replicated needs. Work goes on. Let those two through, or point url at the server.";
        match self {
            Self::AnyServer | Self::BoundBySession => Safety::Safe,
            Self::Unproven => Safety::Unverified(Problem::new(Reason::StoreUnverified, message)),
        }
    }
}

pub fn new_session() -> String {
    format!("weir-{}", uuid::Uuid::new_v4().simple())
}

/// The parameters of a request that only a server with `session` takes.
pub fn demand(session: &str) -> [(&str, &str); 2] {
    [("session_id", session), ("session_check", "1")]
}
