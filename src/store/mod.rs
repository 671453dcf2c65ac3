//! What every engine needs of its stores: connections, a fenced lease, and retries.

pub mod dead_letters;
mod endpoint;
pub mod http;
pub mod lease;
mod parameters;
pub mod postgres;
pub mod redis;
mod retry;
pub mod silence;

pub use endpoint::{Endpoint, TlsFiles};
pub use retry::Backoff;
