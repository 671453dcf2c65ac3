//! Listing and reading objects.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{GetOptions, ObjectMeta, path::Path};
use reqwest::StatusCode;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::Object;
use crate::{
    api::cohort_sync::Format,
    kinds::cohort::source::{
        Opened,
        download::{Content, Download},
        error::SourceError,
        format::Ranges,
        parts::{Entry, Folder, Parts},
        read_ahead::{ReadAhead, within},
    },
};

impl Object {
    /// Starts the download or lists the parts, unless they are as they were at the validator `known`.
    pub async fn open(
        &self,
        known: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Opened>, SourceError> {
        let identity = self.settings.identity();
        if let Some(pattern) = &self.settings.pattern {
            let parts =
                Parts::find(Folder::Bucket(self.clone()), pattern, identity, timeout).await?;
            return Ok((!parts.are_unchanged(known)).then(|| Opened::in_parts(parts)));
        }
        let if_none_match = identity.unseal(known).map(str::to_owned);
        let conditional = if_none_match.is_some();
        let options = GetOptions { if_none_match, ..GetOptions::default() };
        match self.get(&self.settings.key, options, timeout).await {
            Err(SourceError::Status(StatusCode::NOT_MODIFIED)) if conditional => Ok(None),
            Err(SourceError::Status(StatusCode::NOT_FOUND)) => Err(SourceError::NoSuchObject),
            answer => answer.map(|download| Some(Opened::Whole(download))),
        }
    }

    /// What the folder of parts holds.
    pub async fn list(&self, timeout: Duration) -> Result<Vec<Entry>, SourceError> {
        let folder = &self.settings.key;
        let listed = within(timeout, self.store.list_with_delimiter(Some(folder))).await?;
        let name = |path: &Path| path.filename().unwrap_or_default().to_owned();
        // Some tools store an empty object for the folder itself.
        let objects = listed.objects.into_iter().filter(|object| object.location != *folder);
        let objects = objects.map(|object| Entry {
            name: name(&object.location),
            is_folder: false,
            size: object.size,
            modified: object.last_modified.into(),
            tag: object.e_tag,
        });
        let folders = listed.common_prefixes.iter().map(|path| Entry {
            name: name(path),
            is_folder: true,
            size: 0,
            modified: std::time::UNIX_EPOCH,
            tag: None,
        });
        Ok(objects.chain(folders).collect())
    }

    /// Starts the download of one of the parts.
    pub async fn open_part(
        &self,
        part: &Entry,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        let key = Path::parse(format!("{}/{}", self.settings.key, part.name));
        self.get(&key.map_err(|_| SourceError::NotAnObject)?, GetOptions::default(), timeout).await
    }

    async fn get(
        &self,
        key: &Path,
        options: GetOptions,
        timeout: Duration,
    ) -> Result<Download, SourceError> {
        let layout = self.settings.spec.layout.clone();
        let head = layout.format == Format::Parquet;
        let object =
            within(timeout, self.store.get_opts(key, GetOptions { head, ..options })).await?;
        let validator = object.meta.e_tag.as_deref().map(|tag| self.settings.identity().seal(tag));
        let size = object.meta.size;
        let download = if head {
            let (requests, asked) = mpsc::channel(1);
            let task = tokio::spawn(self.clone().serve_ranges(object.meta, asked, timeout));
            let content = Content::Parquet(
                Box::new(Remote { size, requests }),
                layout.column.unwrap_or_default(),
            );
            Download { task: Some(AbortOnDropHandle::new(task)), ..Download::new(content, None) }
        } else {
            let read_ahead = ReadAhead::of(object.into_stream(), timeout);
            Download::fed(read_ahead, Some(size), |body| Content::Export {
                body,
                layout,
                framed: true,
            })
        };
        Ok(download.with_validator(validator))
    }

    async fn serve_ranges(
        self,
        meta: ObjectMeta,
        mut asked: mpsc::Receiver<Request>,
        timeout: Duration,
    ) {
        while let Some((range, reply)) = asked.recv().await {
            let _ = reply.send(self.get_range(&meta, range, timeout).await);
        }
    }

    async fn get_range(
        &self,
        first: &ObjectMeta,
        range: Range<u64>,
        timeout: Duration,
    ) -> Result<Bytes, SourceError> {
        let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
        let object = match within(timeout, self.store.get_opts(&first.location, options)).await {
            Err(SourceError::Status(StatusCode::RANGE_NOT_SATISFIABLE)) => None,
            answer => Some(answer?),
        };
        let is_same = |now: &ObjectMeta| {
            (&now.e_tag, now.size, now.last_modified)
                == (&first.e_tag, first.size, first.last_modified)
        };
        let object = object.filter(|it| is_same(&it.meta)).ok_or(SourceError::FileChanged)?;
        let (mut body, mut bytes) = (object.into_stream(), Vec::new());
        while let Some(piece) = within(timeout, body.try_next()).await? {
            bytes.extend_from_slice(&piece);
        }
        let is_whole = bytes.len() as u64 == range.end - range.start;
        is_whole.then(|| bytes.into()).ok_or(SourceError::EndsEarly)
    }
}

type Request = (Range<u64>, oneshot::Sender<Result<Bytes, SourceError>>);

/// An object, for a thread that may block. A task makes its requests.
struct Remote {
    size: u64,
    requests: mpsc::Sender<Request>,
}

impl Ranges for Remote {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&mut self, range: Range<u64>) -> Result<Bytes, SourceError> {
        let (reply, replied) = oneshot::channel();
        self.requests.blocking_send((range, reply)).map_err(|_| SourceError::Abandoned)?;
        replied.blocking_recv().map_err(|_| SourceError::Abandoned)?
    }
}
