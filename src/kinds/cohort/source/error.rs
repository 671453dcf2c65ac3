//! Every way in which a source fails, and the reason and message for each.

use std::{io, ops::RangeInclusive, time::Duration};

use reqwest::StatusCode;

use super::format::{Flaw, Place};
use crate::{
    api::{self, Problem, Reason},
    store::{clickhouse, http::HttpError, postgres::PostgresError},
};

/// Why a source gave no complete list. [`Self::into_problem`] has the words for a person.
#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
pub enum SourceError {
    /// It has its words already, as when the sink refuses a member.
    Told(Problem),
    /// It arose in the part of an export with this name.
    InPart(String, Box<SourceError>),
    /// The parts of an export are not all there yet, for this cause.
    Unfinished(String),
    /// No file fits the address of an export in parts.
    NoParts,
    /// An export has more parts than the limit.
    TooManyParts(usize),
    /// An export in parts has a folder with this name among them.
    Subfolder(String),
    /// A bucket has no object with the key.
    NoSuchObject,
    /// A table lists more cohorts than the limit.
    TooManyCohorts(usize),
    /// `membersQuery` takes this many parameters, which is not one.
    Parameters(usize),
    /// `$1` has this type, which Weir cannot send.
    ParameterType(String),
    /// The cohort's id is no value of this type, which `$1` has.
    IdType(String),
    /// ClickHouse failed.
    ClickHouse(clickhouse::Error),
    /// ClickHouse's answer lacks its end.
    Unterminated,
    /// Nobody waits for the result any more.
    Abandoned,
    /// The sink wanted one member, and has it.
    NotReadOn,
    /// Nothing arrived for this long.
    Silent(Duration),
    /// Bytes arrived for this long, and no member was among them.
    NoMembers(Duration),
    /// A request got no answer.
    Http(#[from] HttpError),
    /// The answer was not 200.
    Status(StatusCode),
    /// Only the end of the connection marks the end of the body.
    Unframed,
    /// A compressed frame or a document stops in the middle.
    EndsEarly,
    /// Postgres failed.
    Postgres(#[from] PostgresError),
    /// The query returns this many columns, and not so many.
    Columns(usize, RangeInclusive<usize>),
    /// An object store's answer lacks a header that its protocol requires.
    NotAnObject,
    /// Amplitude sent another number of ids than it announced.
    Miscounted { announced: u64, received: u64 },
    /// A local file cannot be read.
    File(io::Error),
    /// The path names a pipe or a device.
    NotAFile,
    /// A file changed while it was read.
    FileChanged,
    /// The content is not a list of members.
    Invalid(Flaw, Option<Place>),
}

impl From<reqwest::Error> for SourceError {
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.into())
    }
}

impl From<sqlx::Error> for SourceError {
    fn from(error: sqlx::Error) -> Self {
        Self::Postgres(error.into())
    }
}

impl From<clickhouse::Error> for SourceError {
    fn from(error: clickhouse::Error) -> Self {
        Self::ClickHouse(error)
    }
}

impl From<Flaw> for SourceError {
    fn from(flaw: Flaw) -> Self {
        Self::Invalid(flaw, None)
    }
}

impl From<io::Error> for SourceError {
    /// Bodies wrap their own errors, so any other comes from a decompressor.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::EndsEarly,
            // The zstd crate passes on libzstd's words, and not its code.
            _ if error.to_string().contains("too much memory") => Flaw::WideWindow.into(),
            _ => Flaw::Damaged(error.to_string()).into(),
        })
    }
}

const CHECK_ADDRESS: &str = "Check the address, and that the server is up.";
const CHECK_TLS: &str = "Check the host name, and ca.crt in the Secret that tls.secretName names.";
const CHECK_CUT: &str = "If this lasts, check the server and any proxy on the way.";

impl SourceError {
    /// The reason and the message, for the source called `name`.
    pub fn into_problem(self, name: &str) -> Problem {
        use Reason::*;
        let (reason, text) = match self {
            Self::Told(problem) => return problem,
            Self::InPart(part, error) => {
                return error.into_problem(&format!("{name}, part {part:?}"));
            }
            Self::ClickHouse(error) => return in_clickhouse(&error, name),
            Self::Unfinished(cause) => {
                (SourceUnfinished, format!("has an export that is still being written: {cause}."))
            }
            Self::NoParts => {
                let fix = "Check the address. Names that start with _ or a dot are passed over.";
                (SourceNotFound, format!("has no part of the export. {fix}"))
            }
            Self::TooManyParts(limit) => {
                (SourceInvalid, format!("has an export of more than {limit} parts. Write fewer."))
            }
            Self::Subfolder(folder) => {
                let fix = "Weir reads one folder: name the one that holds the parts, or use a * that leaves this one out.";
                (SourceInvalid, format!("has the folder {folder:?} among the parts. {fix}"))
            }
            Self::NoSuchObject => {
                let (reason, text) = answer(StatusCode::NOT_FOUND);
                (reason, format!("{text} If it is a folder of parts, end url with /."))
            }
            Self::TooManyCohorts(limit) => {
                let fix = "Split them among several resources.";
                (SourceInvalid, format!("lists more than {limit} cohorts. {fix}"))
            }
            Self::Parameters(count) => {
                let fix = "Write $1, with no quotes, where the cohort's id goes, and no other.";
                (SourceInvalid, format!("finds {count} parameters in membersQuery. {fix}"))
            }
            Self::ParameterType(name) => {
                let fix = format!("Write $1::text::{name} in its place.");
                (
                    SourceInvalid,
                    format!("takes $1 of membersQuery as {name}, which Weir cannot send. {fix}"),
                )
            }
            Self::IdType(name) => {
                let fix = "Correct the id, or compare it as text.";
                (
                    SourceInvalid,
                    format!("takes $1 of membersQuery as {name}, which this id is not. {fix}"),
                )
            }
            Self::Unterminated => {
                (SourceCutShort, format!("gave an answer that lacks its end. {CHECK_CUT}"))
            }
            Self::Http(error) => http(&error),
            Self::Status(status) => answer(status),
            Self::Postgres(error) => postgres(&error),
            Self::Abandoned | Self::NotReadOn => {
                (SourceCutShort, "was not read to its end.".into())
            }
            Self::Silent(limit) => {
                let fix = "Check it, or raise the cohort's timeout.";
                (SourceTimedOut, format!("was silent for {}. {fix}", api::Duration(limit)))
            }
            Self::NoMembers(limit) => {
                let fix = "Check it, or raise the cohort's timeout.";
                (SourceTimedOut, format!("gave no member for {}. {fix}", api::Duration(limit)))
            }
            Self::Unframed => {
                let cause = "does not mark the end of the export, so a cut would go unnoticed";
                let fix = "Have it send Content-Length, chunked encoding, gzip or zstd.";
                (SourceInvalid, format!("{cause}. {fix}"))
            }
            Self::EndsEarly => {
                let fix = "Publish an export only once it is completely written.";
                (SourceCutShort, format!("has an export that stops in the middle. {fix}"))
            }
            Self::Columns(count, wanted) => {
                let fix = match wanted.end() {
                    1 => "Write a SELECT that returns the members alone.",
                    _ => {
                        "Write a SELECT that returns each cohort's id, and optionally its version."
                    }
                };
                (SourceInvalid, format!("returns {count} columns for the query. {fix}"))
            }
            Self::NotAnObject => {
                let fix = "Check endpoint, and that the object has no Content-Encoding.";
                (SourceInvalid, format!("did not answer as an object store does. {fix}"))
            }
            Self::Miscounted { announced, received } => (
                if received < announced { SourceCutShort } else { SourceInvalid },
                format!("announced {announced} members and sent {received}. {CHECK_CUT}"),
            ),
            Self::File(error) => match error.kind() {
                io::ErrorKind::NotFound => (SourceNotFound, "does not exist. Check path.".into()),
                _ => (SourceRefused, format!("cannot be read: {error}. Check its permissions.")),
            },
            Self::NotAFile => (SourceInvalid, "is not a regular file. Check path.".into()),
            Self::FileChanged => {
                let fix = "Write a new version under another name, and then rename it.";
                (SourceCutShort, format!("changed while it was read. {fix}"))
            }
            Self::Invalid(flaw, place) => {
                let place = place.map(|place| format!(", {place}")).unwrap_or_default();
                return Problem::new(SourceInvalid, format!("{name}{place}: {flaw}"));
            }
        };
        Problem::new(reason, format!("{name} {text}"))
    }
}

fn http(error: &HttpError) -> (Reason, String) {
    let (reason, what, fix) = match error {
        HttpError::BadPem(_) => (Reason::SecretInvalid, "cannot be used", "Correct the Secret."),
        HttpError::BadRequest => (Reason::SecretInvalid, "cannot be used", "Remove them."),
        HttpError::Unreachable(_) => (Reason::SourceUnreachable, "is unreachable", CHECK_ADDRESS),
        HttpError::Tls(_) => (Reason::TlsFailed, "failed the TLS handshake", CHECK_TLS),
        HttpError::Interrupted => (Reason::SourceCutShort, "was cut short", CHECK_CUT),
        HttpError::Redirect(_) => {
            (Reason::SourceRefused, "cannot be used", "Use the final address.")
        }
    };
    (reason, format!("{what}: {error}. {fix}"))
}

fn in_clickhouse(error: &clickhouse::Error, name: &str) -> Problem {
    use clickhouse::Error::{Exception, Http};
    /// TIMEOUT_EXCEEDED and TOO_SLOW.
    const SLOW: [u32; 2] = [159, 160];
    /// Quotas, too many queries, the network, memory, missing replicas, and cancellations.
    const PASSING: [u32; 9] = [201, 202, 209, 210, 241, 279, 394, 439, 745];
    let failed = match error {
        Exception { code, .. } if SLOW.contains(code) => Reason::SourceTimedOut,
        Exception { code, .. } if PASSING.contains(code) => Reason::SourceUnreachable,
        _ => Reason::SourceRefused,
    };
    let unreachable = match error {
        Http(HttpError::Interrupted) => Reason::SourceCutShort,
        _ => Reason::SourceUnreachable,
    };
    let (denied, missing) = (Reason::SourceAuthFailed, Reason::SourceNotFound);
    error.explain(name, clickhouse::Reasons { unreachable, denied, missing, failed })
}

fn answer(status: StatusCode) -> (Reason, String) {
    let (reason, fix) = match status.as_u16() {
        401 | 403 => (Reason::SourceAuthFailed, "Check the credentials, and what they may read."),
        404 | 410 => (Reason::SourceNotFound, "Check the address, and that the export exists."),
        202 => (Reason::SourceUnreachable, "The export is not ready yet, so Weir will ask again."),
        408 | 425 | 429 | 500.. => (Reason::SourceUnreachable, "If this lasts, check the server."),
        413 => (Reason::SourceRefused, "The cohort is larger than it will send: split it."),
        200..300 => (Reason::SourceInvalid, "Have it send the whole export with status 200."),
        _ => (Reason::SourceRefused, "Check the address, and the region if there is one."),
    };
    (reason, format!("answered {status}. {fix}"))
}

fn postgres(error: &PostgresError) -> (Reason, String) {
    use PostgresError::*;
    let (reason, what, fix) = match error {
        BadPem(_) => (Reason::SecretInvalid, "cannot be used", "Correct the Secret."),
        Unreachable(_) | NoFittingHost(_) | Unconfirmed => {
            (Reason::SourceUnreachable, "is unavailable", CHECK_ADDRESS)
        }
        Tls(_) => (Reason::TlsFailed, "failed the TLS handshake", CHECK_TLS),
        Login(_) => (Reason::SourceAuthFailed, "refused the login", "Check the credentials."),
        NoDatabase => (Reason::SourceNotFound, "refused the login", "Check the address."),
        Interrupted => (Reason::SourceCutShort, "was cut short", CHECK_CUT),
        Statement { code, .. } if code == "57014" => {
            (Reason::SourceTimedOut, "cancelled the query", "Check the user's statement_timeout.")
        }
        Statement { .. } => {
            (Reason::SourceRefused, "refused the query", "Write one SELECT that the user may run.")
        }
    };
    (reason, format!("{what}: {error}. {fix}"))
}
