//! What tools print among the rows of an export, and is no member.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Flaw, Place, flaw::start_of};
use crate::kinds::cohort::source::error::SourceError;

const TOTALS: [&str; 3] = ["total", "totals", "grand total"];

/// Tells markers from members, in one export.
pub struct Markers<'a> {
    real_ids: &'a [String],
    /// The last row, if it reads like a sum of those above it.
    total: Option<(Place, String)>,
}

impl<'a> Markers<'a> {
    /// Nothing among `real_ids` is a marker.
    pub fn new(real_ids: &'a [String]) -> Self {
        Self { real_ids, total: None }
    }

    /// Whether a `value` that is trimmed, and had no quotes, stands for NULL.
    #[inline]
    pub fn is_null(&self, value: &[u8]) -> bool {
        matches!(value, br"\N" | b"NULL") && !self.is_real(value)
    }

    /// Whether a trimmed `line` is a ruler, or the count of rows under a printed table.
    #[inline]
    pub fn is_decoration(&self, line: &[u8]) -> bool {
        static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^(?:[-+|:,; \t]*--[-+|:,; \t]*|[\u{2500}-\u{257f}]{2,}|\([0-9]+ rows?(?: affected)?\))$";
            Regex::new(pattern).expect("it is a constant")
        });
        // The second form is the start of a character that draws boxes.
        matches!(
            line,
            [b'-' | b'+' | b'|' | b'(', .., b'-' | b'+' | b'|' | b')'] | [0xe2, 0x94 | 0x95, ..]
        ) && DECORATION.is_match(line)
            && !self.is_real(line)
    }

    /// Takes note of a row, by the trimmed cells that could name it a total.
    #[inline]
    pub fn note_row<const N: usize>(&mut self, place: Place, cells: [&[u8]; N]) {
        let is_total = |cell: &&[u8]| {
            let word = cell.strip_suffix(b":").unwrap_or(cell);
            TOTALS.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes())) && !self.is_real(cell)
        };
        self.total = cells.into_iter().find(is_total).map(|cell| (place, start_of(cell)));
    }

    /// Refuses an export whose last row may be a total.
    pub fn finish(self) -> Result<(), SourceError> {
        self.total.map_or(Ok(()), |(place, word)| Err(Flaw::Total(word).at(place)))
    }

    fn is_real(&self, text: &[u8]) -> bool {
        self.real_ids.iter().any(|id| id.as_bytes() == text)
    }
}
