//! Tasks that the operator cannot do without.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

/// What Rust exits with after a panic on the main thread.
const PANIC_CODE: i32 = 101;

/// Runs `task` until its handle is dropped. If it panics the process ends, so that the kubelet
/// restarts it: an operator that lacks a watch would look healthy and see nothing.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            tracing::error!(
                "A task of the operator panicked. This is a bug in Weir: report it, with the log."
            );
            std::process::exit(PANIC_CODE);
        }
    }))
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    /// It runs itself again in a process of its own, which is the one to panic.
    #[tokio::test]
    async fn panic_in_a_task_ends_the_process() {
        const MARK: &str = "WEIR_TEST_PANIC";
        if env::var_os(MARK).is_some() {
            let _ = super::spawn(async { panic!("planted") }).await;
            return;
        }
        let mut again = Command::new(env::current_exe().unwrap());
        let ended = again.arg("panic_in_a_task_ends_the_process").env(MARK, "1").output().unwrap();
        assert_eq!(ended.status.code(), Some(super::PANIC_CODE));
    }
}
