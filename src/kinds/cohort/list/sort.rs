//! Turns members in any order, repeats included, into a [`List`], in bounded memory.
//!
//! Members are dealt into 256 partitions by the first byte of their hash. A partition's buffer spills
//! when it fills. Each partition is then sorted alone, or, if it is too big for that, dealt again by
//! the next byte.

use std::{collections::HashMap, hash::Hash};

use tokio::sync::OwnedSemaphorePermit;

use super::{
    List, Members, Workspace, Writer,
    file::{HEADER, decode, encode, records},
    hash,
    scratch::ScratchFile,
};
use crate::{api::Problem, kinds::cohort::source::MemberSink};

const PARTITIONS: usize = 256;
/// A spilled block ends with the place of the one before it, so memory holds only the last place.
const LINK: usize = 12;
/// So many partitions share a spill file. Each file goes once it is drained, and the list takes its room.
const PER_FILE: usize = 32;

/// Collects members. See the module's description.
pub struct Sorter {
    workspace: Workspace,
    /// Which byte of the hash picks the partition.
    depth: u32,
    budget: usize,
    loan: Option<OwnedSemaphorePermit>,
    partitions: Vec<Partition>,
    spills: [Option<ScratchFile>; PARTITIONS / PER_FILE],
}

#[derive(Default)]
struct Partition {
    buffer: Vec<u8>,
    /// The hash and the offset in `buffer` of the newest member.
    newest: (u64, usize),
    /// The offset and the length of the newest spilled block. A length of 0 means none.
    last_block: (u64, u32),
    bytes: usize,
    count: usize,
}

/// One member of the partition being sorted: the next 32 bits of its hash, and then its offset.
type Entry = u64;

impl MemberSink for Sorter {
    #[inline]
    fn push(&mut self, member: &[u8]) -> Result<(), Problem> {
        let hash = hash(member);
        let index = (hash << (8 * self.depth) >> 56) as usize;
        let partition = &self.partitions[index];
        // Dealing again cannot split a member that repeats a million times, but does bring it together.
        if partition.newest.0 == hash
            && decode(&partition.buffer[partition.newest.1..]) == Some(member)
        {
            return Ok(());
        }
        let needed = HEADER + member.len() + LINK;
        if partition.buffer.len() + needed > partition.buffer.capacity() {
            self.make_room(index, needed)?;
        }
        let partition = &mut self.partitions[index];
        partition.newest = (hash, partition.buffer.len());
        partition.bytes += HEADER + member.len();
        partition.count += 1;
        encode(&mut partition.buffer, member);
        Ok(())
    }
}

impl Sorter {
    /// A sorter with no members yet.
    pub fn new(workspace: &Workspace) -> Self {
        Self::at_depth(workspace, 0, workspace.memory.floor)
    }

    fn at_depth(workspace: &Workspace, depth: u32, budget: usize) -> Self {
        let partitions = (0..PARTITIONS).map(|_| Partition::default()).collect();
        let spills = Default::default();
        Self { workspace: workspace.clone(), depth, budget, loan: None, partitions, spills }
    }

    /// Sorts what was pushed.
    pub fn finish(mut self, workspace: &Workspace) -> Result<List, Problem> {
        self.workspace = workspace.clone();
        let mut list = Writer::new(workspace);
        self.drain_into(&mut list)?;
        list.finish()
    }

    /// Sorts what was pushed. Given a `similar` version, it shares that one's base.
    pub fn finish_like(
        mut self,
        workspace: &Workspace,
        similar: Option<&Members>,
    ) -> Result<Members, Problem> {
        match similar.map(|version| &version.base).filter(|base| base.count > 0) {
            Some(base) => {
                self.workspace = workspace.clone();
                Writer::against(workspace, base, |writer| self.drain_into(writer))
            }
            None => Ok(Members::of(workspace, self.finish(workspace)?)),
        }
    }

    #[cold]
    fn make_room(&mut self, index: usize, needed: usize) -> Result<(), Problem> {
        let wanted = self.partitions[index].buffer.len() + needed;
        if wanted > self.block_size() && self.depth == 0 && self.loan.is_none() {
            self.loan = self.workspace.memory.borrow();
            self.budget += self.loan.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        }
        let block_size = self.block_size();
        if wanted > block_size {
            self.spill(index)?;
        }
        let buffer = &mut self.partitions[index].buffer;
        if buffer.len() + needed > buffer.capacity() {
            let capacity = (buffer.capacity() * 4).min(block_size).max(buffer.len() + needed);
            buffer.reserve_exact(capacity - buffer.len());
        }
        Ok(())
    }

    /// Buffers take half of the budget, and the partition being sorted the other half.
    fn block_size(&self) -> usize {
        self.budget / 2 / PARTITIONS
    }

    fn spill(&mut self, index: usize) -> Result<(), Problem> {
        let Partition { buffer, last_block, newest, .. } = &mut self.partitions[index];
        if !buffer.is_empty() {
            let file = &mut self.spills[index / PER_FILE];
            buffer.extend(last_block.0.to_le_bytes().into_iter().chain(last_block.1.to_le_bytes()));
            *last_block = (file.as_ref().map_or(0, ScratchFile::len), buffer.len() as u32);
            self.workspace.append(file, buffer)?;
            buffer.clear();
            *newest = (0, 0);
        }
        Ok(())
    }

    fn drain_into(mut self, list: &mut Writer) -> Result<(), Problem> {
        let (budget, deepest) = (self.budget, self.depth == 7);
        let fits = |partition: &Partition| {
            let needed = partition.bytes + partition.count * size_of::<Entry>();
            needed <= (budget / 2).min(u32::MAX as usize) || partition.count == 1 || deepest
        };
        if !self.partitions.iter().all(fits) {
            // The sorter for the next byte needs the memory that these buffers hold.
            for index in 0..PARTITIONS {
                self.spill(index)?;
                self.partitions[index].buffer = Vec::new();
            }
        }
        let (mut bytes, mut entries) = (Vec::new(), Vec::new());
        let mut file = None;
        for (index, partition) in std::mem::take(&mut self.partitions).into_iter().enumerate() {
            if index.is_multiple_of(PER_FILE) {
                file = self.spills[index / PER_FILE].take();
            }
            if fits(&partition) {
                bytes.clear();
                bytes.reserve_exact(partition.bytes);
                partition.read_back(file.as_ref(), |block| {
                    bytes.extend_from_slice(block);
                    Ok(())
                })?;
                entries.clear();
                entries.reserve_exact(partition.count);
                write_sorted(&bytes, self.depth, &mut entries, list)?;
            } else {
                (bytes, entries) = Default::default();
                let mut finer = Self::at_depth(&self.workspace, self.depth + 1, budget);
                partition.read_back(file.as_ref(), |block| {
                    records(block).try_for_each(|member| finer.push(member))
                })?;
                finer.drain_into(list)?;
            }
        }
        Ok(())
    }
}

impl Partition {
    fn read_back(
        &self,
        file: Option<&ScratchFile>,
        mut take: impl FnMut(&[u8]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        take(&self.buffer)?;
        let (mut offset, mut length) = self.last_block;
        let mut block = Vec::new();
        while let Some(spill) = file.filter(|_| length > 0) {
            block.resize(length as usize, 0);
            spill.read_at(&mut block, offset)?;
            let (members, &[place @ .., a, b, c, d]) =
                block.split_last_chunk::<LINK>().expect("a block ends with a link");
            (offset, length) = (u64::from_le_bytes(place), u32::from_le_bytes([a, b, c, d]));
            take(members)?;
        }
        Ok(())
    }
}

/// Writes the members of one partition at `depth`. `entries` is empty room to sort in.
fn write_sorted(
    bytes: &[u8],
    depth: u32,
    entries: &mut Vec<Entry>,
    list: &mut Writer,
) -> Result<(), Problem> {
    let member = |entry: &Entry| decode(&bytes[*entry as u32 as usize..]).unwrap_or_default();
    let mut offset = 0;
    for member in records(bytes) {
        let place = u32::try_from(offset).expect("a partition that fits is below 4 GiB");
        entries.push(hash(member) << (8 * depth) << 8 >> 32 << 32 | u64::from(place));
        offset += HEADER + member.len();
    }
    entries.sort_unstable();
    for tied in entries.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
        if let [only] = tied {
            list.push(member(only))?;
            continue;
        }
        tied.sort_unstable_by_key(|entry| (hash(member(entry)), member(entry)));
        for repeats in tied.chunk_by(|a, b| member(a) == member(b)) {
            list.push(member(&repeats[0]))?;
        }
    }
    Ok(())
}

/// The members of `list`, with those that have the same `key` brought together as far as memory
/// allows. The result is out of order, so it is good only for reading in chunks.
pub fn regroup<Key: Hash + Eq>(
    workspace: &Workspace,
    list: &List,
    mut key: impl FnMut(&[u8]) -> Key,
) -> Result<List, Problem> {
    let loan = workspace.memory.borrow();
    // A buffer that grows may be half empty.
    let room =
        (workspace.memory.floor + loan.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)) / 2;
    let (mut groups, mut held) = (HashMap::<Key, Vec<u8>>::new(), 0);
    let mut regrouped = Writer::new(workspace);
    let mut flush = |groups: &mut HashMap<Key, Vec<u8>>| {
        groups
            .drain()
            .try_for_each(|(_, group)| records(&group).try_for_each(|it| regrouped.push(it)))
    };
    list.for_each(|member| {
        encode(groups.entry(key(member)).or_default(), member);
        held += HEADER + member.len();
        if held >= room {
            held = 0;
            flush(&mut groups)?;
        }
        Ok(())
    })?;
    flush(&mut groups)?;
    regrouped.finish()
}
