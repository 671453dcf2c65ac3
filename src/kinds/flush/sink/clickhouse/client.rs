//! Requests to ClickHouse's HTTP interface, and what its errors mean to a person.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use reqwest::{Body, Method, RequestBuilder, header::CONTENT_ENCODING};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{
    api::{Problem, Reason},
    kinds::flush::fault::abridge,
    store::{
        Endpoint,
        http::{self, HttpError},
        silence::Silent,
    },
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const INSERT_TIMEOUT: Duration = Duration::from_secs(300);

/// What keeps a profile from cutting an answer short, or serving an old one.
const WHOLE_AND_FRESH: &str = "output_format_json_quote_64bit_integers = 0, use_query_cache = 0, \
    skip_unavailable_shards = 0, limit = 0, offset = 0, result_overflow_mode = 'throw', \
    read_overflow_mode = 'throw', timeout_overflow_mode = 'throw'";

pub const ALREADY_RUNNING: u32 = 216;
pub const SESSION_NOT_FOUND: u32 = 372;
pub const SETTING_IS_FIXED: u32 = 452;
pub const ACCESS_DENIED: u32 = 497;
/// UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, IP_ADDRESS_NOT_ALLOWED, READONLY,
/// DATABASE_ACCESS_DENIED, ACCESS_DENIED and AUTHENTICATION_FAILED.
pub const DENIED: [u32; 8] = [192, 193, 194, 195, 164, 291, 497, 516];
/// UNKNOWN_TABLE and UNKNOWN_DATABASE.
pub const MISSING: [u32; 2] = [60, 81];

/// Why a request failed.
pub enum Error {
    Http(HttpError),
    /// It was answered, but not as ClickHouse answers.
    Foreign(u16),
    Silent(Silent),
    Exception {
        code: u32,
        message: String,
        /// Whether the server says that no row had reached a table.
        wrote_nothing: bool,
    },
}

pub struct Client(pub Endpoint);

impl Client {
    /// Runs a `SELECT`, and returns its rows.
    pub async fn query<T: DeserializeOwned>(&self, sql: String) -> Result<Vec<T>, Problem> {
        self.query_with(sql, "", &[]).await.map_err(|error| self.explain(&error))
    }

    /// The same with more `settings`, and with `parameters` of HTTP, which a proxy may drop.
    pub async fn query_with<T: DeserializeOwned>(
        &self,
        sql: String,
        settings: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let comma = if settings.is_empty() { "" } else { ", " };
        // The comment keeps a proxy from answering out of its cache.
        let sql = format!(
            "{sql} FORMAT JSONEachRow SETTINGS {settings}{comma}{WHOLE_AND_FRESH} /* {} */",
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

    pub fn explain(&self, error: &Error) -> Problem {
        let reach = "Check that it runs, and that the network lets the worker through";
        let (reason, cause, fix) = match error {
            Error::Http(error) => match error {
                HttpError::Tls(_) => {
                    (Reason::TlsFailed, error.to_string(), "Check the Secret in tls")
                }
                HttpError::BadPem(_) | HttpError::BadRequest => {
                    (Reason::SecretInvalid, error.to_string(), "Correct that")
                }
                _ => (Reason::SinkUnreachable, error.to_string(), reach),
            },
            Error::Silent(silent) => (Reason::SinkUnreachable, silent.to_string(), reach),
            Error::Exception { code: SESSION_NOT_FOUND, .. } => (
                Reason::SinkFailed,
                "the insert reached another server than the check before it, or one that has restarted".into(),
                "It stored nothing, and is tried again",
            ),
            Error::Foreign(401 | 403) => {
                (Reason::SinkAuthFailed, "the login was refused".into(), LOGIN)
            }
            Error::Foreign(status) => (
                Reason::SinkUnreachable,
                format!("the answer, with status {status}, is not ClickHouse's"),
                "Check that url names its HTTP port, and any proxy in front of it",
            ),
            // Its own words are long, and name files on the server.
            Error::Exception { code: 192..=194 | 516, .. } => {
                (Reason::SinkAuthFailed, "the login was refused".into(), LOGIN)
            }
            Error::Exception { code, message, .. } => match *code {
                code if DENIED.contains(&code) => {
                    (Reason::SinkAuthFailed, abridge(message), "Grant that to the user")
                }
                code if MISSING.contains(&code) => {
                    (Reason::SinkNotFound, abridge(message), "Create it")
                }
                _ => (Reason::SinkFailed, abridge(message), "It is tried again"),
            },
        };
        Problem::new(
            reason,
            format!("ClickHouse at {}: {}. {fix}.", self.0, cause.trim_end_matches('.')),
        )
    }
}

const LOGIN: &str = "Correct username, or the password in passwordSecretRef";

/// A status of 200 can still carry an exception, in a header or in the body, or be a proxy's own.
async fn send(request: RequestBuilder) -> Result<String, Error> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"Code: (\d+)\. ").unwrap());
    let failed = |error: reqwest::Error| Error::Http(error.into());
    let response = request.send().await.map_err(failed)?;
    let status = response.status().as_u16();
    let header = response.headers().get("X-ClickHouse-Exception-Code");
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
