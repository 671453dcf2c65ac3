//! Finding where Redis's replies end, as their bytes go by.

use tokio::sync::OwnedSemaphorePermit;

use crate::kinds::handoff::{resp::integer, wire::Closed};

const GARBLED: Closed = Closed(Some("Redis sent something that the gateway cannot pass on"));
/// How an ACL's refusal starts: of a command, and of one in a script.
const DENIALS: [&str; 3] = ["NOPERM", "ERR ACL failure", "ERR The user executing the script"];
/// A refusal of one of these fails no job. Clients try them, and do without.
const PROBES: [&str; 4] = ["'info'", "'client|", "'config|", "'command"];

/// Bytes from Redis for one client.
#[derive(Default)]
pub struct Replies {
    pub bytes: Vec<u8>,
    /// What Redis said, if its ACL refused one of the commands.
    pub denial: Option<String>,
    pub room: Option<OwnedSemaphorePermit>,
}

impl Replies {
    pub fn add(&mut self, piece: &[u8], denial: Option<String>) {
        self.denial = denial.or(self.denial.take());
        self.bytes.extend_from_slice(piece);
    }
}

fn denial(error: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(&error[..error.len().min(200)]);
    let is_denial = DENIALS.iter().any(|start| text.starts_with(start));
    (is_denial && !PROBES.iter().any(|probe| text.contains(probe))).then(|| text.into())
}

#[derive(Default)]
pub struct Scanner {
    /// The first byte of the reply under way.
    mark: u8,
    /// The values that it still lacks, and the bytes that the string under way does.
    values: usize,
    bytes: usize,
    /// The last refusal by an ACL, also one inside the reply to `EXEC`.
    pub denial: Option<String>,
}

impl Scanner {
    /// Goes over `input` to the end of a reply at most, and never into half a line. Returns how far, and the
    /// reply's first byte if it ended there.
    pub fn advance(&mut self, input: &[u8]) -> Result<(usize, Option<u8>), Closed> {
        let mut at = 0;
        loop {
            if self.bytes > 0 {
                let passed = self.bytes.min(input.len() - at);
                (at, self.bytes) = (at + passed, self.bytes - passed);
                if self.bytes > 0 {
                    return Ok((at, None));
                }
            } else {
                let Some(end) = memchr::memchr(b'\n', &input[at..]) else { return Ok((at, None)) };
                self.read_line(input[at..at + end].strip_suffix(b"\r").ok_or(GARBLED)?)?;
                at += end + 1;
            }
            if self.is_between_replies() {
                return Ok((at, Some(self.mark)));
            }
        }
    }

    pub fn is_between_replies(&self) -> bool {
        self.values == 0 && self.bytes == 0
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Closed> {
        let (mark, rest) = line.split_first().ok_or(GARBLED)?;
        if self.values == 0 {
            (self.mark, self.values) = (*mark, 1);
        }
        // A length of -1 stands for nothing.
        let length = || integer(rest).map(|it| usize::try_from(it).ok()).ok_or(GARBLED);
        self.values -= 1;
        match mark {
            b'-' => self.denial = denial(rest).or(self.denial.take()),
            b'+' | b':' | b'_' | b',' | b'#' | b'(' => {}
            b'$' | b'=' | b'!' => self.bytes = length()?.map_or(0, |length| length + 2),
            b'*' | b'~' | b'>' => self.values += length()?.unwrap_or(0),
            b'%' => self.values += 2 * length()?.unwrap_or(0),
            // Attributes come before the value that they are about.
            b'|' => self.values += 2 * length()?.unwrap_or(0) + 1,
            _ => return Err(GARBLED),
        }
        Ok(())
    }
}

/// `reply`, which is whole, as one array of all that its arrays hold.
pub fn flatten(mut reply: &[u8]) -> Vec<u8> {
    let mut values = Vec::new();
    while let Some(line) = memchr::memchr(b'\n', reply) {
        let is_array = reply[0] == b'*';
        let length = if is_array {
            line + 1
        } else {
            Scanner::default().advance(reply).map_or(reply.len(), |it| it.0)
        };
        let (value, rest) = reply.split_at(length);
        values.extend((!is_array).then_some(value));
        reply = rest;
    }
    [format!("*{}\r\n", values.len()).as_bytes(), &values.concat()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_ends_in_the_same_place_however_its_bytes_come() {
        let replies = [
            "+OK\r\n",
            "$-1\r\n",
            "*-1\r\n",
            "*0\r\n",
            "$0\r\n\r\n",
            "$6\r\n+a\r\n*1\r\n",
            "*2\r\n*1\r\n:1\r\n$1\r\na\r\n",
            "%1\r\n+a\r\n~1\r\n,1.5\r\n",
            ">2\r\n_\r\n#t\r\n",
            "|1\r\n+a\r\n+b\r\n=5\r\ntxt:a\r\n",
            "-ERR no\r\n",
        ];
        let all = replies.concat().into_bytes();
        for step in 1..=all.len() {
            let (mut scanner, mut found, mut start, mut at) =
                (Scanner::default(), Vec::new(), 0, 0);
            for end in (step..all.len() + step).step_by(step) {
                while let Ok((length @ 1.., ended)) = scanner.advance(&all[at..end.min(all.len())])
                {
                    at += length;
                    if let Some(mark) = ended {
                        assert_eq!(mark, all[start]);
                        found.push(str::from_utf8(&all[start..at]).unwrap());
                        start = at;
                    }
                }
            }
            assert_eq!(found, replies, "{step} at a time");
        }
    }
}
