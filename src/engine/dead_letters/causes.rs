//! Counting dead letters by cause.

use std::{cmp::Reverse, collections::HashMap};

/// How many causes are told apart, and how many of those are shown.
const KEPT: usize = 10_000;
const SHOWN: usize = 20;

#[derive(Default)]
pub struct Causes {
    counts: HashMap<String, usize>,
    letters: usize,
}

impl Causes {
    pub fn add(&mut self, cause: String) {
        self.letters += 1;
        if self.counts.len() < KEPT || self.counts.contains_key(&cause) {
            *self.counts.entry(cause).or_default() += 1;
        }
    }

    /// How many letters have been added.
    pub fn letters(&self) -> usize {
        self.letters
    }

    /// A heading and the commonest causes. There are `total` letters, counted or not.
    pub fn lines(self, total: usize) -> Vec<String> {
        let heading = match self.letters {
            0 => return Vec::new(),
            letters if letters < total => format!("By cause, among the oldest {letters}:"),
            _ => "By cause:".into(),
        };
        let mut counts: Vec<_> = self.counts.into_iter().map(|(it, n)| (Reverse(n), it)).collect();
        counts.sort();
        counts.truncate(SHOWN);
        let others = self.letters - counts.iter().map(|(count, _)| count.0).sum::<usize>();
        counts.extend((others > 0).then(|| (Reverse(others), "other causes".into())));
        let line = |(Reverse(count), cause): (_, String)| {
            format!("{count:>8}  {}", cause.replace(char::is_control, " "))
        };
        [heading].into_iter().chain(counts.into_iter().map(line)).collect()
    }
}
