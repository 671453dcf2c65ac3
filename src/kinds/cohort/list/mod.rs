//! Lists of members on disk, and the sort and the diff that work on them in bounded memory.
//!
//! A list holds each member once, ordered by hash and then by bytes, so equal sets give equal files.
//! Everything here blocks: call it through [`Workspace::run`].

mod diff;
mod file;
mod scratch;
mod sort;
mod workspace;
mod writer;

pub use diff::{Change, diff};
pub use file::{Chunk, Digest, List};
pub use scratch::Scratch;
pub use sort::Sorter;
pub use workspace::{Memory, Workspace};
use writer::Writer;

/// Orders members. It is part of a digest, so it must never change.
fn hash(member: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(member)
}

#[cfg(test)]
mod tests;
