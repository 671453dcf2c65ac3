//! The one place where a Redis error becomes a reason and a fix.

use redis::{ErrorKind, RedisError, ServerErrorKind as Server};

use super::Address;
use crate::{
    api::{Problem, Reason},
    store::http::{causes, describe_tls},
};

/// How far a connection got. A server that expects the other scheme, or a client certificate, may
/// hang up or stay silent with no word of why, so that is suspected until its first reply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contact {
    FirstInTheClear,
    FirstOverTls,
    Answered,
}

pub(super) fn explain(address: &Address, contact: Contact, error: &RedisError) -> Problem {
    let handshake = causes(error).find_map(|cause| cause.downcast_ref()).map(describe_tls);
    let detail =
        handshake.or(error.detail().map(str::to_owned)).unwrap_or_else(|| error.to_string());
    // A script's error ends with its hash and line, which help nobody.
    let detail = match detail.rsplit_once(" script: ") {
        Some((cause, place)) if place.contains("@user_script") => cause,
        _ => &detail,
    };
    let detail = detail.trim_end_matches('.');
    let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    let hung_up = error.is_connection_dropped() && !error.is_connection_refusal();
    let about_tls = ["certificate", "tls", "alert", "corrupt message", "private key"]
        .iter()
        .any(|word| error.to_string().to_lowercase().contains(word));

    // On a Cluster Weir keeps each script to one slot, so only a server that hides its shards says this.
    if error.kind() == ErrorKind::Server(Server::CrossSlot) {
        return sharding_proxy(address, "refuses a script whose keys are in several slots");
    }
    let lacks_info = ["unsupported command 'info'", "unknown command 'info'"];
    if lacks_info.iter().any(|words| detail.to_lowercase().contains(words)) {
        return sharding_proxy(address, "has no INFO");
    }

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
        (_, "CHANGED") => (
            Reason::StoreChanged,
            format!("refused a write, because {detail}. The work is tried again"),
        ),
        (_, "OOM") => {
            (Reason::RedisOutOfMemory, "is at maxmemory. Raise maxmemory or free some".into())
        }
        (_, "STREAM") => (
            Reason::KeyConflict,
            format!(
                "holds a stream at {detail}, and only lists are supported. Have producers RPUSH onto a list, and name that in a new resource"
            ),
        ),
        (_, "WRONGTYPE") => (
            Reason::KeyConflict,
            format!("has a key of the wrong type ({detail}). Check that the spec names the right key, and if so rename the one that is in the way"),
        ),
        (_, code)
            if code == "NOPERM"
                || says(&["ACL failure", "no permissions", "user executing the script"]) =>
        {
            let fix = match says(&["access"]) {
                true => "Grant the user ~weir:* and a pattern for each of the resource's keys",
                false => "Grant it to the user",
            };
            (Reason::RedisForbidden, format!("refused a command ({detail}). {fix} with ACL SETUSER"))
        }
        _ if says(&["DB index", "SELECT is not allowed"]) => (
            Reason::RedisUnsupported,
            format!("has no such database ({detail}). Correct the number that ends redis.url"),
        ),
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
        _ if contact == Contact::FirstOverTls && hung_up => (
            Reason::TlsFailed,
            format!(
                "hung up before its first reply ({detail}). Check that it runs, that the port speaks TLS, and that the Secret of redis.tls has a client certificate that it accepts"
            ),
        ),
        _ if contact == Contact::FirstOverTls && error.is_timeout() => (
            Reason::RedisUnreachable,
            "did not answer. Check that it runs and that the network lets the worker through. If the port does not speak TLS, write redis:// in redis.url".into(),
        ),
        (kind, _) if contact == Contact::FirstInTheClear && (hung_up || kind == ErrorKind::Parse) => (
            Reason::RedisUnreachable,
            format!(
                "gave no Redis reply ({detail}). Check that it runs. If the port speaks TLS, write rediss:// in redis.url"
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

/// The refusal of what looks like one server and is several. `sign` says what gave it away.
pub(super) fn sharding_proxy(address: &Address, sign: &str) -> Problem {
    let message = format!(
        "Redis at {address} is a sharding proxy, as of Redis Enterprise or Envoy: it {sign}. Use a database with one shard, or reach its nodes with redis.mode set to Cluster."
    );
    Problem::new(Reason::RedisUnsupported, message)
}
