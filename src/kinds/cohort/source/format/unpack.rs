//! Turns a body into UTF-8 text. Its first bytes say how, since names and headers are often wrong.

use std::io::{Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::Flaw;
use crate::kinds::cohort::source::error::SourceError;

/// 32 MiB, which covers every level up to 20. The window is memory that the decoder must hold.
const ZSTD_WINDOW_LOG: u32 = 25;
/// A server may compress a file that is compressed already.
const LAYER_LIMIT: usize = 2;

/// The text of `body`, which must be compressed unless it is `framed`.
pub fn text<'a>(body: impl Read + 'a, framed: bool) -> Result<impl Read + 'a, SourceError> {
    let mut body: Box<dyn Read + 'a> = Box::new(body);
    for layer in 0..=LAYER_LIMIT {
        let mut magic = Vec::new();
        body.by_ref().take(8).read_to_end(&mut magic)?;
        let whole = Cursor::new(magic.clone()).chain(body);
        body = match magic[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            // The second form is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::new(whole)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            [b'P', b'A', b'R', b'1', 0x15, ..] => return Err(Flaw::ParquetAsText.into()),
            _ => {
                if let Some(container) = container(&magic) {
                    return Err(Flaw::Container(container).into());
                }
                if !framed && layer == 0 {
                    return Err(SourceError::Unframed);
                }
                return Ok(DecodeReaderBytesBuilder::new().strip_bom(true).build(whole));
            }
        };
    }
    Err(Flaw::Container("compressed three times or more").into())
}

fn container(magic: &[u8]) -> Option<&'static str> {
    match magic {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            Some("a zip archive or an xlsx workbook")
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an xls workbook"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some("an xz file"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&'] => Some("a bzip2 file"),
        _ => None,
    }
}
