//! From a request's words to a command, with Redis's own errors.

use std::time::Duration;

use super::resp::integer;

/// The most elements that one pop returns, whatever its `COUNT`.
pub const COUNT_LIMIT: usize = 1000;
const SYNTAX: &str = "ERR syntax error";

/// Where elements are taken from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Left,
    Right,
    Min,
    Max,
}

impl End {
    /// Its name in the script, which stores it in each hold.
    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "Left",
            Self::Right => "Right",
            Self::Min => "Min",
            Self::Max => "Max",
        }
    }

    /// The type of key that it is an end of, as `TYPE` names it.
    pub fn key_type(self) -> &'static str {
        if matches!(self, Self::Left | Self::Right) { "list" } else { "zset" }
    }
}

#[derive(Clone, Copy)]
pub struct Pop<'a> {
    pub keys: &'a [&'a [u8]],
    pub end: End,
    /// None for the commands that return one element and no array of them.
    pub count: Option<usize>,
    /// None waits for ever.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Ack,
    Nack,
    Extend,
}

impl Verdict {
    /// Its name in the script.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ack => "Ack",
            Self::Nack => "Nack",
            Self::Extend => "Extend",
        }
    }
}

pub enum Command<'a> {
    Pop(Pop<'a>),
    Settle {
        verdict: Verdict,
        key: &'a [u8],
        element: &'a [u8],
    },
    Hello {
        resp3: Option<bool>,
        login: Option<[&'a [u8]; 2]>,
    },
    Auth([&'a [u8]; 2]),
    Ping(Option<&'a [u8]>),
    Info,
    /// `COMMAND`, which is answered with no commands.
    Catalogue,
    Select(i64),
    SetName(&'a [u8]),
    /// What clients send on connecting, and the gateway has no use for.
    Courtesy,
    Quit,
    /// One that only Redis could answer.
    Other,
}

/// A command's name in lower case. It is empty if the word is longer than any name.
pub struct Name {
    letters: [u8; 32],
    length: usize,
}

impl Name {
    pub fn of(word: &[u8]) -> Self {
        let (mut letters, word) = ([0; 32], if word.len() > 32 { &[] } else { word });
        letters.iter_mut().zip(word).for_each(|(letter, byte)| *letter = byte.to_ascii_lowercase());
        Self { letters, length: word.len() }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.letters[..self.length]).unwrap_or_default()
    }

    pub fn is_pop(&self) -> bool {
        matches!(self.as_str(), "blpop" | "brpop" | "bzpopmin" | "bzpopmax" | "blmpop" | "bzmpop")
    }
}

/// `words` has one at least. An error is the reply.
pub fn parse<'a>(words: &'a [&'a [u8]]) -> Result<Command<'a>, String> {
    let name = Name::of(words[0]);
    let single = |end, keys, timeout| {
        Ok(Command::Pop(Pop { keys, end, count: None, timeout: duration(timeout)? }))
    };
    let settle = |verdict, key, element| Ok(Command::Settle { verdict, key, element });
    match (name.as_str(), &words[1..]) {
        ("blpop", [keys @ .., timeout]) if !keys.is_empty() => single(End::Left, keys, timeout),
        ("brpop", [keys @ .., timeout]) if !keys.is_empty() => single(End::Right, keys, timeout),
        ("bzpopmin", [keys @ .., timeout]) if !keys.is_empty() => single(End::Min, keys, timeout),
        ("bzpopmax", [keys @ .., timeout]) if !keys.is_empty() => single(End::Max, keys, timeout),
        ("blmpop", rest @ [_, _, _, _, ..]) => {
            multiple(rest, [("left", End::Left), ("right", End::Right)])
        }
        ("bzmpop", rest @ [_, _, _, _, ..]) => {
            multiple(rest, [("min", End::Min), ("max", End::Max)])
        }
        ("ack", [key, element]) => settle(Verdict::Ack, key, element),
        ("nack", [key, element]) => settle(Verdict::Nack, key, element),
        ("extend", [key, element]) => settle(Verdict::Extend, key, element),
        ("hello", rest) => hello(rest),
        ("auth", [password]) => Ok(Command::Auth([b"default", password])),
        ("auth", [user, password]) => Ok(Command::Auth([user, password])),
        ("ping", []) => Ok(Command::Ping(None)),
        ("ping" | "echo", [text]) => Ok(Command::Ping(Some(text))),
        ("select", [number]) => integer(number)
            .map(Command::Select)
            .ok_or("ERR value is not an integer or out of range".into()),
        ("client", [what, name]) if is(what, "setname") => Ok(Command::SetName(name)),
        ("client", [what, _, ..]) if is(what, "setinfo") => Ok(Command::Courtesy),
        ("info", _) => Ok(Command::Info),
        ("command", _) => Ok(Command::Catalogue),
        ("quit", _) => Ok(Command::Quit),
        (text, _)
            if name.is_pop()
                || matches!(
                    text,
                    "ack" | "nack" | "extend" | "auth" | "ping" | "echo" | "select"
                ) =>
        {
            Err(format!("ERR wrong number of arguments for '{text}' command"))
        }
        _ => Ok(Command::Other),
    }
}

pub fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// `TIMEOUT NUMKEYS KEY... END [COUNT N]`. Redis looks at the timeout last.
fn multiple<'a>(words: &'a [&'a [u8]], ends: [(&str, End); 2]) -> Result<Command<'a>, String> {
    let positive = |word, name| {
        integer(word).filter(|it| *it > 0).ok_or(format!("ERR {name} should be greater than 0"))
    };
    let (keys, rest) =
        words[2..].split_at_checked(positive(words[1], "numkeys")? as usize).ok_or(SYNTAX)?;
    let (end, options) = rest.split_first().ok_or(SYNTAX)?;
    let (_, end) = ends.into_iter().find(|(keyword, _)| is(end, keyword)).ok_or(SYNTAX)?;
    let count = match options {
        [] => 1,
        [option, count, rest @ ..] if is(option, "count") => {
            Some(positive(count, "count")?).filter(|_| rest.is_empty()).ok_or(SYNTAX)?
        }
        _ => return Err(SYNTAX.into()),
    };
    Ok(Command::Pop(Pop {
        keys,
        end,
        count: Some(COUNT_LIMIT.min(count as usize)),
        timeout: duration(words[0])?,
    }))
}

fn duration(seconds: &[u8]) -> Result<Option<Duration>, String> {
    let seconds = str::from_utf8(seconds).ok().and_then(|text| text.parse::<f64>().ok());
    match seconds.filter(|it| !it.is_nan()).map(|it| (it * 1000.0).ceil()) {
        None => Err("ERR timeout is not a float or out of range".into()),
        Some(millis) if millis >= i64::MAX as f64 => Err("ERR timeout is out of range".into()),
        Some(millis) if millis < 0.0 => Err("ERR timeout is negative".into()),
        Some(millis) => Ok((millis > 0.0).then(|| Duration::from_millis(millis as u64))),
    }
}

fn hello<'a>(words: &'a [&'a [u8]]) -> Result<Command<'a>, String> {
    let Some((version, mut options)) = words.split_first() else {
        return Ok(Command::Hello { resp3: None, login: None });
    };
    let resp3 = match integer(version) {
        None => return Err("ERR Protocol version is not an integer or out of range".into()),
        Some(version @ (2 | 3)) => Some(version == 3),
        Some(_) => return Err("NOPROTO unsupported protocol version".into()),
    };
    let mut login = None;
    loop {
        match options {
            [] => return Ok(Command::Hello { resp3, login }),
            [option, user, password, rest @ ..] if is(option, "auth") => {
                (login, options) = (Some([*user, *password]), rest)
            }
            [option, _, rest @ ..] if is(option, "setname") => options = rest,
            _ => return Err("ERR Syntax error in HELLO option".into()),
        }
    }
}
