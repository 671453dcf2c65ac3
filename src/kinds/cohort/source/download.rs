//! An opened source, and the blocking thread that turns its bytes into members.

use std::{io::Read, panic};

use indicatif::ProgressBar;
use tokio_util::task::AbortOnDropHandle;

use super::{
    MemberSink,
    error::SourceError,
    format::{self, Syntax},
    members::{Members, StopOnDrop},
    read_ahead::ReadAhead,
    validator::Identity,
};
use crate::api::{Problem, cohort_sync::Layout};

/// A source that has answered, and whose members have yet to be read.
pub struct Download {
    name: String,
    body: Box<dyn Read + Send>,
    length: Option<u64>,
    content: Content,
    reading_ahead: Option<AbortOnDropHandle<()>>,
}

/// What a body holds.
pub(super) enum Content {
    /// An export. It is `framed` if its transport tells its end from a cut.
    Export { layout: Layout, framed: bool, validator: Option<String> },
    /// The output of Postgres's `COPY`.
    Rows,
    /// Amplitude's document, which holds its own validator.
    Amplitude(Identity),
}

impl Download {
    pub(super) fn new(
        name: String,
        body: impl Read + Send + 'static,
        length: Option<u64>,
        content: Content,
    ) -> Self {
        Self { name, body: Box::new(body), length, content, reading_ahead: None }
    }

    pub(super) fn fed(
        name: String,
        read_ahead: ReadAhead,
        length: Option<u64>,
        content: Content,
    ) -> Self {
        Self {
            reading_ahead: Some(read_ahead.task),
            ..Self::new(name, read_ahead.reader, length, content)
        }
    }

    /// Pushes every member into `sink`, and advances `progress` in bytes.
    ///
    /// Returns the sink and, if the source has one, a validator for [`super::Source::open`].
    pub async fn read_into<S: MemberSink>(
        self,
        sink: S,
        progress: ProgressBar,
    ) -> Result<(S, Option<String>), Problem> {
        let name = self.name.clone();
        self.read(sink, progress).await.map_err(|error| error.into_problem(&name))
    }

    pub(super) async fn read<S: MemberSink>(
        self,
        mut sink: S,
        progress: ProgressBar,
    ) -> Result<(S, Option<String>), SourceError> {
        // The task stays with this future, so that dropping it wakes a thread that waits for bytes.
        let Self { body, length, content, reading_ahead: _task, .. } = self;
        if let Some(length) = length {
            progress.set_length(length);
        }
        let stop = StopOnDrop::default();
        let stopped = stop.flag();
        let parsing = tokio::task::spawn_blocking(move || {
            let validator =
                content.parse(progress.wrap_read(body), &mut Members::new(&mut sink, &stopped))?;
            Ok((sink, validator))
        });
        parsing.await.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(payload) => panic::resume_unwind(payload),
            Err(_) => Err(SourceError::Abandoned),
        })
    }
}

impl Content {
    fn parse(self, body: impl Read, members: &mut Members) -> Result<Option<String>, SourceError> {
        match self {
            Self::Export { layout, framed, validator } => {
                format::export(body, Syntax::of(&layout), framed, members).map(|()| validator)
            }
            Self::Rows => format::copy_text(body, members).map(|()| None),
            Self::Amplitude(identity) => {
                let modified = format::amplitude(body, members)?;
                Ok(modified.map(|modified| identity.seal(&modified.to_string())))
            }
        }
    }
}
