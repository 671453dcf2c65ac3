//! What every engine needs of its stores: connections, a fenced lease, and retries.

mod endpoint;
mod retry;

pub use endpoint::{Endpoint, TlsFiles};
pub use retry::Backoff;
