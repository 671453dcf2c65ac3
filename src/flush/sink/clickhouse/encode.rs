//! Turns a batch into a request's body, and catches what ClickHouse would store wrongly.

use std::{collections::HashMap, io::Write, ops::RangeInclusive};

use super::{Layout, audit::left_out, catalog::Column};
use crate::flush::{
    rows::{Field, Screened, screen},
    sink::{Batch, Failure},
};

/// The fast end of the levels that still find repeats.
const ZSTD_LEVEL: i32 = -3;

/// For each column, its range if it holds an integer. ClickHouse wraps a value that is out of range.
pub type Ranges = HashMap<String, Option<RangeInclusive<i128>>>;

pub fn ranges(columns: &[Column]) -> Ranges {
    let range = |type_: &str| {
        let bare = type_.trim_start_matches("LowCardinality(").trim_start_matches("Nullable(");
        let (sign, bits) = bare.trim_end_matches(')').split_once("Int")?;
        match (sign, bits.parse::<u32>().ok().filter(|bits| *bits <= 64)?) {
            ("U", bits) => Some(0..=(1 << bits) - 1),
            ("", bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            _ => None,
        }
    };
    columns.iter().map(|column| (column.name.clone(), range(&column.type_))).collect()
}

/// The batch's objects, one to a line and compressed.
pub fn encode(batch: &Batch, layout: &Layout) -> (Vec<u8>, Screened) {
    const MEMORY: &str = "compressing into memory cannot fail";
    let mut body = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL).expect(MEMORY);
    let screened = screen(&batch.rows, batch.count_by.as_deref(), |row, fields| {
        check(fields, layout)?;
        body.write_all(row.as_bytes()).and_then(|()| body.write_all(b"\n")).expect(MEMORY);
        Ok(())
    });
    (body.finish().expect(MEMORY), screened)
}

fn check(fields: &[Field], layout: &Layout) -> Result<(), Failure> {
    for column in &layout.terms.required {
        if !fields.iter().any(|(name, value)| name == column && *value != "null") {
            return Err(Failure::rejected(&left_out(&layout.tables[0].place.quoted(), column)));
        }
    }
    for (name, value) in fields {
        let number = value.trim_matches('"');
        let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            continue;
        }
        // Newer servers match a field to a column in any letter case.
        let loosely =
            || layout.ranges.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1);
        if let Some(Some(range)) = layout.ranges.get(&**name).or_else(loosely)
            && !number.parse().is_ok_and(|number| range.contains(&number))
        {
            let (least, most) = (range.start(), range.end());
            return Err(Failure::rejected(&format!(
                "field {name:?} is not within {least} to {most}"
            )));
        }
    }
    Ok(())
}
