//! `budget.query`: limits that come from the user's own tables.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection};

use crate::{
    api::{Problem, Reason, sink_budget::SinkBudgetSpec},
    engine::Assignment,
    store::postgres::{Server, within},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const ORG_LIMIT: i64 = 200_000;

#[derive(Clone, PartialEq)]
pub struct LimitQuery {
    server: Server,
    query: String,
}

impl LimitQuery {
    pub fn resolve(assignment: &Assignment<SinkBudgetSpec>) -> Result<Option<Self>, Problem> {
        let Some(query) = &assignment.spec.budget.query else { return Ok(None) };
        let endpoint =
            assignment.spec.budget.postgres.as_ref().unwrap_or(&assignment.spec.postgres);
        let server = Server::resolve(endpoint, &assignment.secrets)?;
        Ok(Some(Self { server, query: query.trim_end().trim_end_matches(';').into() }))
    }

    /// A JSON object with each org's limit, or its limit and its rate.
    pub async fn run(&self) -> Result<String, Problem> {
        let answer = within(TIMEOUT, async {
            let mut connection = self.server.connect().await?;
            let begin = format!(
                "begin read only; {} set local statement_timeout = {}",
                self.server.choose_schema(),
                TIMEOUT.as_millis()
            );
            sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut connection).await?;
            let sql = include_str!("limits.sql").replace("<most>", &(ORG_LIMIT + 1).to_string());
            let query = sqlx::query_as(AssertSqlSafe(sql.replace("<query>", &self.query)));
            let answer: (String, i64, bool, bool) =
                query.persistent(false).fetch_one(&mut connection).await?;
            sqlx::raw_sql("rollback").execute(&mut connection).await?;
            connection.close().await?;
            Ok(answer)
        });
        let cause = match answer.await {
            Ok((_, orgs, ..)) if orgs > ORG_LIMIT => format!("it gives more than {ORG_LIMIT} orgs"),
            Ok((_, _, true, _)) => "it gives a negative limit".into(),
            Ok((.., true)) => {
                "each rate_jobs must be 1 or more, with a rate_per from 100 ms to 31 days".into()
            }
            Ok((limits, ..)) => return Ok(limits),
            Err(error) => error.to_string(),
        };
        let message = format!(
            "budget.query failed on {}: {cause}. Correct it. Its last limits hold, and if it has given none, only budget.orgs run.",
            self.server
        );
        Err(Problem::new(Reason::BudgetQueryFailed, message))
    }
}
