//! A client's socket. It is read even while a pop blocks or a reply is written, so that a client that has
//! gone is noticed at once, and what one sends ahead is kept.

use std::{
    future::poll_fn,
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, Semaphore},
};

use super::{parse::Name, resp};

/// What a client may have sent and not had answered, before and after its login.
pub const STRANGER_BYTES: usize = 8 << 10;
pub const CLIENT_BYTES: usize = 16 << 20;
/// What all clients together may have, beyond what each may have before it logs in.
pub const SHARED_BYTES: usize = 256 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// The connection is of no more use. With a cause, the client is told that first.
pub struct Closed(pub Option<&'static str>);

pub struct Wire<S> {
    stream: S,
    input: BytesMut,
    /// How many bytes have been taken as requests.
    consumed: u64,
    pub limit: usize,
    shared: Arc<Semaphore>,
    borrowed: Option<OwnedSemaphorePermit>,
}

/// A whole request.
pub struct Request {
    pub bytes: Bytes,
    words: Vec<Range<usize>>,
    /// How many bytes came before it.
    pub start: u64,
}

impl Request {
    pub fn words(&self) -> Vec<&[u8]> {
        words_in(&self.bytes, &self.words)
    }
}

fn words_in<'a>(bytes: &'a [u8], words: &[Range<usize>]) -> Vec<&'a [u8]> {
    words.iter().map(|word| &bytes[word.clone()]).collect()
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    pub fn new(stream: S, shared: Arc<Semaphore>) -> Self {
        Self {
            stream,
            input: BytesMut::new(),
            consumed: 0,
            limit: STRANGER_BYTES,
            shared,
            borrowed: None,
        }
    }

    pub async fn receive(&mut self) -> Result<Request, Closed> {
        loop {
            match self.buffered()? {
                Some(received) => return Ok(received),
                None => poll_fn(|context| self.poll_read(context)).await?,
            }
        }
    }

    /// The next request, if it has come whole.
    pub fn buffered(&mut self) -> Result<Option<Request>, Closed> {
        self.buffered_if(|_| true)
    }

    /// The same, if its words are `wanted`.
    pub fn buffered_if(
        &mut self,
        wanted: impl Fn(&[&[u8]]) -> bool,
    ) -> Result<Option<Request>, Closed> {
        while let Some(resp::Request { words, length }) =
            resp::parse(&self.input, self.limit).map_err(|cause| Closed(Some(cause)))?
        {
            if !words.is_empty() && !wanted(&words_in(&self.input, &words)) {
                break;
            }
            let (bytes, start) = (self.input.split_to(length).freeze(), self.consumed);
            self.consumed += length as u64;
            if self.input.len() < STRANGER_BYTES / 2 && self.borrowed.take().is_some() {
                self.input = self.input[..].into();
            }
            if !words.is_empty() {
                return Ok(Some(Request { bytes, words, start }));
            }
        }
        Ok(None)
    }

    /// Whether a pop is among the requests that have come and not been taken.
    pub fn has_pop_waiting(&self) -> bool {
        let mut rest = &self.input[..];
        while let Ok(Some(request)) = resp::parse(rest, self.limit) {
            if request.words.first().is_some_and(|name| Name::of(&rest[name.clone()]).is_pop()) {
                return true;
            }
            rest = &rest[request.length..];
        }
        false
    }

    /// Waits until the client has gone.
    pub async fn closed(&mut self) -> Closed {
        poll_fn(|context| self.poll_closed(context)).await
    }

    /// Writes `reply`, and returns how many bytes had come from the client when the last of it went.
    pub async fn send(&mut self, mut reply: &[u8]) -> Result<u64, Closed> {
        let mut received = 0;
        let write = poll_fn(|context| {
            while !reply.is_empty() {
                if let Poll::Ready(closed) = self.poll_closed(context) {
                    return Poll::Ready(Err(closed));
                }
                received = self.consumed + self.input.len() as u64;
                match ready!(Pin::new(&mut self.stream).poll_write(context, reply)) {
                    Ok(written @ 1..) => reply = &reply[written..],
                    _ => return Poll::Ready(Err(Closed(None))),
                }
            }
            Pin::new(&mut self.stream).poll_flush(context).map_err(|_| Closed(None))
        });
        // Part of a reply may have gone, so no error can follow it.
        let sent = tokio::time::timeout(WRITE_TIMEOUT, write).await.ok().and_then(Result::ok);
        sent.map(|()| received).ok_or(Closed(None))
    }

    /// Writes a reply that holds no element. A client that has only stopped sending still gets it, and one
    /// that sends too much ahead is made to wait.
    pub async fn relay(&mut self, mut reply: &[u8]) -> Result<(), Closed> {
        let write = poll_fn(|context| {
            while !reply.is_empty() {
                match Pin::new(&mut self.stream).poll_write(context, reply) {
                    Poll::Ready(Ok(written @ 1..)) => reply = &reply[written..],
                    Poll::Ready(_) => return Poll::Ready(Err(Closed(None))),
                    Poll::Pending => {
                        // It may not read until it has sent a whole pipeline.
                        while self.input.len() < self.limit
                            && matches!(self.poll_read(context), Poll::Ready(Ok(())))
                        {
                        }
                        return Poll::Pending;
                    }
                }
            }
            Pin::new(&mut self.stream).poll_flush(context).map_err(|_| Closed(None))
        });
        tokio::time::timeout(WRITE_TIMEOUT, write).await.unwrap_or(Err(Closed(None)))
    }

    /// Says why the connection ends, if the client is reading.
    pub async fn farewell(mut self, reply: &[u8]) {
        use tokio::io::AsyncWriteExt;
        let say = async { self.stream.write_all(reply).await.and(self.stream.shutdown().await) };
        let _ = tokio::time::timeout(Duration::from_secs(1), say).await;
    }

    fn poll_closed(&mut self, context: &mut Context) -> Poll<Closed> {
        loop {
            if let Err(closed) = ready!(self.poll_read(context)) {
                return Poll::Ready(closed);
            }
        }
    }

    fn poll_read(&mut self, context: &mut Context) -> Poll<Result<(), Closed>> {
        let length = self.input.len();
        if length > self.limit + STRANGER_BYTES {
            return Poll::Ready(Err(Closed(Some("too much was sent ahead of a reply"))));
        }
        if self.input.capacity() - length < 64 {
            // A small request takes little room, and a large one few reads.
            let more = (8 * length).clamp(512, length.max(128 << 10));
            if length >= STRANGER_BYTES && !self.borrow(length + more) {
                return Poll::Ready(Err(Closed(Some(
                    "the gateway has no room for large requests just now",
                ))));
            }
            self.input.reserve(more);
        }
        let read = ready!(tokio_util::io::poll_read_buf(
            Pin::new(&mut self.stream),
            context,
            &mut self.input
        ));
        Poll::Ready(read.ok().filter(|count| *count > 0).map(drop).ok_or(Closed(None)))
    }

    fn borrow(&mut self, bytes: usize) -> bool {
        self.borrowed = None;
        self.borrowed = self.shared.clone().try_acquire_many_owned(bytes as u32).ok();
        self.borrowed.is_some()
    }
}
