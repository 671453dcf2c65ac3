//! Storing a batch that has rows which Postgres refuses, in one transaction and one round trip.

use serde::Deserialize;
use sqlx::{AssertSqlSafe, PgConnection, Row};

use super::{describe::Description, statement::Statement};
use crate::{
    api::Reason,
    kinds::flush::{fault::Fault, json, screen::BadRow},
    store::postgres::{PostgresError, identifier, literal},
};

/// Each piece costs a subtransaction, and one that fails costs another for each of its rows.
const PIECE_ROWS: usize = 16;
/// The classes of SQLSTATE that only a row causes: too many matches, bad data, a constraint, the syntax
/// of a value such as a `tsvector`, a limit, and what PL/pgSQL says of a trigger's own checks.
const ROW_ERRORS: [&str; 7] = ["21", "22", "23", "42601", "44", "54", "P0"];
/// Those that are no row's fault, unless a trigger raises them: connections, the transaction's state,
/// conflicts, resources, locks, cancellations, the system, old snapshots, and internal errors.
const SERVERS_TROUBLES: [&str; 9] = ["08", "25", "40", "53", "55P03", "57", "58", "72", "XX"];
const NO_PRIVILEGE: &str = "42501";

/// What `sift.sql` found.
pub struct Sifted {
    pub refused: Vec<BadRow>,
    /// False if it stopped early, at too many refusals.
    pub is_whole: bool,
}

#[derive(Deserialize)]
struct Answer {
    rows: Vec<Option<Refusal>>,
    is_whole: bool,
}

#[derive(Deserialize)]
struct Refusal {
    number: usize,
    code: String,
    column: String,
    message: String,
    is_raised: bool,
    is_in_function: bool,
}

pub fn is_servers_trouble(code: &str) -> bool {
    SERVERS_TROUBLES.iter().any(|class| code.starts_with(class))
}

/// Inserts the rows that the table takes. It gives up once more than `most_refused` have failed.
pub async fn sift(
    connection: &mut PgConnection,
    table: &Description,
    statement: &Statement,
    most_refused: usize,
) -> Result<Sifted, PostgresError> {
    let set = "select length(set_config('weir.rows', $1, true))";
    sqlx::query(set).persistent(false).bind(pieces(statement)).execute(&mut *connection).await?;
    let block = literal(&block(table, statement, most_refused));
    let run = format!("do {block}; select current_setting('weir.refused')");
    let answer: String =
        sqlx::raw_sql(AssertSqlSafe(run)).fetch_one(connection).await?.try_get(0)?;
    let answer: Answer = serde_json::from_str(&answer).map_err(|_| PostgresError::Interrupted)?;
    let refused =
        answer.rows.into_iter().flatten().map(|it| it.into_bad_row(table, statement)).collect();
    Ok(Sifted { refused, is_whole: answer.is_whole })
}

/// The rows, set apart by two characters that JSON never holds unescaped.
fn pieces(statement: &Statement) -> String {
    let mut text = String::with_capacity(statement.json.len());
    for (number, row) in statement.rows.iter().enumerate() {
        if number > 0 {
            text.push(if number % PIECE_ROWS == 0 { '\u{2}' } else { '\u{1}' });
        }
        text.push_str(&statement.json[row.place.clone()]);
    }
    text
}

fn block(table: &Description, statement: &Statement, most_refused: usize) -> String {
    let read = |(name, type_): &(String, String)| {
        let (quoted, column) = (literal(name), identifier(name));
        format!(
            "weir_column := {quoted}; perform from json_to_record(weir_json) as one ({column} {type_}) where weir_json -> {quoted} is not null;\n"
        )
    };
    let columns = statement.columns.iter().filter(|(_, type_)| type_ != "text");
    format!(
        include_str!("sift.sql"),
        insert = format_args!("{}weir_json{}", statement.sql.0, statement.sql.1),
        read_each_column = columns.map(read).collect::<String>(),
        has_domains = table.types.values().any(|it| it.domain_of.is_some()),
        servers_troubles = SERVERS_TROUBLES.join("|"),
        piece_rows = PIECE_ROWS,
        most_refused = most_refused,
    )
}

impl Refusal {
    fn into_bad_row(self, table: &Description, statement: &Statement) -> BadRow {
        let row = &statement.rows[self.number];
        let is_policy = self.code == NO_PRIVILEGE && table.has_policies && !self.is_in_function;
        let blames_row = ROW_ERRORS.iter().any(|class| self.code.starts_with(class));
        let reason = match self.code.as_str() {
            _ if blames_row || self.is_raised || is_policy => Reason::SinkRejectsRows,
            NO_PRIVILEGE => Reason::SinkAuthFailed,
            _ => Reason::SinkFailed,
        };
        let entries = json::entries(&statement.json[row.place.clone()]).unwrap_or_default();
        let is_column = |key| json::text(key).is_ok_and(|name| name == self.column);
        let value = entries.iter().rfind(|(key, _)| is_column(key)).map_or("", |entry| entry.1);
        let cause = format!("refused by Postgres with SQLSTATE {}", self.code).into();
        let mut fault =
            Fault { cause, reason, ..Fault::of_value("", value).with_detail(&self.message) };
        // A trigger's error may name a column of another table.
        if !(self.column.is_empty() || self.is_in_function && value.is_empty()) {
            fault = fault.in_field(&self.column);
        }
        BadRow { index: row.index, size: row.size.into(), fault }
    }
}
