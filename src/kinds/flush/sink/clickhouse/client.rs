//! ClickHouse's client, with its errors put as a sink's.

use std::ops::Deref;

use serde::de::DeserializeOwned;

pub use crate::store::clickhouse::{
    ACCESS_DENIED, ALREADY_RUNNING, DENIED, Error, MISSING, SESSION_NOT_FOUND, SETTING_IS_FIXED,
};
use crate::{
    api::{Problem, Reason},
    store::clickhouse::{self, Reasons},
};

pub struct Client(pub clickhouse::Client);

impl Deref for Client {
    type Target = clickhouse::Client;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Client {
    /// Runs a `SELECT`, and returns its rows.
    pub async fn query<T: DeserializeOwned>(&self, sql: String) -> Result<Vec<T>, Problem> {
        self.query_with(sql, "", &[]).await.map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &Error) -> Problem {
        let reasons = Reasons {
            unreachable: Reason::SinkUnreachable,
            denied: Reason::SinkAuthFailed,
            missing: Reason::SinkNotFound,
            failed: Reason::SinkFailed,
        };
        error.explain(&self.name(), reasons)
    }
}
