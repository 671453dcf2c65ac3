//! Finds a CSV's header and delimiter, by looking for the members' column in its first lines.

use super::{Flaw, Place, csv_row::Row, flaw::Names, index_of, resembles};
use crate::{api::cohort_sync::Escape, kinds::cohort::source::error::SourceError};

const DELIMITERS: &[u8] = b",;\t|";

/// A line from the start of an export.
pub type HeadLine = (Place, Vec<u8>);

/// A row that names the columns.
pub struct Header {
    /// What separates the cells.
    pub delimiter: u8,
    /// The names, without the blank cells at the end.
    pub names: Vec<String>,
    /// The number of cells, with the blank ones.
    pub width: usize,
    /// The index of the first line after it.
    pub end: usize,
    place: Place,
}

impl Header {
    /// The header among `head`, and the index of `column` in it.
    pub fn find(
        head: &[HeadLine],
        column: &str,
        escape: Option<Escape>,
    ) -> Result<(Self, usize), SourceError> {
        let declared = head.first().and_then(|(_, line)| declared_delimiter(line));
        let delimiters = declared.as_ref().map_or(DELIMITERS, std::slice::from_ref);
        let mut found: Option<Self> = None;
        let mut widest = Vec::new();
        for start in usize::from(declared.is_some())..head.len() {
            let readings = delimiters.iter().filter_map(|&by| Self::read(head, start, by, escape));
            let (mut naming, others): (Vec<_>, Vec<_>) =
                readings.partition(|row| row.names.iter().any(|name| resembles(name, column)));
            // The sort is stable, so a comma wins where no delimiter splits the row.
            naming.sort_by_key(|row| std::cmp::Reverse(row.width));
            let naming = naming.into_iter().next();
            match (&found, naming) {
                (None, Some(row)) => found = Some(row),
                (Some(title), Some(row)) if title.is_title_of(&row) => found = Some(row),
                (None, None) => {
                    for row in others {
                        if row.names.len() > widest.len() {
                            widest = row.names;
                        }
                    }
                }
                _ => {}
            }
        }
        match found {
            Some(header) => header.index_of(column).map(|index| (header, index)),
            None if widest.is_empty() => Err(Flaw::NoHeader.into()),
            None if widest.iter().any(|name| name.contains('\0')) => Err(Flaw::NotText.into()),
            None => Err(Flaw::NoColumn { wanted: column.into(), found: Names(widest) }.into()),
        }
    }

    fn read(
        head: &[HeadLine],
        start: usize,
        delimiter: u8,
        escape: Option<Escape>,
    ) -> Option<Self> {
        let mut row = Row::new(delimiter, escape);
        for (index, (_, line)) in head.iter().enumerate().skip(start) {
            row.read_line(line).ok()?;
            if !row.is_open() {
                let (names, width, place) = (row.names(), row.width(), head[start].0);
                return Some(Self { delimiter, names, width, end: index + 1, place });
            }
        }
        None
    }

    /// A title may mention the column too. It is told from a header by being one cell above a
    /// wider row that names the column, or by a label such as `Sorted by:` in its first cell.
    fn is_title_of(&self, later: &Self) -> bool {
        let labelled = |row: &Self| row.names[0].trim_end().ends_with(':');
        (self.names.len() == 1 && later.names.len() > 1) || (labelled(self) && !labelled(later))
    }

    fn index_of(&self, column: &str) -> Result<usize, SourceError> {
        index_of(&self.names, column).map_err(|flaw| flaw.at(self.place))
    }
}

/// Excel's `sep=;`.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    match line {
        [b's', b'e', b'p', b'=', delimiter, ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'] => {
            DELIMITERS.contains(delimiter).then_some(*delimiter)
        }
        _ => None,
    }
}
