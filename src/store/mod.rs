//! What every engine needs of its stores: connections, a fenced lease, and retries.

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
