//! An opened source, and the blocking thread that turns its bytes into members.

use std::{
    io::{self, Read},
    ops::Range,
    panic,
    sync::{Arc, atomic::AtomicBool},
};

use bytes::Bytes;
use indicatif::ProgressBar;
use tokio_util::task::AbortOnDropHandle;

use super::{
    MemberSink,
    error::SourceError,
    format::{self, Dialect, Ranges},
    members::{Members, StopOnDrop},
    read_ahead::ReadAhead,
    validator::Identity,
};
use crate::{
    api::cohort_sync::{Format, Layout},
    kinds::cohort::list::{Scratch, ScratchFile},
};

/// One answer of a source, whose members have yet to be read.
pub struct Download {
    pub(super) content: Content,
    pub(super) length: Option<u64>,
    /// What a later request can show, to be told that nothing has changed.
    pub(super) validator: Option<String>,
    /// What feeds the content from the network.
    pub(super) task: Option<AbortOnDropHandle<()>>,
}

pub(super) type Body = Box<dyn Read + Send>;

/// A body, and what it holds.
pub(super) enum Content {
    /// An export. It is `framed` if its transport tells its end from a cut.
    Export { body: Body, layout: Layout, framed: bool },
    /// A Parquet file, and the column to read.
    Parquet(Box<dyn Ranges>, String),
    /// The rows of a query.
    Rows(Body, Dialect),
    /// Amplitude's document, which holds its own validator.
    Amplitude(Body, Identity),
}

impl Download {
    pub(super) fn new(content: Content, length: Option<u64>) -> Self {
        Self { content, length, validator: None, task: None }
    }

    pub(super) fn fed(
        read_ahead: ReadAhead,
        length: Option<u64>,
        content: impl FnOnce(Body) -> Content,
    ) -> Self {
        let download = Self::new(content(Box::new(read_ahead.reader)), length);
        Self { task: Some(read_ahead.task), ..download }
    }

    pub(super) fn with_validator(self, validator: Option<String>) -> Self {
        Self { validator, ..self }
    }

    /// Pushes every member into `sink`, and advances `progress` in bytes.
    ///
    /// It gives the sink back, with the validator if the source has one.
    pub(super) async fn read<S: MemberSink>(
        self,
        mut sink: S,
        scratch: &Arc<Scratch>,
        progress: &ProgressBar,
    ) -> Result<(S, Result<Option<String>, SourceError>), SourceError> {
        // The task stays with this future, so that dropping it wakes a thread that waits for bytes.
        let Self { content, length, validator, task: _task } = self;
        if let Some(length) = length {
            progress.set_length(progress.position() + length);
        }
        let (scratch, progress) = (scratch.clone(), progress.clone());
        in_thread(move |stopped| {
            let parsed = content.parse(&mut Members::new(&mut sink, stopped), &scratch, &progress);
            Ok((sink, parsed.map(|own| own.or(validator))))
        })
        .await
    }
}

/// Runs `parse` on a thread that may block. Its flag is set once nobody waits for it.
pub(super) async fn in_thread<T: Send + 'static>(
    parse: impl FnOnce(&AtomicBool) -> Result<T, SourceError> + Send + 'static,
) -> Result<T, SourceError> {
    let stop = StopOnDrop::default();
    let stopped = stop.flag();
    let parsing = tokio::task::spawn_blocking(move || parse(&stopped));
    parsing.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(_) => Err(SourceError::Abandoned),
    })
}

impl Content {
    fn parse(
        self,
        members: &mut Members,
        scratch: &Arc<Scratch>,
        progress: &ProgressBar,
    ) -> Result<Option<String>, SourceError> {
        match self {
            Self::Export { body, layout, .. } if layout.format == Format::Parquet => {
                let file = Box::new(spool(progress.wrap_read(body), scratch)?);
                format::parquet(file, &layout.column.unwrap_or_default(), members)?;
            }
            Self::Export { body, layout, framed } => {
                format::export(progress.wrap_read(body), &layout, framed, members)?;
            }
            Self::Parquet(file, column) => format::parquet(file, &column, members)?,
            Self::Rows(body, dialect) => {
                dialect.read(progress.wrap_read(body), 1..=1, |place, member, _| {
                    members.add(&member.unwrap_or_default(), place)
                })?;
            }
            Self::Amplitude(body, identity) => {
                let modified = format::amplitude(progress.wrap_read(body), members)?;
                return Ok(modified.map(|modified| identity.seal(&modified.to_string())));
            }
        }
        Ok(None)
    }
}

/// Parquet is read from its end, so a body that comes in order goes to scratch space first.
fn spool(mut body: impl Read, scratch: &Arc<Scratch>) -> Result<ScratchFile, SourceError> {
    let (mut file, mut block) = (scratch.create().map_err(SourceError::Told)?, Vec::new());
    while io::copy(&mut body.by_ref().take(128 << 10), &mut block)? > 0 {
        file.append(&block).map_err(SourceError::Told)?;
        block.clear();
    }
    Ok(file)
}

impl Ranges for ScratchFile {
    fn size(&self) -> u64 {
        self.len()
    }

    fn read(&mut self, range: Range<u64>) -> Result<Bytes, SourceError> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(&mut bytes, range.start).map_err(SourceError::Told)?;
        Ok(bytes.into())
    }
}
