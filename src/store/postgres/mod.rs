//! Postgres for every engine: addresses, connections, commits, and errors that are safe to show.

mod commit;
mod connect;
mod pool;
mod protection;
mod server;

use std::time::Duration;

pub use commit::{DURABLE, commit};
pub use pool::{CONNECTION_LIMIT, Pool, Pooled, Slot};
pub use server::Server;

use crate::api::Reason;

/// Why Postgres could not be used. It holds no secret, and no database name from the address.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PostgresError {
    /// The TLS material is not usable PEM.
    #[error("the Secret in tls does not hold usable PEM in {0}")]
    BadPem(&'static str),
    /// No connection could be made, or the server cannot serve for now.
    #[error("{0}")]
    Unreachable(String),
    /// The handshake failed.
    #[error("{0}")]
    Tls(String),
    /// The server did not let the user in.
    #[error("{0}")]
    Login(&'static str),
    /// The database in the address does not exist.
    #[error("the database does not exist")]
    NoDatabase,
    /// No host is of the kind that the address asks for.
    #[error("no host that answers {0}, as target_session_attrs asks")]
    NoFittingHost(&'static str),
    /// The server has a commit, and its synchronous standby may not.
    #[error("the commit came with a warning, as when its wait for a standby is cancelled")]
    Unconfirmed,
    /// The connection ended in the middle of a statement.
    #[error("the connection ended before the answer was complete")]
    Interrupted,
    /// The server refused a statement.
    #[error("{message} (SQLSTATE {code})")]
    Statement {
        /// The SQLSTATE.
        code: String,
        /// The server's words.
        message: String,
    },
}

impl From<sqlx::Error> for PostgresError {
    fn from(error: sqlx::Error) -> Self {
        let sqlx::Error::Database(error) = error else {
            return Self::Interrupted;
        };
        let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
        // Lost connections, conflicts with other transactions, a lack of resources, and shutdowns.
        if ["08", "40", "53", "57P"].iter().any(|class| code.starts_with(class)) {
            return Self::Unreachable(message);
        }
        Self::Statement { code: code.into_owned(), message }
    }
}

/// What a caller calls the failures that every server can have.
pub struct Reasons {
    /// The server cannot be reached.
    pub unreachable: Reason,
    /// It refuses the login.
    pub login: Reason,
    /// It lacks the database.
    pub missing: Reason,
}

impl PostgresError {
    /// The error of a server that gave no answer within `limit`.
    pub fn silent(limit: Duration) -> Self {
        Self::Unreachable(format!("it did not answer within {limit:?}"))
    }

    /// The reason, which is most often one of the caller's, and the fix.
    pub fn reason(&self, reasons: Reasons) -> (Reason, &'static str) {
        let Reasons { unreachable, login, missing } = reasons;
        match self {
            Self::BadPem(_) => (Reason::SecretInvalid, "Correct that Secret"),
            Self::Tls(_) => (Reason::TlsFailed, "Check the Secret in tls, and sslmode"),
            Self::Login(_) => (login, "Correct the user or the password"),
            Self::NoDatabase => (missing, "Create it, or correct the address"),
            Self::NoFittingHost(_) => {
                (unreachable, "Unless a failover is under way, add that host")
            }
            Self::Unconfirmed => (unreachable, "It is confirmed again"),
            Self::Unreachable(_) | Self::Interrupted | Self::Statement { .. } => {
                (unreachable, "Check that it runs, and that the network lets the worker through")
            }
        }
    }
}

/// Quotes `name` for use in a statement.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes `text` for use in a statement, whatever the server's settings. Postgres cannot store a NUL.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', "\u{fffd}"))
}

/// Gives `work` up after `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, PostgresError>>,
) -> Result<T, PostgresError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(PostgresError::silent(limit)))
}
