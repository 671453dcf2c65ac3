//! Reading a batch. The sink is checked, pages are fetched and rows are parsed all at once.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::Flusher;
use crate::{
    api::Problem,
    kinds::flush::{
        buffer::Row,
        screen::{Screen, Screened, Selection},
        sink::{Body, Encoder, Table},
    },
};

/// How many pages may be fetched ahead of the parser.
const PAGES_AHEAD: usize = 8;

/// A batch, and the table as it was while that was read.
pub struct Read {
    pub table: Table,
    pub body: Body,
    pub screened: Screened,
    /// Whether its rows were judged by an earlier table than this, and so must be read again.
    pub is_stale: bool,
}

/// An empty batch for the table as it was a moment ago.
pub struct Prepared {
    schema: String,
    encoder: Encoder,
    made: Instant,
}

impl Prepared {
    pub fn of(table: &Table) -> Self {
        Self {
            schema: table.attempt().schema.clone(),
            encoder: table.encoder(),
            made: Instant::now(),
        }
    }

    /// A server's settings can change with no change to the schema.
    pub fn is_fresh(&self) -> bool {
        self.made.elapsed() < Duration::from_secs(1)
    }
}

impl Flusher {
    /// Reads rows from the start of `positions`, until the batch is full. With a `prepared` batch, parsing does
    /// not wait for the check of the sink.
    pub(super) async fn read(
        &mut self,
        mut positions: Range<u64>,
        selection: Selection,
        prepared: Option<Prepared>,
    ) -> Result<Read, Problem> {
        let (sender, mut pages) = mpsc::channel::<Vec<Row>>(PAGES_AHEAD);
        let (context, buffer, mut bytes_left) =
            (&self.context, &mut self.buffer, selection.max_bytes());
        let fetch = async move {
            while !positions.is_empty() && bytes_left > 0 {
                let Ok(slot) = sender.reserve().await else { break };
                let page = buffer.read_page(positions.clone()).await?;
                positions.start += page.len() as u64;
                bytes_left = bytes_left.saturating_sub(page.iter().map(Row::size).sum());
                slot.send(page);
            }
            Ok(())
        };
        let count_by = context.config.notify.as_ref().and_then(|it| it.count_by.clone());
        let parse = |encoder| {
            let mut screen = Screen::new(encoder, selection, count_by);
            off_the_runtime(move || {
                while pages.blocking_recv().is_some_and(|page| screen.take(page)) {}
                drop(pages);
                screen.finish()
            })
        };
        let judge = async move {
            let Some(Prepared { schema, encoder, .. }) = prepared else {
                let table = context.sink.inspect().await?;
                let (body, screened) = parse(table.encoder()).await;
                return Ok(Read { table, body, screened, is_stale: false });
            };
            let (table, (body, screened)) = tokio::join!(context.sink.inspect(), parse(encoder));
            let table = table?;
            Ok(Read { is_stale: table.attempt().schema != schema, table, body, screened })
        };
        tokio::try_join!(fetch, judge).map(|((), read)| read)
    }
}

/// Runs `work` on a thread that may block.
async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}
