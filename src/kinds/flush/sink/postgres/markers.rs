//! The table of markers, which says what has become of each batch.
//!
//! A batch's marker has its token. Each row that Postgres refused has one more, whose token is the
//! batch's, a slash, and that row's index and fault as JSON. They commit with the batch's other rows.

use sqlx::{AssertSqlSafe, PgConnection, Row};

use crate::{
    kinds::flush::{screen::BadRow, sink::Batch},
    store::postgres::{PostgresError, literal},
};

/// The markers of one batch.
pub struct Markers<'a> {
    table: String,
    token: &'a str,
    /// Both as literals.
    stream: String,
    segment: String,
}

impl<'a> Markers<'a> {
    pub fn new(table: String, batch: &'a Batch) -> Self {
        let [stream, segment] = [&batch.stream, &batch.segment].map(|it| literal(it));
        Self { table, token: &batch.token, stream, segment }
    }

    /// Inserts the batch's marker. If the batch is stored already, returns the rows that were refused.
    pub async fn mark(
        &self,
        connection: &mut PgConnection,
    ) -> Result<Option<Vec<BadRow>>, PostgresError> {
        if raw(self.insert(&literal(self.token))).execute(&mut *connection).await?.rows_affected()
            == 1
        {
            return Ok(None);
        }
        // The marker's commit may never have reached a synchronous standby. Only a transaction
        // that writes waits for one, and with that for all before it.
        let (table, spare) = (&self.table, literal(&uuid::Uuid::new_v4().to_string()));
        let prefix = literal(&format!("{}/", self.token));
        let read = format!(
            "{}; delete from {table} where token = {spare}; \
             select substr(token, length({prefix}) + 1) from {table} where starts_with(token, {prefix})",
            self.insert(&spare)
        );
        let rows = raw(read).fetch_all(connection).await?;
        let refused = rows.iter().map(|row| serde_json::from_str(row.try_get(0).ok()?).ok());
        refused.collect::<Option<_>>().map(Some).ok_or(PostgresError::Interrupted)
    }

    pub async fn note_refused(
        &self,
        connection: &mut PgConnection,
        refused: &[BadRow],
    ) -> Result<(), PostgresError> {
        let token = |bad| serde_json::to_string(bad).map(|it| format!("{}/{it}", self.token));
        let tokens: Vec<_> = refused.iter().flat_map(token).collect();
        let insert = AssertSqlSafe(self.insert("unnest($1::text[])"));
        sqlx::query(insert).persistent(false).bind(tokens).execute(connection).await?;
        Ok(())
    }

    /// Deletes the markers of past segments. The hour is for a failover of Redis that brings one back.
    pub async fn prune(&self, connection: &mut PgConnection) -> Result<(), PostgresError> {
        let Self { table, stream, segment, .. } = self;
        let prune = format!(
            "delete from {table} where stream = {stream} and segment <> {segment} and flushed_at < now() - interval '1 hour'"
        );
        raw(prune).execute(connection).await?;
        Ok(())
    }

    fn insert(&self, tokens: &str) -> String {
        let Self { table, stream, segment, .. } = self;
        format!("insert into {table} select {tokens}, {stream}, {segment} on conflict do nothing")
    }
}

fn raw(sql: String) -> sqlx::RawSql {
    sqlx::raw_sql(AssertSqlSafe(sql))
}
