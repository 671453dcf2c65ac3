//! A list's format on disk: each member as two bytes of length, little-endian, and then its bytes.

use std::{fmt, sync::Arc};

use super::{Workspace, scratch::ScratchFile};
use crate::api::Problem;

pub(super) const HEADER: usize = 2;
/// Above the longest record, so that a full buffer always holds a whole one.
pub(super) const BUFFER: usize = 128 << 10;

/// Names a version of a cohort, whatever order its members came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest(pub String);

impl Digest {
    pub(super) fn start(workspace: &Workspace) -> blake3::Hasher {
        blake3::Hasher::new_keyed(blake3::hash(workspace.cohort.as_bytes()).as_bytes())
    }

    pub(super) fn finish(hasher: &blake3::Hasher) -> Self {
        Self(hasher.finalize().to_hex()[..32].into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Distinct members in order, on disk.
#[derive(Clone, Debug)]
pub struct List {
    /// An empty list has no file.
    pub(super) file: Option<Arc<ScratchFile>>,
    /// How many members it has.
    pub count: u64,
    /// The digest of its members.
    pub digest: Digest,
}

impl List {
    /// A list with no members.
    pub fn empty(workspace: &Workspace) -> Self {
        Self { file: None, count: 0, digest: Digest::finish(&Digest::start(workspace)) }
    }

    /// The cohort's snapshot, if there is one and its contents have `digest`.
    pub fn snapshot(workspace: &Workspace, digest: &Digest, count: u64) -> Option<Self> {
        let file = workspace.scratch.kept(&workspace.cohort)?;
        let mut hasher = Digest::start(workspace);
        let mut buffer = vec![0; BUFFER.min(file.len() as usize)];
        for offset in (0..file.len()).step_by(BUFFER) {
            let block = &mut buffer[..BUFFER.min((file.len() - offset) as usize)];
            file.read_at(block, offset).ok()?;
            hasher.update(block);
        }
        (Digest::finish(&hasher) == *digest).then(|| Self {
            file: Some(file.into()),
            count,
            digest: digest.clone(),
        })
    }

    /// Makes this the cohort's snapshot. A list that is still in use elsewhere is not kept.
    pub fn keep_as_snapshot(self, workspace: &Workspace) {
        match self.file.and_then(Arc::into_inner) {
            Some(file) => file.keep(&workspace.cohort),
            None => drop(workspace.scratch.discard(&workspace.cohort)),
        }
    }

    /// Reads from the start.
    pub fn reader(&self) -> Reader {
        Reader { file: self.file.clone(), offset: 0, buffer: Vec::new(), start: 0, end: 0 }
    }
}

/// Reads a list in order.
pub struct Reader {
    file: Option<Arc<ScratchFile>>,
    offset: u64,
    buffer: Vec<u8>,
    /// The current member within `buffer`.
    start: usize,
    end: usize,
}

impl Reader {
    /// Moves to the next member, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Problem> {
        loop {
            if let Some(member) = decode(&self.buffer[self.end..]) {
                self.start = self.end + HEADER;
                self.end = self.start + member.len();
                return Ok(true);
            }
            if !self.refill()? {
                return Ok(false);
            }
        }
    }

    /// The member that [`Self::advance`] moved to.
    #[inline]
    pub fn member(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The next members, as many as fit a chunk. It is empty at the end.
    pub fn next_chunk(&mut self) -> Result<Chunk, Problem> {
        let mut chunk = Chunk::default();
        while !chunk.is_full() && self.advance()? {
            chunk.push(self.member());
        }
        Ok(chunk)
    }

    fn refill(&mut self) -> Result<bool, Problem> {
        let Some(file) = self.file.as_ref().filter(|file| self.offset < file.len()) else {
            return Ok(false);
        };
        self.buffer.drain(..self.end);
        (self.start, self.end) = (0, 0);
        let kept = self.buffer.len();
        let more = (BUFFER - kept).min((file.len() - self.offset) as usize);
        self.buffer.resize(kept + more, 0);
        file.read_at(&mut self.buffer[kept..], self.offset)?;
        self.offset += more as u64;
        Ok(true)
    }
}

/// As many members as one Redis command takes, in a list's format. Intents store these bytes.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    count: usize,
}

impl Chunk {
    /// Small enough that a script over a chunk keeps Redis for about a millisecond.
    const MEMBERS: usize = 250;
    const BYTES: usize = 64 << 10;

    /// The chunk that [`Self::bytes`] came from.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { count: records(&bytes).count(), bytes }
    }

    /// Appends a member.
    pub fn push(&mut self, member: &[u8]) {
        encode(&mut self.bytes, member);
        self.count += 1;
    }

    /// Whether it has all that one command should take.
    pub fn is_full(&self) -> bool {
        self.count >= Self::MEMBERS || self.bytes.len() >= Self::BYTES
    }

    /// How many members it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The members.
    pub fn members(&self) -> Vec<&[u8]> {
        records(&self.bytes).collect()
    }

    /// The members, encoded.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

#[inline]
pub(super) fn encode(buffer: &mut Vec<u8>, member: &[u8]) {
    let length = u16::try_from(member.len()).expect("sources and scans refuse a member this long");
    buffer.extend_from_slice(&length.to_le_bytes());
    buffer.extend_from_slice(member);
}

#[inline]
pub(super) fn decode(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk::<HEADER>()?;
    rest.get(..usize::from(u16::from_le_bytes(*length)))
}

pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let member = decode(bytes)?;
        bytes = &bytes[HEADER + member.len()..];
        Some(member)
    })
}
