//! From bytes to members: compression, text encoding, and the syntax of each format.

mod amplitude;
mod csv;
mod csv_header;
mod csv_row;
mod flaw;
mod json_lines;
mod lines;
#[cfg(test)]
mod tests;
mod unpack;

use std::io::Read;

pub use amplitude::amplitude;
pub use flaw::{Flaw, Place};
use serde::de::IgnoredAny;

use self::lines::Lines;
use super::{error::SourceError, members::Members};
use crate::api::cohort_sync::{Format, Layout};

/// A format with the column that it needs.
#[derive(Clone, Copy, Debug)]
pub enum Syntax<'a> {
    /// A member on each line.
    Lines,
    /// A table, and the name of the members' column.
    Csv(&'a str),
    /// A JSON value on each line: the member, or an object that has it in this field.
    JsonLines(Option<&'a str>),
}

impl<'a> Syntax<'a> {
    /// The syntax that `layout` describes.
    pub fn of(layout: &'a Layout) -> Self {
        match layout.format {
            Format::Lines => Self::Lines,
            Format::Csv => Self::Csv(layout.column.as_deref().unwrap_or("")),
            Format::JsonLines => Self::JsonLines(layout.column.as_deref()),
        }
    }
}

/// Reads an export. Unless it is `framed`, only compression can vouch for its end.
pub fn export(
    body: impl Read,
    syntax: Syntax,
    framed: bool,
    members: &mut Members,
) -> Result<(), SourceError> {
    let mut lines = Lines::of_export(unpack::text(body, framed)?);
    match syntax {
        Syntax::Lines => plain(&mut lines, members),
        Syntax::Csv(column) => csv::read(&mut lines, column, members),
        Syntax::JsonLines(field) => json_lines::read(&mut lines, field, members),
    }
}

fn plain(lines: &mut Lines<impl Read>, members: &mut Members) -> Result<(), SourceError> {
    let mut first = true;
    while let Some((place, line)) = lines.next()? {
        if first && !line.trim_ascii().is_empty() {
            first = false;
            if opens_json(line) {
                return Err(Flaw::JsonAsLines.at(place));
            }
        }
        members.add(line, place)?;
    }
    Ok(())
}

/// A bracket alone does not make JSON: GUIDs are often written in braces.
fn opens_json(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'{' | b'[', ..])
        && serde_json::from_slice::<IgnoredAny>(line).map_or_else(|error| error.is_eof(), |_| true)
}

/// Reads one column in the text format of Postgres's `COPY`.
pub fn copy_text(body: impl Read, members: &mut Members) -> Result<(), SourceError> {
    let mut rows = Lines::of_rows(body);
    let mut value = Vec::new();
    while let Some((place, row)) = rows.next()? {
        if memchr::memchr(b'\\', row).is_none() {
            members.add(row, place)?;
        } else if row != br"\N" {
            unescape(row, &mut value);
            members.add(&value, place)?;
        }
    }
    Ok(())
}

fn unescape(row: &[u8], value: &mut Vec<u8>) {
    value.clear();
    let mut bytes = row.iter().copied();
    while let Some(byte) = bytes.next() {
        value.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'b') => 0x08,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 0x0b,
            Some(b'f') => 0x0c,
            Some(b'r') => b'\r',
            escaped => escaped.unwrap_or(byte),
        });
    }
}

/// Whether `name` is `wanted`, but for letter case and surrounding white space.
fn resembles(name: &str, wanted: &str) -> bool {
    let folded = |text| super::members::trim(text).chars().flat_map(char::to_lowercase);
    folded(name).eq(folded(wanted))
}
