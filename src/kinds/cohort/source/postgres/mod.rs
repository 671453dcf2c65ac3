//! The `postgres` source: one query, streamed by `COPY` from a read-only transaction.

mod bound;

use std::{iter, ops::RangeInclusive, time::Duration};

pub use bound::BoundQuery;
use sqlx::{
    AssertSqlSafe, Connection, Executor, PgConnection, SqlSafeStr, Statement, postgres::PgStatement,
};

use super::{
    download::{Content, Download},
    error::SourceError,
    format::Dialect,
    read_ahead::{Outlet, ReadAhead, within},
};
use crate::{
    api::{Endpoint, Problem},
    store::{
        Secrets,
        postgres::{PostgresError, Server, Slot},
    },
};

const SYNTAX_ERROR: &str = "42601";

/// A query with no parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    server: Server,
    text: String,
    columns: RangeInclusive<usize>,
}

impl Query {
    /// Fills in the Secrets of `endpoint`, and checks the address's parameters. The query must return
    /// so many `columns`.
    pub fn resolve(
        endpoint: &Endpoint,
        text: &str,
        columns: RangeInclusive<usize>,
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        Ok(Self { server: Server::resolve(endpoint, secrets)?, text: text.into(), columns })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        format!("Postgres at {}", self.server)
    }

    /// Runs the query as far as its first rows.
    pub async fn open(&self, timeout: Duration) -> Result<Download, SourceError> {
        rows(ReadAhead::spawn(|outlet| self.clone().stream(outlet, timeout))).await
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
        begin(&mut connection, &self.server).await?;
        let copy = |query: &str| format!("COPY (\n{query}\n) TO STDOUT");
        let (copy, _) = wrap(&mut connection, &self.text, self.columns.clone(), copy).await?;
        Ok((connection, copy))
    }
}

async fn rows(read_ahead: ReadAhead) -> Result<Download, SourceError> {
    Ok(Download::fed(read_ahead.started().await?, None, |body| Content::Rows(body, Dialect::Copy)))
}

/// Begins a read-only transaction.
async fn begin(connection: &mut PgConnection, server: &Server) -> Result<(), PostgresError> {
    let begin = format!(include_str!("begin_read_only.sql"), schema = server.choose_schema());
    connection.execute(sqlx::raw_sql(AssertSqlSafe(begin))).await?;
    Ok(())
}

/// Has the server parse `sql`. It refuses more than one statement here, which it would not do when
/// it runs the text, where a `COMMIT` could end the transaction.
async fn parse(connection: &mut PgConnection, sql: &str) -> Result<PgStatement, PostgresError> {
    let statement = connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
    // Behind a pooler its name would stay with the server's connection, and clash with the next.
    connection.clear_cached_statements().await?;
    Ok(statement)
}

/// Puts one statement of so many `columns` inside another, where its closing semicolon is not
/// allowed. Returns that, and how the server took the statement.
///
/// If a comment follows that semicolon, only a parser can tell it from one in a string or a
/// comment. So the server is asked, from the last to the first: no cut after the right one parses.
async fn wrap(
    connection: &mut PgConnection,
    query: &str,
    columns: RangeInclusive<usize>,
    outer: impl Fn(&str) -> String,
) -> Result<(String, PgStatement), SourceError> {
    connection.execute(sqlx::raw_sql("SAVEPOINT parsing")).await?;
    let inner = parse(connection, query).await?;
    if !columns.contains(&inner.columns().len()) {
        return Err(SourceError::Columns(inner.columns().len(), columns));
    }
    let query = query.trim_end_matches(|c: char| c == ';' || c.is_ascii_whitespace());
    let semicolons = memchr::memrchr_iter(b';', query.as_bytes());
    let mut ends = iter::once(query.len()).chain(semicolons).peekable();
    loop {
        let wrapped = outer(&query[..ends.next().expect("the last end returns")]);
        match parse(connection, &wrapped).await {
            Err(PostgresError::Statement { code, .. })
                if code == SYNTAX_ERROR && ends.peek().is_some() =>
            {
                connection.execute(sqlx::raw_sql("ROLLBACK TO parsing")).await?;
            }
            parsed => return Ok(parsed.map(|_| (wrapped, inner))?),
        }
    }
}
