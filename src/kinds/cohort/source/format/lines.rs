//! Splits text at LF, CRLF and lone CR, in one buffer that is used again and again.

use std::io::Read;

use super::{Flaw, Place};
use crate::kinds::cohort::source::error::SourceError;

/// The length of the longest line or record, in bytes.
pub const LINE_LIMIT: usize = 1 << 20;
const READ_SIZE: usize = 64 * 1024;

/// The lines of a text, without their line breaks.
pub struct Lines<R> {
    text: R,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been read and not yet returned.
    start: usize,
    end: usize,
    ended: bool,
    after_cr: bool,
    /// Whether the next line that is not blank could be the start of a web page.
    suspicious: bool,
    place: Place,
}

impl<R: Read> Lines<R> {
    /// The lines of an export, which must not open like a web page.
    pub fn of_export(text: R) -> Self {
        Self { suspicious: true, place: Place { unit: "line", number: 0 }, ..Self::of_rows(text) }
    }

    /// The rows of a query.
    pub fn of_rows(text: R) -> Self {
        Self {
            text,
            buffer: vec![0; READ_SIZE],
            start: 0,
            end: 0,
            ended: false,
            after_cr: false,
            suspicious: false,
            place: Place { unit: "row", number: 0 },
        }
    }

    /// The next line, and where it is.
    // As a call, copying its result out of memory took a third of the time to read an export.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(Place, &[u8])>, SourceError> {
        self.place.number += 1;
        let mut searched = 0;
        let length = loop {
            if self.after_cr && self.start < self.end {
                self.after_cr = false;
                self.start += usize::from(self.buffer[self.start] == b'\n');
            }
            let unread = &self.buffer[self.start..self.end];
            let found = memchr::memchr2(b'\n', b'\r', &unread[searched..]);
            searched = found.map_or(unread.len(), |offset| searched + offset);
            if searched > LINE_LIMIT {
                return Err(Flaw::LongLine.at(self.place));
            } else if found.is_some() {
                self.after_cr = unread[searched] == b'\r';
                break searched;
            } else if !self.ended {
                self.fill()?;
            } else if unread.is_empty() {
                return Ok(None);
            } else {
                break searched;
            }
        };
        let line = &self.buffer[self.start..][..length];
        self.start = self.end.min(self.start + length + 1);
        if self.suspicious && !line.trim_ascii().is_empty() {
            self.suspicious = false;
            if opens_markup(line.trim_ascii()) {
                return Err(Flaw::WebPage.into());
            } else if line.starts_with(b"```") {
                return Err(Flaw::CodeFence.at(self.place));
            }
        }
        Ok(Some((self.place, line)))
    }

    #[inline(never)]
    fn fill(&mut self) -> Result<(), SourceError> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() - self.end < READ_SIZE / 2 {
            self.buffer.resize(self.end + READ_SIZE, 0);
        }
        let length = self.text.read(&mut self.buffer[self.end..])?;
        self.end += length;
        self.ended = length == 0;
        Ok(())
    }
}

/// A tag, and not just a bracket: `<ann@example.com>` is a member.
fn opens_markup(line: &[u8]) -> bool {
    match line {
        [b'<', b'!' | b'?', ..] => true,
        [b'<', first, rest @ ..] if first.is_ascii_alphabetic() => {
            let after_name = rest.iter().find(|&&b| !b.is_ascii_alphanumeric() && b != b':');
            matches!(after_name, None | Some(b'>' | b'/' | b' ' | b'\t'))
        }
        _ => false,
    }
}
