//! What a container's spec says of a flag. The admission policy reads it the same way, in CEL.

use std::{ops::Range, sync::LazyLock};

use k8s_openapi::api::core::v1::Container;
use regex::Regex;

use crate::api::flag_rollout::Flag;

/// Whether a flag is on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// It has exactly `onValue`.
    On,
    /// It has exactly `offValue`.
    Off,
    /// It may be either, for the reason given.
    Unknown(&'static str),
}

impl Reading {
    /// The reading of a flag that has `value`.
    pub fn of(flag: &Flag, value: &str) -> Self {
        match value {
            _ if value == flag.on_value => Self::On,
            _ if value == flag.off_value => Self::Off,
            _ => Self::Unknown("has a value that is neither onValue nor offValue"),
        }
    }

    /// Its name in status.
    pub fn name(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Off => "off",
            Self::Unknown(_) => "unknown",
        }
    }
}

/// Reads `flag` in `container`.
pub fn read(flag: &Flag, container: &Container) -> Reading {
    let absent = if flag.on_when_absent { Reading::On } else { Reading::Off };
    if let Some(name) = &flag.env {
        return match container.env.iter().flatten().rfind(|variable| variable.name == *name) {
            Some(variable) if variable.value_from.is_some() => {
                Reading::Unknown("takes it from valueFrom")
            }
            Some(variable) => Reading::of(flag, variable.value.as_deref().unwrap_or_default()),
            None if container.env_from.iter().flatten().count() > 0 => {
                Reading::Unknown("may take it from envFrom")
            }
            None => absent,
        };
    }
    let Some(arg) = &flag.arg else { return Reading::Unknown("shows it only to a probe") };
    if runs_script(container) {
        return Reading::Unknown("runs a shell script, where an argument does nothing");
    }
    match last_mention(arg, &words(container)) {
        Some((_, Some(value))) => Reading::of(flag, value),
        Some((_, None)) => Reading::Unknown("may take it from --flagfile"),
        None => absent,
    }
}

pub fn words(container: &Container) -> Vec<&str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str).collect()
}

/// Whether it runs `sh -c SCRIPT` or the like.
pub fn runs_script(container: &Container) -> bool {
    static SHELL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|[/\x1f])(ba|da|a|z|k)?sh\x1f((-[^\x1f]*|pipefail)\x1f)*-[a-z]*c[a-z]*\x1f|^-[a-z]*c\x1f[^\x1f]*\s")
            .expect("it is a constant")
    });
    SHELL.is_match(&words(container).join("\x1f"))
}

/// The last of `words` that sets `arg`, and its value: None if that is in a file.
pub fn last_mention<'a>(arg: &str, words: &[&'a str]) -> Option<(Range<usize>, Option<&'a str>)> {
    let name = arg.trim_start_matches('-');
    let dashes = &arg[..arg.len() - name.len()];
    words.iter().enumerate().rev().find_map(|(index, word)| {
        let next = words.get(index + 1).filter(|next| !next.starts_with('-'));
        let negated = word.strip_prefix(dashes).and_then(|it| it.strip_prefix("no"));
        let (length, value) =
            match word.strip_prefix(arg).map(|rest| (rest, rest.strip_prefix('='))) {
                Some(("", _)) => next.map_or((1, Some("true")), |next| (2, Some(*next))),
                Some((_, Some(value))) => (1, Some(value)),
                _ if negated.is_some_and(|it| it.strip_prefix('-').unwrap_or(it) == name) => {
                    (1, Some("false"))
                }
                _ if ["--flagfile", "-flagfile"].contains(&word.split('=').next()?) => (1, None),
                _ => return None,
            };
        Some((index..index + length, value))
    })
}
