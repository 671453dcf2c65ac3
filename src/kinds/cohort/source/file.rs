//! The `file` source: an export on the machine where `weir run` runs.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use super::{
    Opened,
    download::{Content, Download, in_thread},
    error::SourceError,
    format::Ranges,
    parts::{Entry, Folder, Parts},
    validator::Identity,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{FileSource, Format},
    },
    engine::Host,
};

/// A local export.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalFile {
    spec: FileSource,
    folder: PathBuf,
}

impl LocalFile {
    /// Refuses the file unless the host lends its file system.
    pub fn resolve(spec: &FileSource, host: &Host) -> Result<Self, Problem> {
        let folder = host.files.clone().ok_or_else(|| {
            let message = "Only `weir run` reads files. Use http or objectStore in a cluster.";
            Problem::new(Reason::InvalidSpec, message)
        })?;
        Ok(Self { spec: spec.clone(), folder })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        format!("File {}", self.spec.path.display())
    }

    /// The field `settleTime`.
    pub fn settle_time(&self) -> Option<Duration> {
        self.spec.settle_time.map(|it| it.0)
    }

    /// Opens the file, or lists the parts.
    pub async fn open(&self, timeout: Duration) -> Result<Opened, SourceError> {
        let path = self.path();
        let pattern = match self.pattern() {
            Some(pattern) => pattern,
            None if tokio::fs::metadata(&path).await.is_ok_and(|it| it.is_dir()) => "*",
            None => return self.open_file(&path).await.map(Opened::Whole),
        };
        let identity = Identity::of(&[&path.to_string_lossy()]).read_as(&self.spec.layout);
        Parts::find(Folder::Local(self.clone()), pattern, identity, timeout)
            .await
            .map(Opened::in_parts)
    }

    /// What the folder of parts holds.
    pub async fn list(&self) -> Result<Vec<Entry>, SourceError> {
        let folder = self.folder_of_parts();
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            // This follows links. One that leads nowhere fails when it is opened.
            let found = fs::metadata(entry.path()).ok();
            Ok(Entry {
                name: entry.file_name().to_string_lossy().into(),
                is_folder: found.as_ref().is_some_and(Metadata::is_dir),
                size: found.as_ref().map_or(0, Metadata::len),
                modified: found.as_ref().map_or(Ok(SystemTime::UNIX_EPOCH), Metadata::modified)?,
                tag: found.map(|it| it.ino().to_string()),
            })
        };
        let list = move || fs::read_dir(folder)?.map(describe).collect::<io::Result<_>>();
        in_thread(|_| list().map_err(SourceError::File)).await
    }

    /// Opens one of the parts.
    pub async fn open_part(&self, name: &str) -> Result<Download, SourceError> {
        self.open_file(&self.folder_of_parts().join(name)).await
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.spec.path)
    }

    fn pattern(&self) -> Option<&str> {
        self.spec.path.file_name()?.to_str().filter(|name| name.contains('*'))
    }

    fn folder_of_parts(&self) -> PathBuf {
        let mut path = Path::new(".").join(self.path());
        if self.pattern().is_some() {
            path.pop();
        }
        path
    }

    /// A file has no validator, since times and sizes can stay the same over an edit.
    async fn open_file(&self, path: &Path) -> Result<Download, SourceError> {
        // Opening a pipe can block for good, and its end does not say whether the writer finished.
        if !tokio::fs::metadata(path).await.map_err(SourceError::File)?.is_file() {
            return Err(SourceError::NotAFile);
        }
        let file = tokio::fs::File::open(path).await.map_err(SourceError::File)?;
        let opened = file.metadata().await.map_err(SourceError::File)?;
        let (length, layout) = (Some(opened.len()), self.spec.layout.clone());
        let body = Box::new(Unchanged { file: file.into_std().await, opened });
        let content = match layout.format {
            Format::Parquet => Content::Parquet(body, layout.column.unwrap_or_default()),
            _ => Content::Export { body, layout, framed: true },
        };
        Ok(Download::new(content, length))
    }
}

/// A file that fails to read once it has been written to.
struct Unchanged {
    file: File,
    opened: Metadata,
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let failed = |error| io::Error::other(SourceError::File(error));
        let length = self.file.read(buffer).map_err(failed)?;
        // After every read, so that a torn line is blamed on the change and not on the content.
        let now = self.file.metadata().map_err(failed)?;
        if now.len() != self.opened.len() || now.modified().ok() != self.opened.modified().ok() {
            return Err(io::Error::other(SourceError::FileChanged));
        }
        Ok(length)
    }
}

impl Ranges for Unchanged {
    fn size(&self) -> u64 {
        self.opened.len()
    }

    fn read(&mut self, range: Range<u64>) -> Result<Bytes, SourceError> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.seek(SeekFrom::Start(range.start)).map_err(SourceError::File)?;
        self.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
