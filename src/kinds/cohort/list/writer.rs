//! Writing a list, or only how it differs from another, and taking its digest on the way.

use std::{
    mem,
    sync::{Arc, mpsc},
    thread,
};

use super::{
    Digest, List, Members, Workspace,
    file::{BUFFER, HEADER, Store, encode, records},
    merge::Comparison,
    scratch::ScratchFile,
};
use crate::api::Problem;

/// Writes a list. The caller supplies distinct members in order.
pub struct Writer {
    buffer: Vec<u8>,
    count: u64,
    stage: Stage,
}

/// Hashing and writing take as long as sorting, so past one buffer they get a thread of their own.
enum Stage {
    Short(Box<Output>),
    Long(mpsc::SyncSender<Vec<u8>>, thread::JoinHandle<Result<Output, Problem>>),
    Ended,
}

struct Output {
    workspace: Workspace,
    file: Option<ScratchFile>,
    hasher: blake3::Hasher,
    /// If set, it takes the members in the file's place.
    comparison: Option<Comparison>,
}

impl Output {
    fn append(mut self, block: Vec<u8>) -> Result<Self, Problem> {
        self.hasher.update(&block);
        match &mut self.comparison {
            Some(comparison) => records(&block).try_for_each(|member| comparison.push(member))?,
            None => self.workspace.append(&mut self.file, &block)?,
        }
        Ok(self)
    }
}

impl Writer {
    /// Starts an empty list.
    pub fn new(workspace: &Workspace) -> Self {
        Self::with(workspace, None)
    }

    /// Has `fill` push the members of a version, and stores only how they differ from `base`.
    pub fn against(
        workspace: &Workspace,
        base: &List,
        fill: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<Members, Problem> {
        let mut writer = Self::with(workspace, Some(Comparison::new(workspace, base)?));
        fill(&mut writer)?;
        let Output { hasher, comparison, .. } =
            writer.join()?.append(mem::take(&mut writer.buffer))?;
        let delta = comparison.expect("it was given one above").finish()?;
        Ok(Members { base: base.clone(), delta, digest: Digest::finish(&hasher) })
    }

    fn with(workspace: &Workspace, comparison: Option<Comparison>) -> Self {
        let hasher = Digest::start(&workspace.cohort);
        let output = Output { workspace: workspace.clone(), file: None, hasher, comparison };
        Self { buffer: Vec::new(), count: 0, stage: Stage::Short(output.into()) }
    }

    /// Appends a member.
    #[inline]
    pub fn push(&mut self, member: &[u8]) -> Result<(), Problem> {
        if self.buffer.len() + HEADER + member.len() > BUFFER {
            self.pass_on()?;
        }
        encode(&mut self.buffer, member);
        self.count += 1;
        Ok(())
    }

    /// Ends the list.
    pub fn finish(mut self) -> Result<List, Problem> {
        let (mut output, last) = (self.join()?, mem::take(&mut self.buffer));
        output.hasher.update(&last);
        let store = match output.file {
            Some(mut file) => file.append(&last).map(|()| Store::File(Arc::new(file)))?,
            None => Store::Memory(last.into()),
        };
        Ok(List { store, count: self.count, digest: Digest::finish(&output.hasher) })
    }

    #[cold]
    fn pass_on(&mut self) -> Result<(), Problem> {
        if matches!(self.stage, Stage::Short(_)) {
            let (output, (blocks, to_write)) = (self.join()?, mpsc::sync_channel(4));
            let writing =
                thread::spawn(move || to_write.into_iter().try_fold(output, Output::append));
            self.stage = Stage::Long(blocks, writing);
        }
        let block = mem::replace(&mut self.buffer, Vec::with_capacity(BUFFER));
        match &self.stage {
            Stage::Long(blocks, _) if blocks.send(block).is_ok() => Ok(()),
            // The thread hangs up only when it has failed.
            _ => self.join().map(drop),
        }
    }

    fn join(&mut self) -> Result<Output, Problem> {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Short(output) => Ok(*output),
            Stage::Long(blocks, writing) => {
                drop(blocks);
                writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
            Stage::Ended => unreachable!("a writer is not used after it has failed"),
        }
    }
}

/// After a failure, its file must have gone before the next attempt needs the room.
impl Drop for Writer {
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Long(..)) {
            let _ = self.join();
        }
    }
}
