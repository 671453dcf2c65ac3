//! Redis's protocol, as a server needs it: requests in, and replies out in RESP2 or RESP3.

use std::{io::Write, ops::Range};

const WORD_LIMIT: usize = 1 << 18;
const INLINE_LIMIT: usize = 4096;
/// The longest line that gives a length.
const HEADER_LIMIT: usize = 24;

/// Where one request's words are in the input, and how much of that it takes.
#[derive(Debug, PartialEq)]
pub struct Request {
    pub words: Vec<Range<usize>>,
    pub length: usize,
}

/// The first request in `input`, or None if it is not whole yet. One that says it will be longer than
/// `limit` is refused at once.
pub fn parse(input: &[u8], limit: usize) -> Result<Option<Request>, &'static str> {
    if input.first() != Some(&b'*') {
        return parse_inline(input);
    }
    let Some((count, mut at)) = header(input, 0, "invalid multibulk length")? else {
        return Ok(None);
    };
    if count > WORD_LIMIT as i64 {
        return Err("too many arguments");
    }
    let mut words = Vec::new();
    for _ in 0..count {
        if input.get(at).is_some_and(|mark| *mark != b'$') {
            return Err("expected '$'");
        }
        let Some((size, start)) = header(input, at, "invalid bulk length")? else {
            return Ok(None);
        };
        let end = start.saturating_add(usize::try_from(size).map_err(|_| "invalid bulk length")?);
        if end > limit {
            return Err("the request is too large");
        }
        match input.get(end..end + 2) {
            None => return Ok(None),
            Some(b"\r\n") => words.push(start..end),
            Some(_) => return Err("a bulk string is longer than it says"),
        }
        at = end + 2;
    }
    Ok(Some(Request { words, length: at }))
}

/// The number on the line at `at`, and where the next line starts.
fn header(
    input: &[u8],
    at: usize,
    fault: &'static str,
) -> Result<Option<(i64, usize)>, &'static str> {
    let line = &input[at..input.len().min(at + HEADER_LIMIT)];
    let Some(end) = memchr::memchr(b'\n', line) else {
        return if line.len() < HEADER_LIMIT { Ok(None) } else { Err(fault) };
    };
    let number = line[1..end].strip_suffix(b"\r").and_then(integer).ok_or(fault)?;
    Ok(Some((number, at + end + 1)))
}

fn parse_inline(input: &[u8]) -> Result<Option<Request>, &'static str> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(INLINE_LIMIT)]) else {
        return if input.len() < INLINE_LIMIT { Ok(None) } else { Err("too big inline request") };
    };
    if memchr::memchr2(b'"', b'\'', &input[..end]).is_some() {
        return Err("an inline request cannot have quotes here");
    }
    let mut at = 0;
    let words = input[..end].split(u8::is_ascii_whitespace).map(|word| {
        at += word.len() + 1;
        at - 1 - word.len()..at - 1
    });
    Ok(Some(Request { words: words.filter(|word| !word.is_empty()).collect(), length: end + 1 }))
}

/// A number as Redis takes one: with no plus sign and no leading zero.
pub fn integer(text: &[u8]) -> Option<i64> {
    let is_plain = matches!(text, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(text).ok().filter(|_| is_plain)?.parse().ok()
}

/// A reply being written.
#[derive(Default)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub resp3: bool,
}

impl Reply {
    fn line(&mut self, mark: char, text: impl std::fmt::Display) -> &mut Self {
        write!(self.bytes, "{mark}{text}\r\n").expect("a vector takes any write");
        self
    }

    /// A request, which has the form of a reply.
    pub fn command(words: &[&[u8]]) -> Vec<u8> {
        let mut request = Self::default();
        words.iter().fold(request.array(words.len()), Self::bulk);
        request.bytes
    }

    pub fn status(&mut self, text: &str) -> &mut Self {
        self.line('+', text)
    }

    /// An error may quote a client's words, which must not end its line.
    pub fn error(&mut self, text: &str) -> &mut Self {
        self.line('-', text.replace(['\r', '\n'], " "))
    }

    pub fn integer(&mut self, number: u64) -> &mut Self {
        self.line(':', number)
    }

    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.line('$', bytes.as_ref().len()).bytes.extend_from_slice(bytes.as_ref());
        self.bytes.extend_from_slice(b"\r\n");
        self
    }

    pub fn score(&mut self, text: &str) -> &mut Self {
        if self.resp3 { self.line(',', text) } else { self.bulk(text) }
    }

    pub fn array(&mut self, length: usize) -> &mut Self {
        self.line('*', length)
    }

    pub fn map(&mut self, entries: usize) -> &mut Self {
        if self.resp3 { self.line('%', entries) } else { self.array(2 * entries) }
    }

    /// Nothing, where RESP2 would have had the type `mark`.
    pub fn null(&mut self, mark: char) -> &mut Self {
        if self.resp3 { self.line('_', "") } else { self.line(mark, -1) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn request_is_read_whole_and_only_once_it_is_whole(words: Vec<Vec<u8>>, rest: Vec<u8>) {
            let mut encoded = Reply::default();
            words.iter().fold(encoded.array(words.len()), Reply::bulk);
            let length = encoded.bytes.len();
            for cut in 0..length {
                prop_assert_eq!(parse(&encoded.bytes[..cut], 1 << 20), Ok(None));
            }
            let input = [encoded.bytes, rest].concat();
            let request = parse(&input, 1 << 20).unwrap().unwrap();
            prop_assert_eq!(request.length, length);
            prop_assert_eq!(request.words.into_iter().map(|word| input[word].to_vec()).collect::<Vec<_>>(), words);
        }

        #[test]
        fn verdict_on_any_bytes_stands_when_more_come(input in r"([*$]-?[0-9]{0,2}\r?\n|[a-c ]{0,3}(\r\n)?){0,12}") {
            let verdicts = (0..=input.len()).map(|cut| parse(&input.as_bytes()[..cut], 40));
            let decided: Vec<_> = verdicts.skip_while(|verdict| *verdict == Ok(None)).collect();
            prop_assert!(decided.windows(2).all(|pair| pair[0] == pair[1]));
        }
    }
}
