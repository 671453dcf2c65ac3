//! Writing a change to both indexes, a chunk at a time.

use futures::{TryStreamExt, stream};
use indicatif::ProgressBar;
use redis::cluster_routing::Slot;

use super::{Direction, Indexes, LINK, MEND, disturbed};
use crate::{
    api::Problem,
    kinds::cohort::list::{Change, Chunk, List, Workspace, regroup},
    store::{lease::FencedScript, redis::WhenFull},
};

static ADD: FencedScript = with_history!(Refuse, "link.lua", "apply.lua");
static REMOVE: FencedScript = with_history!(Run, "link.lua", "apply.lua");
static COMMIT: FencedScript = with_history!(Run, "commit.lua");
static STAGE: FencedScript = FencedScript::new(WhenFull::Refuse, include_str!("stage.lua"));
static SWAP: FencedScript = with_history!(Run, "swap.lua");

/// Enough that Redis never waits for the worker.
const CHUNKS_IN_FLIGHT: usize = 4;
/// A Cluster has 16,384 slots, so fewer members than this seldom share one.
const WORTH_GROUPING: u64 = 20_000;

impl Indexes<'_> {
    /// `members` in the best order for writing their reverse entries. On a Cluster one script can
    /// take all the keys of a slot.
    pub async fn in_writing_order(
        &self,
        members: List,
        workspace: &Workspace,
    ) -> Result<List, Problem> {
        if !self.redis().is_cluster() || members.count < WORTH_GROUPING {
            return Ok(members);
        }
        let template = self.shared.memberships.clone();
        workspace
            .run(move |it| regroup(it, &members, |member| Slot::for_key(template.key(member))))
            .await
    }

    /// Applies `change` to the live set. A member of both versions is never touched.
    pub async fn publish_incrementally(
        &self,
        change: &Change,
        progress: &ProgressBar,
    ) -> Result<(), Problem> {
        for (direction, members) in passes(change) {
            each_chunk(members, progress, |number, chunk| async move {
                if !self.redis().is_cluster() {
                    return self.write_both(direction, &chunk).await;
                }
                let intent = self.write_intent_and_reverse(direction, number, &chunk).await?;
                let args = (direction.verb(), intent, chunk.members());
                self.write_logged(&COMMIT, &[self.keys.intents.as_bytes()], args).await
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
        .map(drop)
    }

    async fn stage_and_swap(
        &self,
        version: &List,
        change: &Change,
        progress: &ProgressBar,
    ) -> Result<(), Problem> {
        each_chunk(version, progress, |_, chunk| async move {
            self.lease.write(&STAGE, &[self.keys.staged.as_bytes()], chunk.members()).await
        })
        .await?;
        let mut chunks = Vec::new();
        for (direction, members) in passes(change) {
            let written = each_chunk(members, progress, |number, chunk| async move {
                self.write_intent_and_reverse(direction, number, &chunk).await.map(drop)
            });
            chunks.push(written.await?);
        }
        let keys = [&self.keys.staged, &self.keys.intents, &self.keys.retired, &self.keys.unlogged];
        match self.write_logged(&SWAP, &keys.map(String::as_bytes), (version.count, chunks)).await?
        {
            true => self.log_swapped().await,
            false => Err(disturbed(
                "The staged set lost members, perhaps to eviction, and was not published",
            )),
        }
    }

    /// One server can change both indexes in one script.
    async fn write_both(&self, direction: Direction, chunk: &Chunk) -> Result<(), Problem> {
        let template = &self.shared.memberships;
        let keys: Vec<_> = chunk.members().iter().map(|member| template.key(member)).collect();
        let script = if direction == Direction::In { &ADD } else { &REMOVE };
        let args = (direction.verb(), self.id, template.margins());
        self.write_logged(script, &Vec::from_iter(keys.iter().map(Vec::as_slice)), args).await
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

/// Runs `work` on each chunk of `list` and its number, several at a time. Returns how many there were.
pub async fn each_chunk<F: Future<Output = Result<(), Problem>>>(
    list: &List,
    progress: &ProgressBar,
    work: impl Fn(u64, Chunk) -> F,
) -> Result<u64, Problem> {
    let mut reader = list.reader();
    // The file was just written or read, so these small reads come from the page cache.
    let chunks = std::iter::from_fn(|| {
        reader.next_chunk().map(|chunk| (chunk.count() > 0).then_some(chunk)).transpose()
    });
    let mut count = 0;
    stream::iter(chunks)
        .try_for_each_concurrent(CHUNKS_IN_FLIGHT, |chunk| {
            progress.inc(chunk.count() as u64);
            count += 1;
            work(count - 1, chunk)
        })
        .await?;
    Ok(count)
}
