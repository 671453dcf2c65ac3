//! The server's side of one transaction, as another connection sees it.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Row, postgres::PgRow};

use crate::store::postgres::{PostgresError, Server, literal, within};

const TIMEOUT: Duration = Duration::from_secs(3);

/// A transaction, named by its process and its start. A pooler lends that process to others after it.
pub struct Backend {
    pid: i32,
    started: String,
}

impl Backend {
    /// Gives the row for [`Self::from_row`], in the transaction to be named.
    pub const QUERY: &str = "select pg_backend_pid(), now()::text";

    pub fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self { pid: row.try_get(0)?, started: row.try_get(1)? })
    }

    /// Whether it is at work, and does not wait for bytes from its client.
    pub async fn is_running(&self, server: &Server) -> bool {
        let at_work = "state = 'active' and coalesce(wait_event, '') not like 'Client%'";
        self.ask(server, at_work).await == Ok(true)
    }

    /// Ends it if it is still there, since it has the batch's marker locked. If this fails, the
    /// server's own timeouts end it.
    pub async fn terminate(&self, server: &Server) {
        let _ = self.ask(server, "pg_terminate_backend(pid)").await;
    }

    /// On a new connection, since whatever silenced one may have silenced all.
    async fn ask(&self, server: &Server, test: &str) -> Result<bool, PostgresError> {
        let query = format!(
            "select coalesce(bool_or({test}), false) from pg_stat_activity where pid = {} and xact_start = {}",
            self.pid,
            literal(&self.started)
        );
        within(TIMEOUT, async {
            let mut connection = server.connect().await?;
            let row = sqlx::raw_sql(AssertSqlSafe(query)).fetch_one(&mut connection).await?;
            connection.close().await?;
            Ok(row.try_get(0)?)
        })
        .await
    }
}
