//! A connection that belongs to one client.

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::frames::{Replies, Scanner};
use crate::{
    kinds::handoff::{resp::Reply, wire::Closed},
    store::redis::Stream,
};

pub struct Dedicated {
    pub(super) stream: Box<dyn Stream>,
    pub(super) end: CancellationToken,
    input: BytesMut,
    output: Vec<u8>,
    scanner: Scanner,
    /// How many replies Redis owes.
    owed: usize,
    /// Whether the client has subscribed, after which replies cannot be counted.
    is_streaming: bool,
    /// A word that Redis will repeat in an error, once it has answered all that came before.
    end_mark: Option<String>,
}

impl Dedicated {
    pub fn new(stream: Box<dyn Stream>, end: CancellationToken) -> Self {
        let (input, output, scanner) = Default::default();
        Self { stream, end, input, output, scanner, owed: 0, is_streaming: false, end_mark: None }
    }

    pub fn queue(&mut self, request: &[u8], starts_stream: bool) {
        self.output.extend_from_slice(request);
        self.owed += 1;
        self.is_streaming |= starts_stream;
    }

    /// Redis reads all that it is sent, whether or not its replies are read, so this cannot wait on those.
    pub async fn flush(&mut self) -> Result<(), Closed> {
        let written = self.stream.write_all(&std::mem::take(&mut self.output)).await;
        written.and(self.stream.flush().await).map_err(|_| Closed(None))
    }

    /// Waits for more bytes. It can be cancelled.
    pub async fn read(&mut self) -> Result<(), Closed> {
        self.input.reserve(if self.scanner.is_between_replies() { 1 << 10 } else { 64 << 10 });
        let read = self.end.run_until_cancelled(self.stream.read_buf(&mut self.input)).await;
        read.and_then(Result::ok).filter(|count| *count > 0).map(drop).ok_or(Closed(None))
    }

    /// What has been read, which may end in the middle of a reply.
    pub fn take(&mut self) -> Result<Replies, Closed> {
        let mut replies = Replies::default();
        while let (length @ 1.., ended) = self.scanner.advance(&self.input)? {
            let piece = &self.input[..length];
            let is_end_mark = |mark: &mut String| {
                ended == Some(b'-') && memchr::memmem::find(piece, mark.as_bytes()).is_some()
            };
            if self.end_mark.take_if(is_end_mark).is_some() {
                self.owed = 0;
            } else {
                replies.add(piece, self.scanner.denial.take());
                // A push answers no command.
                self.owed -= usize::from(
                    !self.is_streaming && self.owed > 0 && ended.is_some_and(|mark| mark != b'>'),
                );
            }
            self.input.advance(length);
        }
        Ok(replies)
    }

    /// Makes [`Self::is_owed`] right for a client that has subscribed. No ACL or mode keeps Redis from
    /// answering an unknown command.
    pub async fn mark_end_of_stream(&mut self) -> Result<(), Closed> {
        if self.is_streaming && self.owed > 0 {
            let mark = self.end_mark.insert(format!("weir-{}", uuid::Uuid::new_v4().simple()));
            self.output.extend(Reply::command(&[mark.as_bytes()]));
            self.flush().await?;
        }
        Ok(())
    }

    /// Whether Redis owes a reply, or the rest of one.
    pub fn is_owed(&self) -> bool {
        self.owed > 0 || !self.scanner.is_between_replies()
    }

    /// Runs a command while nothing is owed, and returns its error if it has one. Pushes go to `pushes`.
    pub async fn ask(
        &mut self,
        request: &[u8],
        pushes: &mut Vec<u8>,
    ) -> Result<Result<(), String>, Closed> {
        if self.is_streaming {
            return Err(Closed(Some(
                "a connection that has subscribed cannot send that through the gateway",
            )));
        }
        self.output.extend_from_slice(request);
        self.flush().await?;
        let mut reply = Vec::new();
        loop {
            let (length, ended) = self.scanner.advance(&self.input)?;
            reply.extend_from_slice(&self.input.split_to(length));
            match ended {
                None => self.read().await?,
                Some(b'>') => pushes.append(&mut reply),
                Some(b'-') => {
                    return Ok(Err(String::from_utf8_lossy(&reply[1..]).trim_end().into()));
                }
                Some(_) => return Ok(Ok(())),
            }
        }
    }

    pub async fn stop_sending(&mut self) {
        let _ = self.stream.shutdown().await;
    }
}
