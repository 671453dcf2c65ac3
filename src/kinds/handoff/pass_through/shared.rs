//! A connection that carries many clients' commands. Each gets its replies by their place in line.

use std::{sync::Arc, time::Duration};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf},
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    Dedicated,
    frames::{Replies, Scanner},
};
use crate::{kinds::handoff::wire::Closed, store::redis::Stream};

/// A connection that owes a reply and stays silent for so long is given up.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// What each client's replies may take without counting against the gateway's buffers.
const FREE_BYTES: usize = 64 << 10;

struct Batch {
    requests: Vec<u8>,
    awaited: Awaited,
}

struct Awaited {
    count: usize,
    done: oneshot::Sender<Result<Replies, Closed>>,
}

/// A handle on the connection, which closes once the last is dropped and its replies have come.
#[derive(Clone)]
pub struct Shared {
    batches: mpsc::UnboundedSender<Batch>,
    /// Cancelled once the server has turned out to be a replica. A new connection may lead to the master.
    retired: CancellationToken,
}

impl Shared {
    pub fn start(Dedicated { stream, end, .. }: Dedicated, buffers: Arc<Semaphore>) -> Self {
        let ((batches, unsent), (sent, awaited)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((reader, writer), retired) = (tokio::io::split(stream), CancellationToken::new());
        let replies = Receiver {
            reader,
            input: BytesMut::new(),
            scanner: Scanner::default(),
            buffers,
            retired: retired.clone(),
        };
        let serve =
            async move { tokio::try_join!(send(writer, unsent, sent), replies.run(awaited)) };
        tokio::spawn(end.run_until_cancelled_owned(serve));
        Self { batches, retired }
    }

    pub fn is_open(&self) -> bool {
        !self.batches.is_closed() && !self.retired.is_cancelled()
    }

    /// If the connection breaks, the client's is closed too, and it is unknown what ran.
    pub async fn run(self, requests: Vec<u8>, count: usize) -> Result<Replies, Closed> {
        let (done, replies) = oneshot::channel();
        let _ = self.batches.send(Batch { requests, awaited: Awaited { count, done } });
        replies.await.unwrap_or(Err(Closed(None)))
    }
}

async fn send(
    mut writer: WriteHalf<Box<dyn Stream>>,
    mut unsent: mpsc::UnboundedReceiver<Batch>,
    sent: mpsc::UnboundedSender<Awaited>,
) -> Result<(), ()> {
    let mut batches = Vec::new();
    while unsent.recv_many(&mut batches, 256).await > 0 {
        let mut output = Vec::with_capacity(batches.iter().map(|batch| batch.requests.len()).sum());
        for Batch { requests, awaited } in batches.drain(..) {
            output.extend(requests);
            sent.send(awaited).map_err(drop)?;
        }
        writer.write_all(&output).await.and(writer.flush().await).map_err(drop)?;
    }
    Ok(())
}

struct Receiver {
    reader: ReadHalf<Box<dyn Stream>>,
    input: BytesMut,
    scanner: Scanner,
    buffers: Arc<Semaphore>,
    retired: CancellationToken,
}

impl Receiver {
    async fn run(mut self, mut awaited: mpsc::UnboundedReceiver<Awaited>) -> Result<(), ()> {
        loop {
            let Awaited { count, done } = match awaited.try_recv() {
                Ok(next) => next,
                // Nobody has asked for these bytes, so no later reply could be trusted to be the right one.
                Err(_) if !self.input.is_empty() => return Err(()),
                Err(_) => tokio::select! {
                    biased;
                    next = awaited.recv() => next.ok_or(())?,
                    read = self.read() => { read?; continue }
                },
            };
            let replies = self.collect(count).await?;
            let _ = done.send(
                replies.ok_or(Closed(Some("the gateway has no room for large replies just now"))),
            );
        }
    }

    /// The next `count` replies, or None if there is no room for them.
    async fn collect(&mut self, mut count: usize) -> Result<Option<Replies>, ()> {
        let mut replies = Some(Replies::default());
        while count > 0 {
            let (length, ended) = self.scanner.advance(&self.input).map_err(drop)?;
            if ended == Some(b'-') && self.input.starts_with(b"-READONLY") {
                self.retired.cancel();
            }
            replies = replies.and_then(|replies| self.with_room(replies, length));
            let denial = self.scanner.denial.take();
            if let Some(replies) = &mut replies {
                replies.add(&self.input[..length], denial);
            }
            self.input.advance(length);
            match ended {
                Some(b'>') => return Err(()),
                Some(_) => count -= 1,
                None => timeout(SILENCE_LIMIT, self.read()).await.map_err(drop)??,
            }
        }
        Ok(replies)
    }

    fn with_room(&self, mut replies: Replies, more: usize) -> Option<Replies> {
        if replies.bytes.len() + more > FREE_BYTES {
            let room = self.buffers.clone().try_acquire_many_owned(more as u32).ok()?;
            match &mut replies.room {
                Some(held) => held.merge(room),
                none => *none = Some(room),
            }
        }
        Some(replies)
    }

    async fn read(&mut self) -> Result<(), ()> {
        self.input.reserve(FREE_BYTES);
        self.reader
            .read_buf(&mut self.input)
            .await
            .ok()
            .filter(|count| *count > 0)
            .map(drop)
            .ok_or(())
    }
}
