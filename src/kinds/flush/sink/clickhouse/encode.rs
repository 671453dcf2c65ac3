//! Turns a batch into a request's body, and catches what ClickHouse would store wrongly.

use std::io::Write;

use super::{Layout, audit::left_out};
use crate::kinds::flush::{
    rows::{Field, Screened, screen},
    sink::{Batch, Failure},
};

/// The fast end of the levels that still find repeats.
const ZSTD_LEVEL: i32 = -3;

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
            return Err(Failure::Rejected(left_out(&layout.tables[0].place.quoted(), column)));
        }
    }
    for (name, value) in fields {
        if let Some(range) = layout.ranges.exceeded(name, value) {
            let (least, most) = (range.start(), range.end());
            return Err(Failure::rejected(&format!(
                "field {name:?} is not within {least} to {most}"
            )));
        }
    }
    Ok(())
}
