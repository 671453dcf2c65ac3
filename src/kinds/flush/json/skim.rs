//! Splitting an object or an array with `jiter`. It gives None for what is not JSON, and also for
//! half of a surrogate pair, and nesting past 200.

use jiter::{Jiter, Peek};

/// Gives `take` each key and value as JSON.
pub fn entries<'a>(
    json: &'a str,
    mut take: impl FnMut(&'a str, &'a str) -> Option<()>,
) -> Option<()> {
    // The parser lends a key's bytes only until its next step.
    let quoted = |key: &[u8]| {
        let start = key.as_ptr().addr().checked_sub(json.as_ptr().addr() + 1)?;
        json.get(start..start + key.len() + 2)
    };
    let mut parser = Jiter::new(json.as_bytes());
    let mut next = parser.next_object_bytes().ok()?.map(quoted);
    while let Some(key) = next {
        let kind = parser.peek().ok()?;
        take(key?, value(json, &mut parser, kind)?)?;
        next = parser.next_key_bytes().ok()?.map(quoted);
    }
    parser.finish().ok()
}

pub fn items(json: &str) -> Option<Vec<&str>> {
    let (mut parser, mut items) = (Jiter::new(json.as_bytes()), Vec::new());
    let mut next = parser.next_array().ok()?;
    while let Some(kind) = next {
        items.push(value(json, &mut parser, kind)?);
        next = parser.array_step().ok()?;
    }
    parser.finish().ok().map(|()| items)
}

#[inline]
fn value<'a>(json: &'a str, parser: &mut Jiter, kind: Peek) -> Option<&'a str> {
    let start = parser.current_index();
    match kind {
        Peek::String => parser.known_bytes().map(drop),
        _ => parser.known_skip(kind),
    }
    .ok()?;
    json.get(start..parser.current_index())
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;
    use crate::kinds::flush::json::each_entry;

    #[test]
    fn whatever_it_reads_serde_json_reads_the_same() {
        let sample =
            r#" {"a":"é\n\u00e9","" : -1.5e+3, "\u0062":[0,true,null,{"c":[]}],"d":{}, "e":10} "#;
        let pieces = [
            "\"", "\\", "\\u", "\t", "\u{1}", ",", ":", "0", "-", ".", "e", "]", "}", "NaN",
            "Infinity", "",
        ];
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut json = sample.to_owned();
            for _ in 0..random.u8(..3) {
                let start = json.floor_char_boundary(random.usize(..json.len()));
                let end = json.floor_char_boundary(start + random.usize(..3));
                json.replace_range(start..end, pieces[random.usize(..pieces.len())]);
            }
            let (mut skimmed, mut judged) = (Vec::new(), Vec::new());
            let take = |key, value| {
                skimmed.push((key, value));
                Some(())
            };
            if entries(&json, take).is_some() {
                each_entry(&json, |key: &RawValue, value| judged.push((key.get(), value)))
                    .expect(&json);
                assert_eq!(skimmed, judged, "{json}");
                read += 1;
            }
        }
        assert!(read > 5000, "{read}");
    }
}
