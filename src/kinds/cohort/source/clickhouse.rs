//! The `clickhouse` source: one query, streamed over HTTP.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;

use super::{
    download::{Content, Download},
    error::SourceError,
    format::Dialect,
    read_ahead::{ReadAhead, within},
};
use crate::{
    api::{Endpoint, Problem, Reason},
    store::{Secrets, clickhouse::Client},
};

/// A `SELECT`.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    client: Client,
    text: String,
}

impl Select {
    /// Fills in the Secrets of `endpoint`.
    pub fn resolve(endpoint: &Endpoint, text: &str, secrets: &Secrets) -> Result<Self, Problem> {
        // A query's own SETTINGS win over those that Weir puts around it.
        static CUTS_SHORT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\w+_overflow_mode\w*\s*=\s*'(break|any)'|skip_unavailable_shards\s*=\s*'?(1|true)").expect("it is a constant")
        });
        if let Some(setting) = CUTS_SHORT.find(text) {
            let message = format!(
                "The query sets {}, which lets ClickHouse leave rows out without an error. Remove that.",
                setting.as_str()
            );
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        let text = text.trim_end_matches(|c: char| c == ';' || c.is_ascii_whitespace()).into();
        Ok(Self { client: Client::resolve(endpoint, secrets)?, text })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        self.client.name()
    }

    /// All that decides which rows it gives, but for the data.
    pub fn describe(&self) -> String {
        let endpoint = self.client.endpoint();
        format!("{} {:?} {}", endpoint.url, endpoint.username, self.text)
    }

    /// Runs the query as far as its first rows, with `cohort` as the parameter of that name.
    pub async fn open(
        &self,
        cohort: Option<&str>,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        self.run(&self.text, cohort, timeout).await
    }

    /// Has the query analysed, and gives an answer with its columns and no rows.
    pub async fn try_out(
        &self,
        cohort: Option<&str>,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        self.run(&format!("SELECT * FROM (\n{}\n) LIMIT 0", self.text), cohort, timeout).await
    }

    async fn run(
        &self,
        sql: &str,
        cohort: Option<&str>,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        // ClickHouse reads a parameter as a cell of TabSeparated. An id has no control character.
        let cohort = cohort.map(|id| id.replace('\\', r"\\"));
        let parameter = cohort.as_deref().map(|id| ("param_cohort", id));
        let response = within(timeout, self.client.stream(sql, parameter.as_slice())).await?;
        let read_ahead = ReadAhead::of(response.bytes_stream(), timeout).started().await?;
        Ok(Download::fed(read_ahead, None, |body| Content::Rows(body, Dialect::JsonCompact)))
    }
}
