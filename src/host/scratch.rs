//! Scratch folders outside a pod, each held by one process alone.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::api::{Problem, Reason};

/// A claim on a folder, which lasts until this is dropped.
pub(super) enum Scratch {
    Temporary(TempDir),
    Kept { folder: PathBuf, _lock: File },
}

impl Scratch {
    /// A folder that is removed with the claim.
    pub(super) fn temporary() -> Result<Self, Problem> {
        let folder = TempDir::with_prefix("weir-");
        folder.map(Self::Temporary).map_err(|error| failed(&std::env::temp_dir(), "TMPDIR", error))
    }

    /// `parent/name`, or a temporary folder if another process holds that one.
    pub(super) fn kept(parent: &Path, name: &str) -> Result<Self, Problem> {
        let failed = |error| failed(parent, "--state-dir", error);
        let folder = parent.join(name);
        fs::create_dir_all(parent).map_err(failed)?;
        // Beside the folder, which the engine may clear. No resource's name starts with a dot.
        let lock = File::create(parent.join(format!(".{name}.lock"))).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self::Kept { folder, _lock: lock }),
            Err(TryLockError::Error(error)) => Err(failed(error)),
            Err(TryLockError::WouldBlock) => {
                let folder = folder.display();
                tracing::warn!("another process holds {folder}: using a temporary folder");
                Self::temporary()
            }
        }
    }

    pub(super) fn path(&self) -> PathBuf {
        match self {
            Self::Temporary(folder) => folder.path().into(),
            Self::Kept { folder, .. } => folder.clone(),
        }
    }
}

fn failed(folder: &Path, setting: &str, error: io::Error) -> Problem {
    let (folder, cause) = (folder.display(), error.kind());
    let message = format!("Cannot write in {folder}: {cause}. Set {setting} to a writable folder.");
    Problem::new(Reason::ScratchFailed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn second_claimant_gets_a_folder_of_its_own_until_the_first_lets_go() {
        let state = TempDir::new().unwrap();
        let claim = || Scratch::kept(state.path(), "a").unwrap();

        let first = claim();
        let fallback = claim().path();
        assert_eq!(first.path(), state.path().join("a"));
        assert!(!fallback.starts_with(state.path()));
        assert!(!fallback.exists(), "a temporary folder goes with its claim");

        drop(first);
        assert_eq!(claim().path(), state.path().join("a"));
    }
}
