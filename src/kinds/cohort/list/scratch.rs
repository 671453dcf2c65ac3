//! The worker's folder for spills and snapshots, and the quota on it.
//!
//! The worker keeps the quota itself, because the kubelet would evict a pod that overran a volume's.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use crate::api::{Problem, Reason, Size};

const TEMPORARY: &str = "spill-";
const KEPT: &str = "snapshot-";

/// The worker's folder for spills and snapshots.
#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    quota: Size,
    used: AtomicU64,
}

impl Scratch {
    /// Opens or creates the folder, and deletes the spills that a killed worker left there.
    pub fn open(folder: &Path, quota: Size) -> Result<Arc<Self>, Problem> {
        let scratch = Self { folder: folder.into(), quota, used: 0.into() };
        let tidy = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let name = entry.file_name();
                if name.as_encoded_bytes().starts_with(KEPT.as_bytes()) {
                    scratch.used.fetch_add(entry.metadata()?.len(), Relaxed);
                } else if name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            Ok(())
        };
        tidy().map_err(|error| scratch.explain(&error))?;
        Ok(Arc::new(scratch))
    }

    /// A new empty file.
    pub fn create(self: &Arc<Self>) -> Result<ScratchFile, Problem> {
        let created = NamedTempFile::with_prefix_in(TEMPORARY, &self.folder);
        let (file, path) = created.map_err(|error| self.explain(&error))?.into_parts();
        Ok(ScratchFile { scratch: self.clone(), file, len: 0, temporary: Some(path).into() })
    }

    /// The file last kept under `name`, if it can be read.
    pub(super) fn kept(self: &Arc<Self>, name: &str) -> Option<ScratchFile> {
        let file = File::open(self.path_of(name)).ok()?;
        let len = file.metadata().ok()?.len();
        Some(ScratchFile { scratch: self.clone(), file, len, temporary: None.into() })
    }

    /// Whether a file is kept under `name`.
    pub fn has(&self, name: &str) -> bool {
        self.path_of(name).exists()
    }

    /// Deletes the file kept under `name`, and says whether there was one.
    pub(super) fn discard(&self, name: &str) -> bool {
        let path = self.path_of(name);
        let freed =
            fs::metadata(&path).and_then(|file| fs::remove_file(&path).map(|()| file.len()));
        freed.map(|bytes| self.give_back(bytes)).is_ok()
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{KEPT}{}", &blake3::hash(name.as_bytes()).to_hex()[..32]))
    }

    fn give_back(&self, bytes: u64) {
        let _ = self.used.fetch_update(Relaxed, Relaxed, |used| Some(used.saturating_sub(bytes)));
    }

    fn explain(&self, error: &io::Error) -> Problem {
        let folder = self.folder.display();
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Problem::new(
                    Reason::ScratchFull,
                    format!(
                        "The disk under the scratch folder {folder} is full. Free some space, or give the worker a larger one."
                    ),
                )
            }
            kind => Problem::new(
                Reason::ScratchFailed,
                format!(
                    "The scratch folder {folder} cannot be used ({kind}). Check that it is writable."
                ),
            ),
        }
    }
}

/// A file that counts against the quota. Unless it is kept, dropping it deletes it.
#[derive(Debug)]
pub struct ScratchFile {
    scratch: Arc<Scratch>,
    file: File,
    len: u64,
    temporary: Mutex<Option<TempPath>>,
}

impl ScratchFile {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let (Scratch { used, quota, .. }, offset, size) =
            (&*self.scratch, self.len, bytes.len() as u64);
        if used
            .fetch_update(Relaxed, Relaxed, |used| {
                Some(used + size).filter(|used| *used <= quota.0)
            })
            .is_err()
        {
            let message =
                format!("The scratch space of {quota} is full. Raise workers.scratch.size.");
            return Err(Problem::new(Reason::ScratchFull, message));
        }
        self.len += size;
        self.file.write_all_at(bytes, offset).map_err(|error| self.scratch.explain(&error))
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<(), Problem> {
        self.file.read_exact_at(bytes, offset).map_err(|error| self.scratch.explain(&error))
    }

    /// Keeps the file under `name` in place of the last one. It is not synced, since a reader checks
    /// its digest, and a failure is not reported, since it costs only a scan.
    pub(super) fn keep(&self, name: &str) {
        let mut temporary = self.temporary.lock();
        if let Some(path) = temporary.take() {
            self.scratch.discard(name);
            *temporary = path.persist(self.scratch.path_of(name)).err().map(|error| error.path);
        }
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        if self.temporary.get_mut().is_some() {
            self.scratch.give_back(self.len);
        }
    }
}
