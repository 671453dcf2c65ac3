//! Reading a batch. The sink is checked, pages are fetched and rows are parsed all at once.

use std::ops::Range;

use tokio::sync::mpsc;

use super::Flusher;
use crate::{
    api::Problem,
    kinds::flush::{
        buffer::Row,
        screen::{Screen, Screened, Selection},
        sink::{Body, Table},
    },
};

/// How many pages may be fetched ahead of the parser.
const PAGES_AHEAD: usize = 8;

/// A batch, and the table as it was when its rows were judged.
pub struct Read {
    pub table: Table,
    pub body: Body,
    pub screened: Screened,
}

impl Flusher {
    /// Reads rows from the start of `positions`, until the batch is full.
    pub(super) async fn read(
        &mut self,
        mut positions: Range<u64>,
        selection: Selection,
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
        let parse = async move {
            let table = context.sink.inspect().await?;
            let count_by = context.config.notify.as_ref().and_then(|it| it.count_by.clone());
            let mut screen = Screen::new(table.encoder(), selection, count_by);
            let (body, screened) = off_the_runtime(move || {
                while pages.blocking_recv().is_some_and(|page| screen.take(page)) {}
                drop(pages);
                screen.finish()
            })
            .await;
            Ok(Read { table, body, screened })
        };
        tokio::try_join!(fetch, parse).map(|((), read)| read)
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
