//! The one place where a Redis error becomes a reason and a fix.

use redis::{ErrorKind, RedisError, ServerErrorKind as Server};

use super::Address;
use crate::api::{Problem, Reason};

pub(super) fn explain(address: &Address, error: &RedisError) -> Problem {
    let detail = error.detail().map_or_else(|| error.to_string(), str::to_owned);
    // A script's error ends with its hash and line, which help nobody.
    let detail = detail.split(" script: ").next().unwrap_or_default().trim_end_matches('.');
    let about_tls = ["certificate", "tls", "alert", "corrupt message", "private key"]
        .iter()
        .any(|word| error.to_string().to_lowercase().contains(word));

    let (reason, cause) = match (error.kind(), error.code().unwrap_or_default()) {
        // The server's own words are left out: an unknown AUTH command echoes its arguments.
        (ErrorKind::AuthenticationFailed, _) | (_, "NOAUTH" | "WRONGPASS") => (
            Reason::RedisAuthFailed,
            "refused the login. Correct redis.username, or the password in redis.passwordSecretRef"
                .into(),
        ),
        (_, "FENCED") => (
            Reason::LeaseLost,
            "refused a write, because the lease has passed on. The work is tried again".into(),
        ),
        (_, "OOM") => {
            (Reason::RedisOutOfMemory, "is at maxmemory. Raise maxmemory or free some".into())
        }
        (_, "WRONGTYPE") => (
            Reason::KeyConflict,
            format!("has a key of the wrong type ({detail}). Delete or rename that key"),
        ),
        (ErrorKind::Server(Server::NoPerm), _) => forbidden(detail),
        _ if detail.contains("ACL failure") || detail.contains("can't run this command") => {
            forbidden(detail)
        }
        (ErrorKind::Server(Server::ReadOnly), _) => (
            Reason::RedisUnreachable,
            "is a replica. Unless a failover is under way, point redis.url at the master".into(),
        ),
        (ErrorKind::Server(Server::Moved | Server::Ask | Server::TryAgain), _) => (
            Reason::RefreshDisturbed,
            "is moving a slot that is in use. The work is tried again".into(),
        ),
        (ErrorKind::Server(Server::BusyLoading | Server::ClusterDown | Server::MasterDown), _)
        | (_, "BUSY") => {
            (Reason::RedisUnreachable, format!("cannot serve for now ({detail}). Check its health"))
        }
        (ErrorKind::Io | ErrorKind::InvalidClientConfig, _) if about_tls => (
            Reason::TlsFailed,
            format!(
                "failed the TLS handshake ({detail}). Check the Secret of redis.tls, and that the port speaks TLS"
            ),
        ),
        (ErrorKind::Io | ErrorKind::Parse, _) => (
            Reason::RedisUnreachable,
            format!(
                "cannot be reached ({detail}). Check that it runs, that redis.url is right, and that the network lets the worker through"
            ),
        ),
        (_, code) => (Reason::RedisFailed, format!("answered {code} {detail}. Check its log")),
    };
    Problem::new(reason, format!("Redis at {address} {cause}."))
}

fn forbidden(detail: &str) -> (Reason, String) {
    (
        Reason::RedisForbidden,
        format!("refused a command ({detail}). Grant it to the user with ACL SETUSER"),
    )
}
