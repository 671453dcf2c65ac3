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
    pub(super) fn start(cohort: &str) -> blake3::Hasher {
        blake3::Hasher::new_keyed(blake3::hash(cohort.as_bytes()).as_bytes())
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

/// Distinct members in order.
#[derive(Clone, Debug)]
pub struct List {
    pub(super) store: Store,
    /// How many members it has.
    pub count: u64,
    /// The digest of its members.
    pub digest: Digest,
}

/// Where a list's bytes are. One that fits a buffer needs no file.
#[derive(Clone, Debug)]
pub(super) enum Store {
    Memory(Arc<[u8]>),
    File(Arc<ScratchFile>),
}

impl List {
    /// A list with no members.
    pub fn empty(workspace: &Workspace) -> Self {
        Self {
            store: Store::Memory(Arc::default()),
            count: 0,
            digest: workspace.empty_digest.clone(),
        }
    }

    /// The list that was last kept under `name`, with the digest of what its file holds now.
    pub(super) fn kept(workspace: &Workspace, name: &str) -> Option<Self> {
        let file = Arc::new(workspace.scratch.kept(name)?);
        let (mut hasher, mut count) = (Digest::start(&workspace.cohort), 0);
        let mut reader = Reader::of(Store::File(file.clone()));
        let mut hashed = 0;
        while reader.refill().ok()? {
            let fresh = (reader.offset - hashed) as usize;
            hasher.update(&reader.buffer[reader.buffer.len() - fresh..]);
            hashed = reader.offset;
            for member in records(&reader.buffer) {
                reader.end += HEADER + member.len();
                count += 1;
            }
        }
        Some(Self { store: Store::File(file), count, digest: Digest::finish(&hasher) })
    }

    /// Keeps it under `name` in place of the last one. An empty list is kept as no file.
    pub(super) fn keep(&self, workspace: &Workspace, name: &str) -> Result<(), Problem> {
        match &self.store {
            _ if self.count == 0 => drop(workspace.scratch.discard(name)),
            Store::File(file) => file.keep(name),
            Store::Memory(bytes) => {
                let mut file = workspace.scratch.create()?;
                file.append(bytes)?;
                file.keep(name);
            }
        }
        Ok(())
    }

    /// Reads from the start.
    pub fn reader(&self) -> Reader {
        Reader::of(self.store.clone())
    }

    /// Gives `take` each member.
    #[inline]
    pub fn for_each(
        &self,
        mut take: impl FnMut(&[u8]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut reader = self.reader();
        while reader.advance()? {
            take(reader.member())?;
        }
        Ok(())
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
    fn of(store: Store) -> Self {
        let (file, buffer) = match store {
            Store::Memory(bytes) => (None, bytes.to_vec()),
            Store::File(file) => (Some(file), Vec::new()),
        };
        Self { file, offset: 0, buffer, start: 0, end: 0 }
    }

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
        // Moved and not drained, so that the buffer need not be filled with zeros again.
        let kept = self.buffer.len() - self.end;
        self.buffer.copy_within(self.end.., 0);
        (self.start, self.end) = (0, 0);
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
