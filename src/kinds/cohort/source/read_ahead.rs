//! Carries bytes from a task that reads the network to a thread that parses them.

use std::{
    io::{self, Read},
    mem,
    pin::pin,
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::error::SourceError;

const BATCH: usize = 64 * 1024;
const BATCHES_AHEAD: usize = 4;

/// The end is a message of its own, so that a task that vanishes never looks like a whole body.
enum Message {
    Bytes(Bytes),
    End,
    Failed(SourceError),
}

/// A task that reads ahead, and the reader of what it has read.
pub struct ReadAhead {
    /// The blocking end.
    pub reader: AheadReader,
    /// Dropping this closes the connection, and fails the reader.
    pub task: AbortOnDropHandle<()>,
}

impl ReadAhead {
    /// Runs `produce` in a task. The body is whole only if that returns `Ok`.
    pub fn spawn<F>(produce: impl FnOnce(Outlet) -> F) -> Self
    where
        F: Future<Output = Result<(), SourceError>> + Send + 'static,
    {
        let (sender, messages) = mpsc::channel(BATCHES_AHEAD);
        let reading = CancellationToken::new();
        let producing = produce(Outlet { messages: sender.clone(), reading: reading.clone() });
        let task = tokio::spawn(async move {
            let last = producing.await.map_or_else(Message::Failed, |()| Message::End);
            // A reader that has gone has its own error to report.
            let _ = sender.send(last).await;
        });
        let reader = AheadReader { messages, reading, current: Bytes::new(), ended: false };
        Self { reader, task: AbortOnDropHandle::new(task) }
    }

    /// Reads ahead in `body`, which may stay silent for `timeout`.
    pub fn of<E: Into<SourceError> + Send>(
        body: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
        timeout: Duration,
    ) -> Self {
        Self::spawn(|outlet| async move { outlet.forward(body, timeout).await })
    }

    /// Waits for the first bytes, the end, or a failure.
    pub async fn started(mut self) -> Result<Self, SourceError> {
        let first = self.reader.messages.recv().await;
        self.reader.accept(first).map(|()| self)
    }
}

/// Where the task that reads ahead puts bytes.
pub struct Outlet {
    messages: mpsc::Sender<Message>,
    /// Fires at the first read. Until then one batch is all that is held, since a download may have to
    /// wait for a lane.
    reading: CancellationToken,
}

impl Outlet {
    /// Passes on all of `body`. Time spent waiting for the parser does not count as silence.
    pub async fn forward<E: Into<SourceError> + Send>(
        &self,
        body: impl Stream<Item = Result<Bytes, E>>,
        timeout: Duration,
    ) -> Result<(), SourceError> {
        let mut body = pin!(body);
        // Postgres sends each row by itself, which is too little to wake a thread or set a timer for.
        let mut batch = Vec::new();
        loop {
            let mut next = body.next().now_or_never();
            if next.is_none() {
                self.flush(&mut batch).await?;
                next = tokio::time::timeout(timeout, body.next()).await.ok();
            }
            let Some(bytes) = next.ok_or(SourceError::Silent(timeout))? else {
                return self.flush(&mut batch).await;
            };
            if bytes.is_err() {
                // The last bytes before a cut may say why it came.
                self.flush(&mut batch).await?;
            }
            let bytes = bytes.map_err(Into::into)?;
            for piece in bytes.chunks(BATCH) {
                if batch.len() + piece.len() > BATCH {
                    self.flush(&mut batch).await?;
                }
                batch.extend_from_slice(piece);
            }
        }
    }

    async fn flush(&self, batch: &mut Vec<u8>) -> Result<(), SourceError> {
        if batch.is_empty() {
            return Ok(());
        }
        let bytes = mem::replace(batch, Vec::with_capacity(BATCH)).into();
        self.messages.send(Message::Bytes(bytes)).await.map_err(|_| SourceError::Abandoned)?;
        self.reading.cancelled().await;
        Ok(())
    }
}

/// The blocking end of a [`ReadAhead`].
pub struct AheadReader {
    messages: mpsc::Receiver<Message>,
    reading: CancellationToken,
    current: Bytes,
    ended: bool,
}

impl AheadReader {
    fn accept(&mut self, message: Option<Message>) -> Result<(), SourceError> {
        match message.ok_or(SourceError::Abandoned)? {
            Message::Bytes(bytes) => self.current = bytes,
            Message::End => self.ended = true,
            Message::Failed(error) => return Err(error),
        }
        Ok(())
    }
}

impl Read for AheadReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() && !self.ended {
            self.reading.cancel();
            let message = self.messages.blocking_recv();
            self.accept(message).map_err(io::Error::other)?;
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

/// Waits for one answer from a source that may stay silent for `timeout`.
pub async fn within<T, E: Into<SourceError>>(
    timeout: Duration,
    answer: impl Future<Output = Result<T, E>>,
) -> Result<T, SourceError> {
    let answer = tokio::time::timeout(timeout, answer).await;
    answer.map_err(|_| SourceError::Silent(timeout))?.map_err(Into::into)
}
