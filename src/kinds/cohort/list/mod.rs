//! Lists of members on disk, and the sort and the diff that work on them in bounded memory.
//!
//! A list holds each member once, ordered by hash and then by bytes, so equal sets give equal files.
//! Everything here blocks: call it through [`Workspace::run`].

mod file;
mod merge;
mod scratch;
mod snapshot;
mod sort;
mod version;
mod workspace;
mod writer;

pub use file::{Chunk, Digest, List};
pub use merge::{Change, diff, patch};
pub use scratch::{Scratch, ScratchFile};
pub use sort::{Sorter, regroup};
pub use version::Members;
pub use workspace::{Memory, Workspace};
use writer::Writer;

/// Orders members. It is part of a digest, so it must never change.
#[inline]
fn hash(member: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(member)
}

#[cfg(test)]
mod tests;
