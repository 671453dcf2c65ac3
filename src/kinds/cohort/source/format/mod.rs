//! From bytes to members: compression, text encoding, and the syntax of each format.

mod amplitude;
mod csv;
mod csv_header;
mod csv_row;
mod flaw;
mod json_lines;
mod lines;
mod markers;
mod parquet;
mod rows;
#[cfg(test)]
mod tests;
mod unpack;

use std::io::Read;

pub use amplitude::amplitude;
pub use flaw::{Flaw, Place};
pub use rows::{Cell, Dialect, write_copy_row};
use serde::de::IgnoredAny;

pub use self::parquet::{Ranges, parquet};
use self::{lines::Lines, markers::Markers};
use super::{error::SourceError, members::Members};
use crate::api::cohort_sync::{Format, Layout};

/// Reads an export in text. Unless it is `framed`, only compression can vouch for its end.
pub fn export(
    body: impl Read,
    layout: &Layout,
    framed: bool,
    members: &mut Members,
) -> Result<(), SourceError> {
    let mut lines = Lines::of_export(unpack::text(body, framed)?);
    let markers = Markers::new(layout.real_ids.as_deref().unwrap_or_default());
    match layout.format {
        Format::Lines => plain(&mut lines, markers, members),
        Format::Csv => csv::read(&mut lines, layout, markers, members),
        Format::JsonLines => json_lines::read(&mut lines, layout.column.as_deref(), members),
        Format::Parquet => unreachable!("Parquet is read in ranges, and not as text"),
    }
}

fn plain(
    lines: &mut Lines<impl Read>,
    mut markers: Markers,
    members: &mut Members,
) -> Result<(), SourceError> {
    let mut first = true;
    while let Some((place, line)) = lines.next()? {
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        } else if std::mem::take(&mut first) && opens_json(line) {
            return Err(Flaw::JsonAsLines.at(place));
        } else if markers.is_decoration(line) {
            return Err(Flaw::PrintedTable(flaw::start_of(line)).at(place));
        }
        markers.note_row(place, [line]);
        if !markers.is_null(line) {
            members.add(line, place)?;
        }
    }
    markers.finish()
}

/// A bracket alone does not make JSON: GUIDs are often written in braces.
fn opens_json(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'{' | b'[', ..])
        && serde_json::from_slice::<IgnoredAny>(line).map_or_else(|error| error.is_eof(), |_| true)
}

/// Whether `name` is `wanted`, but for letter case and surrounding white space.
fn resembles(name: &str, wanted: &str) -> bool {
    let folded = |text| super::members::trim(text).chars().flat_map(char::to_lowercase);
    folded(name).eq(folded(wanted))
}

/// Where `column` is among `names`. An exact match wins over one that only resembles it.
fn index_of(names: &[String], column: &str) -> Result<usize, Flaw> {
    let matching = |matches: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| matches(&names[index], column)).collect()
    };
    match (&matching(|name, column| name == column)[..], &matching(resembles)[..]) {
        ([index], _) | ([], [index]) => Ok(*index),
        (_, []) => Err(Flaw::NoColumn { wanted: column.into(), found: flaw::Names(names.into()) }),
        _ => Err(Flaw::Ambiguous(column.into())),
    }
}
