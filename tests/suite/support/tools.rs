//! Where the repository and its installed programs are.

use std::path::{Path, PathBuf};

/// The path of a file in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of a program that `dev/install` provides.
pub fn tool(name: &str) -> PathBuf {
    let path = repository(".tools/bin").join(name);
    assert!(path.exists(), "{name} is not installed: run dev/install, or test with dev/test");
    path
}
