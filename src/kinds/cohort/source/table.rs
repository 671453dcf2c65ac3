//! `cohortsFrom`: a database that lists cohorts, and gives the members of each.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    QUERY_TIMEOUT,
    clickhouse::Select,
    download::{Content, Download, in_thread},
    error::SourceError,
    format::Cell,
    postgres::{BoundQuery, Query},
    validator::Identity,
};
use crate::{
    api::{Problem, Reason, cohort_sync::CohortsFrom},
    store::Secrets,
};

/// The most rows that a list may have.
const COHORT_LIMIT: usize = 50_000;
/// As that of `cohorts[].id`, in characters.
const ID_LIMIT: usize = 200;

/// `cohortsFrom` with its Secrets filled in. Equal tables mean that nothing was edited.
#[derive(PartialEq)]
pub struct Table {
    queries: Queries,
    identity: Identity,
    pub(super) timeout: Duration,
}

#[derive(PartialEq)]
enum Queries {
    Postgres { list: Query, members: Arc<BoundQuery> },
    ClickHouse { list: Select, members: Select },
}

/// One row of the list.
#[derive(Debug)]
pub struct Row {
    /// The cohort's id, or if that cannot be used something to call it by.
    pub id: String,
    /// Why the id cannot be used.
    pub fault: Option<&'static str>,
    /// A hash of the second column, unless that is missing or NULL.
    pub version: Option<Version>,
}

/// What the list says of a cohort's version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version(u128);

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

impl Table {
    /// Fills in the Secrets of `spec`. It makes no connection.
    pub fn resolve(spec: &CohortsFrom, secrets: &Secrets) -> Result<Arc<Self>, Problem> {
        let queries = if let Some(it) = &spec.postgres {
            let query = |text, columns| Query::resolve(&it.endpoint, text, columns, secrets);
            let members = BoundQuery::new(query(&it.members_query, 1..=1)?);
            Queries::Postgres { list: query(&it.query, 1..=2)?, members }
        } else if let Some(it) = &spec.clickhouse {
            let select = |text| Select::resolve(&it.endpoint, text, secrets);
            Queries::ClickHouse { list: select(&it.query)?, members: select(&it.members_query)? }
        } else {
            return Err(Problem::new(Reason::InvalidSpec, "Set one of postgres and clickhouse."));
        };
        let identity = Identity::of(&[&match &queries {
            Queries::Postgres { members, .. } => members.describe(),
            Queries::ClickHouse { members, .. } => members.describe(),
        }]);
        let timeout = spec.timeout.map_or(QUERY_TIMEOUT, |timeout| timeout.0);
        Ok(Arc::new(Self { queries, identity, timeout }))
    }

    /// Reads the whole list.
    pub async fn list(&self) -> Result<Vec<Row>, Problem> {
        let opened = match &self.queries {
            Queries::Postgres { list, .. } => list.open(self.timeout).await,
            Queries::ClickHouse { list, .. } => list.open(None, self.timeout).await,
        };
        let rows = async { read_list(opened?).await }.await;
        rows.map_err(|error| error.into_problem(&self.name()).about("cohortsFrom's query"))
    }

    /// Reads the list, and has the query of members parsed without running it.
    pub async fn check(&self) -> Result<(), Problem> {
        let rows = self.list().await?;
        let checked = match (&self.queries, rows.iter().find(|row| row.fault.is_none())) {
            (Queries::Postgres { members, .. }, _) => members.check(self.timeout).await,
            (Queries::ClickHouse { members, .. }, Some(row)) => {
                async { read_rows(members.try_out(Some(&row.id), self.timeout).await?, 1).await }
                    .await
                    .map(drop)
            }
            (Queries::ClickHouse { .. }, None) => Ok(()),
        };
        checked
            .map_err(|error| error.into_problem(&self.name()).about("cohortsFrom's membersQuery"))
    }

    pub(super) fn name(&self) -> String {
        match &self.queries {
            Queries::Postgres { list, .. } => list.name(),
            Queries::ClickHouse { list, .. } => list.name(),
        }
    }

    /// The validator of a cohort that was read after the list gave `version`.
    pub(super) fn validator(&self, version: Version) -> String {
        self.identity.seal(&format!("{:032x}", version.0))
    }

    /// Runs the query of members for cohort `id`, as far as its first rows.
    pub(super) async fn open(&self, id: &str) -> Result<Download, SourceError> {
        match &self.queries {
            Queries::Postgres { members, .. } => members.open(id, self.timeout).await,
            Queries::ClickHouse { members, .. } => members.open(Some(id), self.timeout).await,
        }
    }
}

async fn read_list(download: Download) -> Result<Vec<Row>, SourceError> {
    read_rows(download, 2).await
}

async fn read_rows(download: Download, columns: usize) -> Result<Vec<Row>, SourceError> {
    let Download { content: Content::Rows(body, dialect), task: _task, .. } = download else {
        unreachable!("a query gives rows");
    };
    in_thread(move |_| {
        let mut rows = Vec::new();
        dialect.read(body, 1..=columns, |_, id, version| {
            rows.push(Row::new(id, version));
            if rows.len() > COHORT_LIMIT {
                Err(SourceError::TooManyCohorts(COHORT_LIMIT))
            } else {
                Ok(())
            }
        })?;
        Ok(rows)
    })
    .await
}

impl Row {
    fn new(id: Cell, version: Cell) -> Self {
        let hash = |text: &[u8]| *blake3::hash(text).as_bytes().first_chunk().expect("it has 32");
        let version = version.map(|text| Version(u128::from_be_bytes(hash(&text))));
        let text = id.as_deref().map(String::from_utf8_lossy);
        let fault = match text.as_deref() {
            None => "is NULL",
            Some(id) if id.trim().is_empty() => "is empty",
            Some(id) if id.chars().count() > ID_LIMIT => "is longer than 200 characters",
            Some(id) if id.contains(char::is_control) => "holds a control character",
            Some(id) if id.contains(char::REPLACEMENT_CHARACTER) => "is not valid UTF-8",
            Some(id) => return Self { id: id.into(), fault: None, version },
        };
        let shown = text.as_deref().unwrap_or("NULL").escape_debug().take(ID_LIMIT / 2);
        Self { id: format!("({})", String::from_iter(shown)), fault: Some(fault), version }
    }
}
