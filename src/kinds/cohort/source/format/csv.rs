//! The CSV format: one column of a table, under a header that may have titles above it.

use std::io::Read;

use super::{
    Flaw, Place,
    csv_header::{HeadLine, Header},
    csv_row::Row,
    lines::{LINE_LIMIT, Lines},
    markers::Markers,
    resembles,
};
use crate::{
    api::cohort_sync::Layout,
    kinds::cohort::source::{error::SourceError, members::Members},
};

/// How many lines are searched for the header.
const HEAD_LINES: usize = 100;

/// Reads the members in the column that `layout` names.
pub fn read(
    lines: &mut Lines<impl Read>,
    layout: &Layout,
    markers: Markers,
    members: &mut Members,
) -> Result<(), SourceError> {
    let head = head(lines)?;
    let (header, index) =
        Header::find(&head, layout.column.as_deref().unwrap_or(""), layout.escape)?;
    let below = head.into_iter().skip(header.end);
    let row = Row::new(header.delimiter, layout.escape);
    let mut table = Table { row, header, index, markers, open_since: None, is_past_count: false };
    for (place, line) in below {
        table.read_line(place, &line, members)?;
    }
    while let Some((place, line)) = lines.next()? {
        table.read_line(place, line, members)?;
    }
    match table.open_since {
        Some(place) => Err(table.row.explain(Flaw::OpenQuote).at(place)),
        None => table.markers.finish(),
    }
}

fn head(lines: &mut Lines<impl Read>) -> Result<Vec<HeadLine>, SourceError> {
    let (mut head, mut size) = (Vec::new(), 0);
    while head.len() < HEAD_LINES
        && size < LINE_LIMIT / 4
        && let Some((place, line)) = lines.next()?
    {
        size += line.len();
        head.push((place, line.to_vec()));
    }
    Ok(head)
}

struct Table<'a> {
    header: Header,
    index: usize,
    row: Row,
    markers: Markers<'a>,
    /// Where the current record began, if it runs over several lines.
    open_since: Option<Place>,
    /// Whether a printed table has ended with its count of rows, and no header has begun another.
    is_past_count: bool,
}

impl Table<'_> {
    fn read_line(
        &mut self,
        place: Place,
        line: &[u8],
        members: &mut Members,
    ) -> Result<(), SourceError> {
        // Joining two files leaves the second one's byte order mark in front of its header.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if self.open_since.is_none() && self.markers.is_decoration(line.trim_ascii()) {
            self.is_past_count |= line.trim_ascii().starts_with(b"(");
            return Ok(());
        }
        let place = self.open_since.take().unwrap_or(place);
        self.row.read_line(line).map_err(|flaw| self.row.explain(flaw).at(place))?;
        if self.row.is_open() {
            self.open_since = Some(place);
            return Ok(());
        }
        if !self.has_data().map_err(|flaw| self.row.explain(flaw).at(place))? {
            self.is_past_count &= self.row.filled_width() == 0;
            return Ok(());
        } else if self.is_past_count {
            return Err(Flaw::AfterCount.at(place));
        }
        let member = self.row.cell(self.index).trim_ascii();
        self.markers.note_row(place, [self.row.cell(0).trim_ascii(), member]);
        if self.markers.is_null(member) && self.row.is_bare(self.index) {
            return Ok(());
        }
        members.add(member, place)
    }

    /// Whether the current row is neither blank nor the header again.
    fn has_data(&self) -> Result<bool, Flaw> {
        let (row, names) = (&self.row, &self.header.names);
        let filled = row.filled_width();
        if filled == 0 {
            return Ok(false);
        }
        if row.width() < names.len() || filled > self.header.width {
            return Err(Flaw::Ragged { expected: names.len(), found: row.width() });
        }
        let member = row.cell(self.index);
        let is_name = |name: &String| name.as_bytes().eq_ignore_ascii_case(member);
        if filled == names.len() && names.iter().any(is_name) {
            let cells = row.names();
            if cells.iter().zip(names).all(|(cell, name)| resembles(cell, name)) {
                return Ok(false);
            }
            if names.iter().all(|name| cells.iter().any(|cell| resembles(cell, name))) {
                return Err(Flaw::Reordered);
            }
        }
        Ok(true)
    }
}
