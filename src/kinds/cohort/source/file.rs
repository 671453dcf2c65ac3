//! The `file` source: an export on the machine where `weir run` runs.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    path::PathBuf,
};

use super::{
    download::{Content, Download},
    error::SourceError,
};
use crate::{
    api::{Problem, Reason, cohort_sync::FileSource},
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

    /// Opens the file. It has no validator, since times and sizes can stay the same over an edit.
    pub async fn open(&self) -> Result<Download, SourceError> {
        let path = self.folder.join(&self.spec.path);
        // Opening a pipe can block for good, and its end does not say whether the writer finished.
        if !tokio::fs::metadata(&path).await.map_err(SourceError::File)?.is_file() {
            return Err(SourceError::NotAFile);
        }
        let file = tokio::fs::File::open(&path).await.map_err(SourceError::File)?;
        let opened = file.metadata().await.map_err(SourceError::File)?;
        let length = Some(opened.len());
        let content =
            Content::Export { layout: self.spec.layout.clone(), framed: true, validator: None };
        let body = Unchanged { file: file.into_std().await, opened };
        Ok(Download::new(self.name(), body, length, content))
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
