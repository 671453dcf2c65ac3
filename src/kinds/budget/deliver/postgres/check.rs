//! `weir check --connect` for a Postgres sink.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, Postgres, Row, SqlSafeStr, Statement as _, Type};

use super::{Jsonb, Statement};
use crate::{
    api::{Problem, Reason},
    store::postgres::{PostgresError, Reasons, within},
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(20);
const NO_PRIVILEGE: &str = "42501";
const UNDEFINED_PARAMETER: &str = "42P02";
const MAY_MARK: &str = "select coalesce(\
    has_table_privilege(to_regclass('weir_delivered'), 'insert'), has_schema_privilege(current_schema, 'create'), false)";

impl Statement {
    /// Has the sink plan the statement, which shows missing objects and privileges, and runs nothing.
    pub async fn check(&self, org: Option<&str>) -> Result<(), Problem> {
        let is_per_org = [&self.spec.host, &self.spec.database]
            .into_iter()
            .flatten()
            .any(|it| it.contains("<org>"));
        if is_per_org && org.is_none() {
            tracing::warn!(
                "deliver.postgres is not checked, since budget.orgs names no org whose sink to try."
            );
            return Ok(());
        }
        let org = org.unwrap_or_default();
        let server = self
            .server_of(org)
            .map_err(|cause| Problem::new(Reason::InvalidSpec, format!("Org {org:?}: {cause}.")))?;
        let may_mark = within(CHECK_TIMEOUT, async {
            let mut connection = server.connect().await?;
            let begin = format!("begin read only; {} {MAY_MARK}", server.choose_schema());
            let may_mark: bool =
                sqlx::raw_sql(AssertSqlSafe(begin)).fetch_one(&mut connection).await?.try_get(0)?;
            let types = [
                Jsonb::type_info(),
                <&str as Type<Postgres>>::type_info(),
                <&str as Type<Postgres>>::type_info(),
            ];
            let statement = AssertSqlSafe(self.spec.statement.as_str()).into_sql_str();
            let prepared = connection.prepare_with(statement, &types).await?;
            if prepared
                .parameters()
                .and_then(|it| it.left())
                .is_some_and(|it| it.len() > types.len())
            {
                let message = "the statement has a parameter past $3".into();
                return Err(PostgresError::Statement { code: UNDEFINED_PARAMETER.into(), message });
            }
            // Some statements, such as CALL, have no plan.
            let explain = sqlx::query(AssertSqlSafe(format!("explain {}", self.spec.statement)))
                .persistent(false);
            let planned =
                explain.bind(None::<Jsonb>).bind(org).bind("").execute(&mut connection).await;
            match planned.map_err(PostgresError::from) {
                Err(PostgresError::Statement { code, .. }) if code != NO_PRIVILEGE => Ok(may_mark),
                planned => planned.map(|_| may_mark),
            }
        });
        let (reason, cause) = match may_mark.await {
            Ok(true) => return Ok(()),
            Ok(false) => (Reason::SinkAuthFailed, "the user may not create or use the table weir_delivered. Grant CREATE on its first schema, or SELECT, INSERT, UPDATE and DELETE on that table".into()),
            Err(error @ PostgresError::Statement { .. }) => (Reason::SinkFailed, format!("{error}. Correct deliver.postgres.statement, or the user's grants")),
            Err(error) => {
                let reasons = Reasons { unreachable: Reason::SinkUnreachable, login: Reason::SinkAuthFailed, missing: Reason::SinkNotFound };
                let (reason, fix) = error.reason(reasons);
                (reason, format!("{error}. {fix}"))
            }
        };
        Err(Problem::new(reason, format!("The sink at {server}: {cause}.")))
    }
}
