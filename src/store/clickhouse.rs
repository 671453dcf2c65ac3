//! Requests to ClickHouse's HTTP interface, and what its errors mean to a person.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use reqwest::{Body, Method, RequestBuilder, Response, header::CONTENT_ENCODING};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    Endpoint, Secrets, abridge,
    http::{self, HttpError},
    silence::Silent,
};
use crate::api::{self, Problem, Reason};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const INSERT_TIMEOUT: Duration = Duration::from_secs(300);

/// What keeps a profile from cutting an answer short, or serving an old one. These are the defaults,
/// so a read-only user may ask for them.
const WHOLE_AND_FRESH: &str = "use_query_cache = 0, skip_unavailable_shards = 0, limit = 0, \
    offset = 0, result_overflow_mode = 'throw', read_overflow_mode = 'throw', \
    timeout_overflow_mode = 'throw'";
/// The same for the steps of a user's query.
const WHOLE_STEPS: &str = "read_overflow_mode_leaf = 'throw', timeout_overflow_mode_leaf = 'throw', \
    group_by_overflow_mode = 'throw', sort_overflow_mode = 'throw', set_overflow_mode = 'throw', \
    join_overflow_mode = 'throw', distinct_overflow_mode = 'throw', transfer_overflow_mode = 'throw'";

static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"Code: (\d+)\. ").unwrap());

/// A query with this id is running.
pub const ALREADY_RUNNING: u32 = 216;
/// The server lacks the session that a request demands.
pub const SESSION_NOT_FOUND: u32 = 372;
/// The user's profile forbids a setting.
pub const SETTING_IS_FIXED: u32 = 452;
/// The user lacks a grant.
pub const ACCESS_DENIED: u32 = 497;
/// UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, IP_ADDRESS_NOT_ALLOWED, READONLY,
/// DATABASE_ACCESS_DENIED, ACCESS_DENIED and AUTHENTICATION_FAILED.
pub const DENIED: [u32; 8] = [192, 193, 194, 195, 164, 291, 497, 516];
/// UNKNOWN_TABLE and UNKNOWN_DATABASE.
pub const MISSING: [u32; 2] = [60, 81];

/// Why a request failed.
#[derive(Debug)]
pub enum Error {
    /// It got no answer.
    Http(HttpError),
    /// It was answered, but not as ClickHouse answers.
    Foreign(u16),
    /// The server stopped showing signs of life.
    Silent(Silent),
    /// The server raised an exception.
    Exception {
        /// Its number.
        code: u32,
        /// The server's words.
        message: String,
        /// Whether the server says that no row had reached a table.
        wrote_nothing: bool,
    },
}

impl Error {
    /// The first exception that `text` quotes, for the end of an answer that began well.
    pub fn quoted_in(text: &str) -> Option<Self> {
        let found = CODE.captures(text)?;
        let message = text[found.get_match().start()..].lines().next()?.to_owned();
        Some(Self::Exception { code: found[1].parse().ok()?, message, wrote_nothing: false })
    }
}

/// What a caller calls the failures that every server can have.
pub struct Reasons {
    /// The server cannot be reached.
    pub unreachable: Reason,
    /// It refuses the login, or the user lacks a grant.
    pub denied: Reason,
    /// It lacks the table or the database.
    pub missing: Reason,
    /// Any other exception.
    pub failed: Reason,
}

/// One server, and the login for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Client(Endpoint);

impl Client {
    /// Fills in the Secrets of `spec`. It makes no connection.
    pub fn resolve(spec: &api::Endpoint, secrets: &Secrets) -> Result<Self, Problem> {
        let mut endpoint = Endpoint::resolve(spec, ["http", "https"], secrets)?;
        // ClickHouse refuses an empty name.
        if endpoint.password.is_some() {
            endpoint.username.get_or_insert("default".into());
        }
        endpoint.require_scheme_for_tls("https")?;
        if endpoint.url.query().is_some() {
            let message = "The address of ClickHouse has a query. Move the login to username and passwordSecretRef, and the rest to the sink's database and settings, or into the source's SQL.";
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        Ok(Self(endpoint))
    }

    /// What messages call the server.
    pub fn name(&self) -> String {
        format!("ClickHouse at {}", self.0)
    }

    /// The address and the login.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0
    }

    /// Starts a user's `SELECT`, whose answer comes as it is made: in the format `JSONCompact`, with
    /// each value as text. It may break off with an exception. Only its end says that it is whole.
    pub async fn stream(&self, sql: &str, parameters: &[(&str, &str)]) -> Result<Response, Error> {
        let sql = format!(
            "SELECT * APPLY toString FROM (\n{sql}\n) FORMAT JSONCompact SETTINGS {WHOLE_AND_FRESH}, {WHOLE_STEPS} /* {} */",
            uuid::Uuid::new_v4()
        );
        let request = http::request(Method::POST, &self.0, None).map_err(Error::Http)?;
        let response = request.query(parameters).body(sql).send().await.map_err(failed)?;
        if response.status() == 200 && !response.headers().contains_key(EXCEPTION_HEADER) {
            return Ok(response);
        }
        Err(read(response).await.err().unwrap_or(Error::Foreign(200)))
    }

    /// Runs a `SELECT`, and returns its rows. It has more `settings`, and `parameters` of HTTP, which a proxy may drop.
    pub async fn query_with<T: DeserializeOwned>(
        &self,
        sql: String,
        settings: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let comma = if settings.is_empty() { "" } else { ", " };
        // The comment keeps a proxy from answering out of its cache.
        let sql = format!(
            "{sql} FORMAT JSONEachRow SETTINGS {settings}{comma}output_format_json_quote_64bit_integers = 0, {WHOLE_AND_FRESH} /* {} */",
            uuid::Uuid::new_v4()
        );
        let body = send(self.post()?.query(parameters).timeout(QUERY_TIMEOUT).body(sql)).await?;
        let rows = serde_json::Deserializer::from_str(&body).into_iter();
        rows.collect::<Result<_, _>>().map_err(|_| Error::Foreign(200))
    }

    /// Whether the server runs a query with this id. It refuses a second one, and that takes no grant.
    pub async fn is_running(&self, query_id: &str) -> bool {
        let sql = "SELECT 'Weir asks if an insert with this id is running. This is not that insert.' AS note";
        let parameters = [("query_id", query_id)];
        let asked =
            self.query_with::<IgnoredAny>(sql.into(), "replace_running_query = 0", &parameters);
        matches!(asked.await, Err(Error::Exception { code: ALREADY_RUNNING, .. }))
    }

    /// Sends an insert, whose body may be compressed with zstd.
    pub async fn insert(
        &self,
        options: &[(&str, &str)],
        body: Body,
        is_compressed: bool,
    ) -> Result<(), Error> {
        let request = self.post()?.query(options);
        let request =
            if is_compressed { request.header(CONTENT_ENCODING, "zstd") } else { request };
        match send(request.timeout(INSERT_TIMEOUT).body(body)).await?.trim() {
            "" => Ok(()),
            _ => Err(Error::Foreign(200)),
        }
    }

    fn post(&self) -> Result<RequestBuilder, Error> {
        let request = http::request(Method::POST, &self.0, None).map_err(Error::Http)?;
        Ok(request.query(&[("wait_end_of_query", "1")]))
    }
}

impl Error {
    /// The cause and the fix, for the server called `name`. The reason is most often the caller's.
    pub fn explain(&self, name: &str, reasons: Reasons) -> Problem {
        let Reasons { unreachable, denied, missing, failed } = reasons;
        let reach = "Check that it runs, and that the network lets the worker through";
        let (reason, cause, fix) = match self {
            Error::Http(error) => match error {
                HttpError::Tls(_) => {
                    (Reason::TlsFailed, error.to_string(), "Check the Secret in tls")
                }
                HttpError::BadPem(_) | HttpError::BadRequest => {
                    (Reason::SecretInvalid, error.to_string(), "Correct that")
                }
                _ => (unreachable, error.to_string(), reach),
            },
            Error::Silent(silent) => (unreachable, silent.to_string(), reach),
            Error::Exception { code: SESSION_NOT_FOUND, .. } => (
                failed,
                "the insert reached another server than the check before it, or one that has restarted".into(),
                "It stored nothing, and is tried again",
            ),
            Error::Foreign(401 | 403) => {
                (denied, "the login was refused".into(), LOGIN)
            }
            Error::Foreign(status) => (
                unreachable,
                format!("the answer, with status {status}, is not ClickHouse's"),
                "Check that url names its HTTP port, and any proxy in front of it",
            ),
            // Its own words are long, and name files on the server.
            Error::Exception { code: 192..=194 | 516, .. } => {
                (denied, "the login was refused".into(), LOGIN)
            }
            Error::Exception { code, message, .. } => match *code {
                code if DENIED.contains(&code) => {
                    (denied, abridge(message), "Grant that to the user")
                }
                code if MISSING.contains(&code) => {
                    (missing, abridge(message), "Create it")
                }
                _ => (failed, abridge(message), "It is tried again"),
            },
        };
        Problem::new(reason, format!("{name}: {}. {fix}.", cause.trim_end_matches('.')))
    }
}

const LOGIN: &str = "Correct username, or the password in passwordSecretRef";

const EXCEPTION_HEADER: &str = "X-ClickHouse-Exception-Code";

fn failed(error: reqwest::Error) -> Error {
    Error::Http(error.into())
}

async fn send(request: RequestBuilder) -> Result<String, Error> {
    read(request.send().await.map_err(failed)?).await
}

/// A status of 200 can still carry an exception, in a header or in the body, or be a proxy's own.
async fn read(response: Response) -> Result<String, Error> {
    let status = response.status().as_u16();
    let header = response.headers().get(EXCEPTION_HEADER);
    let header =
        header.map(|code| code.to_str().ok().and_then(|code| code.parse().ok()).unwrap_or(0));
    let is_clickhouses =
        response.headers().keys().any(|name| name.as_str().starts_with("x-clickhouse-"));
    let summary = response.headers().get("X-ClickHouse-Summary");
    let summary =
        summary.and_then(|it| serde_json::from_slice::<serde_json::Value>(it.as_bytes()).ok());
    let wrote_nothing = summary.is_some_and(|it| it["written_rows"] == "0");
    let body = response.text().await.map_err(failed)?;
    let is_rows = status == 200 && body.starts_with('{');
    let quoted = CODE.captures(&body).filter(|_| !is_rows).and_then(|code| code[1].parse().ok());
    match header.or(quoted) {
        Some(code) if body.is_empty() => Err(Error::Exception {
            code: 1000,
            message: format!("exception {code}"),
            wrote_nothing: false,
        }),
        Some(code) => Err(Error::Exception { code, message: body, wrote_nothing }),
        None if status == 200 && is_clickhouses => Ok(body),
        None => Err(Error::Foreign(status)),
    }
}
