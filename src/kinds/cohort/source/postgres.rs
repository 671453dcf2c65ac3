//! The `postgres` source: one query, streamed by `COPY` from a read-only transaction.

use std::{iter, time::Duration};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqlSafeStr, Statement};

use super::{
    download::{Content, Download},
    error::SourceError,
    read_ahead::{Outlet, ReadAhead, within},
};
use crate::{
    api::{Problem, cohort_sync::PostgresSource},
    store::{
        Secrets,
        postgres::{PostgresError, Server, Slot},
    },
};

const SYNTAX_ERROR: &str = "42601";

/// A query that returns one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    server: Server,
    text: String,
}

impl Query {
    /// Fills in the Secrets of `spec`, and checks the address's parameters.
    pub fn resolve(spec: &PostgresSource, secrets: &Secrets) -> Result<Self, Problem> {
        Ok(Self { server: Server::resolve(&spec.endpoint, secrets)?, text: spec.query.clone() })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        format!("Postgres at {}", self.server)
    }

    /// Runs the query as far as its first rows.
    pub async fn open(&self, timeout: Duration) -> Result<Download, SourceError> {
        let read_ahead =
            ReadAhead::spawn(|outlet| self.clone().stream(outlet, timeout)).started().await?;
        Ok(Download::fed(self.name(), read_ahead, None, Content::Rows))
    }

    /// Has the query parsed, without running it.
    pub async fn check(&self, timeout: Duration) -> Result<(), SourceError> {
        let _slot = Slot::wait_for(&self.server).await;
        let (connection, _) = within(timeout, self.prepare()).await?;
        within(timeout, connection.close()).await
    }

    async fn stream(self, outlet: Outlet, timeout: Duration) -> Result<(), SourceError> {
        let _slot = Slot::wait_for(&self.server).await;
        let (mut connection, copy) = within(timeout, self.prepare()).await?;
        let rows = within(timeout, connection.copy_out_raw(&copy)).await?;
        outlet.forward(rows, timeout).await?;
        // Every row has arrived and there is nothing to commit, so a failed goodbye is no loss.
        let _ = within(timeout, connection.close()).await;
        Ok(())
    }

    /// Returns a connection in a read-only transaction, and the `COPY` statement to run on it.
    async fn prepare(&self) -> Result<(PgConnection, String), SourceError> {
        let mut connection = self.server.connect().await?;
        let begin =
            format!(include_str!("begin_read_only.sql"), schema = self.server.choose_schema());
        connection.execute(sqlx::raw_sql(AssertSqlSafe(begin))).await?;
        match parse(&mut connection, &self.text).await? {
            1 => {}
            columns => return Err(SourceError::Columns(columns)),
        }
        let copy = wrap_in_copy(&mut connection, &self.text).await?;
        Ok((connection, copy))
    }
}

/// Has the server parse `sql` and count its columns. It refuses more than one statement here,
/// which it would not do when it runs the text, where a `COMMIT` could end the transaction.
async fn parse(connection: &mut PgConnection, sql: &str) -> Result<usize, PostgresError> {
    Ok(connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?.columns().len())
}

/// Puts one statement inside `COPY (...)`, where its closing semicolon is not allowed.
///
/// If a comment follows that semicolon, only a parser can tell it from one in a string or a
/// comment. So the server is asked, from the last to the first: no cut after the right one parses.
async fn wrap_in_copy(connection: &mut PgConnection, query: &str) -> Result<String, PostgresError> {
    let query = query.trim_end_matches(|c: char| c == ';' || c.is_ascii_whitespace());
    let semicolons = memchr::memrchr_iter(b';', query.as_bytes());
    let mut ends = iter::once(query.len()).chain(semicolons).peekable();
    loop {
        let end = ends.next().expect("the last end returns");
        let copy = format!("COPY (\n{}\n) TO STDOUT", &query[..end]);
        match parse(connection, &copy).await {
            Err(PostgresError::Statement { code, .. })
                if code == SYNTAX_ERROR && ends.peek().is_some() =>
            {
                connection.execute(sqlx::raw_sql("ROLLBACK TO parsing")).await?;
            }
            parsed => return parsed.map(|_| copy),
        }
    }
}
