//! A query that takes a cohort's id as `$1`. It runs for many cohorts, on connections that are kept.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, Encode, Executor, PgConnection, Postgres, Row, Statement, Type, TypeInfo,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgRow, PgTypeInfo, PgTypeKind},
};

use super::{Query, begin, rows, wrap};
use crate::{
    kinds::cohort::source::{
        download::Download,
        error::SourceError,
        format::write_copy_row,
        read_ahead::{Outlet, ReadAhead, within},
    },
    store::postgres::{Pool, Pooled, PostgresError},
};

/// A row may have 1 GiB, but those that are members have 4 KiB at most.
const ROWS_AT_ONCE: usize = 256;

/// A query of one column, with one parameter.
pub struct BoundQuery {
    query: Query,
    pool: Pool,
    /// Forgotten when the query fails, since a column's type may have changed.
    form: Mutex<Option<Arc<Form>>>,
}

/// How the query is run.
struct Form {
    /// It gives each value as text.
    sql: Arc<str>,
    id_type: PgTypeInfo,
}

impl PartialEq for BoundQuery {
    fn eq(&self, other: &Self) -> bool {
        self.query == other.query
    }
}

impl BoundQuery {
    /// It has no connection yet.
    pub fn new(query: Query) -> Arc<Self> {
        Arc::new(Self { pool: Pool::new(query.server.clone()), query, form: None.into() })
    }

    /// All that decides which rows it gives, but for the data.
    pub fn describe(&self) -> String {
        format!("{} {}", self.query.server.describe_session(), self.query.text)
    }

    /// Runs the query for cohort `id`, as far as its first rows.
    pub async fn open(
        self: &Arc<Self>,
        id: &str,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        let (this, id) = (self.clone(), id.to_owned());
        rows(ReadAhead::spawn(|outlet| async move {
            this.stream(&id, outlet, timeout).await.inspect_err(|_| *this.form.lock() = None)
        }))
        .await
    }

    /// Has the query parsed, without running it.
    pub async fn check(&self, timeout: Duration) -> Result<(), SourceError> {
        within(timeout, async { self.form(&mut self.begin().await?.connection).await })
            .await
            .map(drop)
    }

    async fn stream(&self, id: &str, outlet: Outlet, timeout: Duration) -> Result<(), SourceError> {
        let mut pooled = within(timeout, self.begin()).await?;
        let Form { sql, id_type } = &*within(timeout, self.form(&mut pooled.connection)).await?;
        // An unnamed statement works behind a pooler, and is planned for this cohort's size.
        let query =
            sqlx::query(AssertSqlSafe(sql.clone())).persistent(false).bind(Id::new(id, id_type)?);
        let rows = query.fetch(&mut pooled.connection).ready_chunks(ROWS_AT_ONCE).map(as_copy_rows);
        outlet.forward(rows, timeout).await?;
        if within(timeout, pooled.connection.execute(sqlx::raw_sql("ROLLBACK"))).await.is_ok() {
            self.pool.keep(pooled);
        }
        Ok(())
    }

    /// A connection in a read-only transaction. One that was kept may have been closed since.
    async fn begin(&self) -> Result<Pooled, PostgresError> {
        let mut pooled = self.pool.take().await?;
        if begin(&mut pooled.connection, &self.query.server).await.is_err() {
            self.pool.clear();
            pooled = self.pool.take().await?;
            begin(&mut pooled.connection, &self.query.server).await?;
        }
        Ok(pooled)
    }

    async fn form(&self, connection: &mut PgConnection) -> Result<Arc<Form>, SourceError> {
        if let Some(known) = self.form.lock().clone() {
            return Ok(known);
        }
        // Unlike a cast, concat writes a value as COPY does. It makes NULL empty.
        let as_text =
            |query: &str| format!("SELECT concat(member) FROM (\n{query}\n) AS members (member)");
        let (sql, statement) = wrap(connection, &self.query.text, 1..=1, as_text).await?;
        let id_type = match statement.parameters().and_then(|it| it.left()).unwrap_or_default() {
            [only] => only.clone(),
            others => return Err(SourceError::Parameters(others.len())),
        };
        if let Err(unknown @ SourceError::ParameterType(_)) = Id::new("", &id_type) {
            return Err(unknown);
        }
        Ok(self.form.lock().insert(Arc::new(Form { sql: sql.into(), id_type })).clone())
    }
}

fn as_copy_rows(rows: Vec<Result<PgRow, sqlx::Error>>) -> Result<Bytes, sqlx::Error> {
    let mut text = Vec::new();
    for row in rows {
        write_copy_row(&mut text, row?.try_get_unchecked(0)?);
    }
    Ok(text.into())
}

/// A cohort's id, in the binary form of the type that the server has found for `$1`.
struct Id {
    bytes: Vec<u8>,
    of_type: PgTypeInfo,
}

impl Id {
    fn new(id: &str, of_type: &PgTypeInfo) -> Result<Self, SourceError> {
        let name = of_type.name().to_lowercase();
        let bytes = match (name.as_str(), of_type.kind()) {
            (_, PgTypeKind::Domain(base)) => return Self::new(id, base),
            ("text" | "varchar" | "char" | "name" | "citext", _) | (_, PgTypeKind::Enum(_)) => {
                Some(id.into())
            }
            ("int2", _) => id.parse().ok().map(|id: i16| id.to_be_bytes().into()),
            ("int4", _) => id.parse().ok().map(|id: i32| id.to_be_bytes().into()),
            ("int8", _) => id.parse().ok().map(|id: i64| id.to_be_bytes().into()),
            ("uuid", _) => id.parse().ok().map(|id: uuid::Uuid| id.into_bytes().into()),
            _ => return Err(SourceError::ParameterType(name)),
        };
        Ok(Self { bytes: bytes.ok_or(SourceError::IdType(name))?, of_type: of_type.clone() })
    }
}

impl Type<Postgres> for Id {
    fn type_info() -> PgTypeInfo {
        <str as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Id {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(&self.bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.of_type.clone())
    }
}
