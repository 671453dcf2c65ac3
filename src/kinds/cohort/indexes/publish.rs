//! Writing a change to both indexes, a chunk at a time.

use futures::{TryStreamExt, stream};
use indicatif::ProgressBar;

use super::{Direction, Indexes, LINK, MEND, disturbed};
use crate::{
    api::Problem,
    kinds::cohort::list::{Change, Chunk, List},
    store::{lease::FencedScript, redis::WhenFull},
};

static COMMIT: FencedScript = FencedScript::new(WhenFull::Run, include_str!("commit.lua"));
static STAGE: FencedScript = FencedScript::new(WhenFull::Refuse, include_str!("stage.lua"));
static SWAP: FencedScript = FencedScript::new(WhenFull::Run, include_str!("swap.lua"));

/// Enough that Redis never waits for the worker.
const CHUNKS_IN_FLIGHT: usize = 4;

impl Indexes<'_> {
    /// Applies `change` to the live set. A member of both versions is never touched.
    pub async fn publish_incrementally(
        &self,
        change: &Change,
        progress: &ProgressBar,
    ) -> Result<(), Problem> {
        for (direction, members) in passes(change) {
            each_chunk(members, progress, |number, chunk| async move {
                let intent = self.write_intent_and_reverse(direction, number, &chunk).await?;
                let keys = [self.keys.set.as_bytes(), self.keys.intents.as_bytes()];
                self.lease.write(&COMMIT, &keys, (direction.verb(), intent, chunk.members())).await
            })
            .await?;
        }
        Ok(())
    }

    /// Stages `version`, writes the reverse entries of `change`, and swaps the live set in one step.
    pub async fn publish_atomically(
        &self,
        version: &List,
        change: &Change,
        progress: &ProgressBar,
    ) -> Result<(), Problem> {
        let published = self.stage_and_swap(version, change, progress).await;
        if published.is_err() {
            // If this fails too, the next holder does it.
            let _ = self.finish_interrupted().await;
        }
        published
    }

    /// Writes the reverse entry of each of `members`, which are in the live set and so need no intent.
    pub async fn relink(&self, members: &List, progress: &ProgressBar) -> Result<(), Problem> {
        each_chunk(members, progress, |_, chunk| async move {
            self.write_reverse(&LINK, Direction::In, &chunk.members()).await
        })
        .await
    }

    async fn stage_and_swap(
        &self,
        version: &List,
        change: &Change,
        progress: &ProgressBar,
    ) -> Result<(), Problem> {
        let keys = [&self.keys.set, &self.keys.staged, &self.keys.intents, &self.keys.retired]
            .map(String::as_bytes);
        each_chunk(version, progress, |_, chunk| async move {
            self.lease.write(&STAGE, &[self.keys.staged.as_bytes()], chunk.members()).await
        })
        .await?;
        for (direction, members) in passes(change) {
            each_chunk(members, progress, |number, chunk| async move {
                self.write_intent_and_reverse(direction, number, &chunk).await.map(drop)
            })
            .await?;
        }
        match self.lease.write(&SWAP, &keys, version.count).await? {
            true => Ok(()),
            false => Err(disturbed(
                "The staged set lost members, perhaps to eviction, and was not published",
            )),
        }
    }

    /// Returns the name of the intent.
    async fn write_intent_and_reverse(
        &self,
        direction: Direction,
        number: u64,
        chunk: &Chunk,
    ) -> Result<String, Problem> {
        let intent = format!("{}-{number}", direction.verb());
        self.set_intent(&intent, Some(chunk)).await?;
        let script = if direction == Direction::In { &LINK } else { &MEND };
        self.write_reverse(script, direction, &chunk.members()).await?;
        Ok(intent)
    }
}

/// Removals go first, so that a Redis near its limit has room for the rest.
fn passes(change: &Change) -> [(Direction, &List); 2] {
    [(Direction::Out, &change.removed), (Direction::In, &change.added)]
}

/// Runs `work` on each chunk of `list` and its number, several at a time.
pub async fn each_chunk<F: Future<Output = Result<(), Problem>>>(
    list: &List,
    progress: &ProgressBar,
    work: impl Fn(u64, Chunk) -> F,
) -> Result<(), Problem> {
    let mut reader = list.reader();
    // The file was just written or read, so these small reads come from the page cache.
    let chunks = std::iter::from_fn(|| {
        reader.next_chunk().map(|chunk| (chunk.count() > 0).then_some(chunk)).transpose()
    });
    let numbered = chunks.zip(0..).map(|(chunk, number)| chunk.map(|chunk| (number, chunk)));
    stream::iter(numbered)
        .try_for_each_concurrent(CHUNKS_IN_FLIGHT, |(number, chunk)| {
            progress.inc(chunk.count() as u64);
            work(number, chunk)
        })
        .await
}
