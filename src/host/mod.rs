//! The three hosts of an engine: a pod, the operator's own process, and `weir run`.

mod health;
mod in_process;
mod local;
mod pod;
mod runner;
mod scratch;

pub use health::Health;
pub use in_process::{InProcessWorker, WorkerView};
pub use local::LocalHost;
pub use pod::{PodHost, PodShape, child_name};
