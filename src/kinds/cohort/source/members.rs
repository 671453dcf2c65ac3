//! What counts as a member, whichever source and format it comes from.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    error::SourceError,
    format::{Flaw, Place},
};
use crate::api::Problem;

/// The length of the longest member, in bytes.
pub const MEMBER_LIMIT: usize = 4096;

/// Takes a source's members, repeats included.
pub trait MemberSink: Send + 'static {
    /// Takes one member. It may block. An error ends the download, and is returned as it is.
    fn push(&mut self, member: &[u8]) -> Result<(), Problem>;

    /// Whether the download is to end at its first member.
    fn wants_only_one(&self) -> bool {
        false
    }
}

/// Tells a parser's thread that nobody waits for it any more.
#[derive(Default)]
pub struct StopOnDrop(Arc<AtomicBool>);

impl StopOnDrop {
    /// The flag that is set on drop.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// The only way from a parser to a sink.
pub struct Members<'a> {
    sink: &'a mut dyn MemberSink,
    stopped: &'a AtomicBool,
    wants_only_one: bool,
}

impl<'a> Members<'a> {
    /// Fills `sink` until `stopped` is set.
    pub fn new(sink: &'a mut dyn MemberSink, stopped: &'a AtomicBool) -> Self {
        Self { wants_only_one: sink.wants_only_one(), sink, stopped }
    }

    /// Trims and checks the `text` found at `place`, and passes it on unless it is empty.
    #[inline(always)]
    pub fn add(&mut self, text: &[u8], place: Place) -> Result<(), SourceError> {
        if self.stopped.load(Relaxed) {
            return Err(SourceError::Abandoned);
        }
        match clean(text).map_err(|flaw| flaw.at(place))? {
            [] => Ok(()),
            _ if self.wants_only_one => Err(SourceError::NotReadOn),
            member => self.sink.push(member).map_err(SourceError::Told),
        }
    }
}

/// Trims white space, and the byte order mark that joining two files leaves in the middle.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

fn clean(text: &[u8]) -> Result<&[u8], Flaw> {
    let mut member = text.trim_ascii();
    // Without an early exit this compiles to vector instructions.
    let printable = member.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if !printable {
        let text = trim(str::from_utf8(member).map_err(|_| Flaw::NotText)?);
        match text.chars().find(|&c| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
            Some('\0' | char::REPLACEMENT_CHARACTER) => return Err(Flaw::NotText),
            Some(control) => return Err(Flaw::Control(control)),
            None => member = text.as_bytes(),
        }
    }
    if member.len() > MEMBER_LIMIT { Err(Flaw::LongMember) } else { Ok(member) }
}
