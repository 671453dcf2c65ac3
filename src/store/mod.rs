//! What every engine needs of its stores: connections, a fenced lease, and retries.

pub mod clickhouse;
mod endpoint;
pub mod http;
pub mod lease;
mod parameters;
pub mod postgres;
pub mod redis;
mod retry;
mod secrets;
pub mod silence;

pub use endpoint::{Endpoint, TlsFiles};
pub use retry::Backoff;
pub use secrets::{Secret, Secrets};

/// Servers quote rows in their errors, and those reach status.
const ERROR_LIMIT: usize = 400;

/// The start of a server's error, on one line.
pub fn abridge(error: &str) -> String {
    let error = error.trim();
    error[..error.floor_char_boundary(ERROR_LIMIT)].replace('\n', "")
}
