//! The parameters of a store's address. Each is honoured, known to be harmless, or refused.

use url::Url;

/// The parameters that have not been dealt with yet. Names match in any letter case.
pub(super) struct Parameters {
    rest: Vec<(String, String)>,
    /// Whether a name may be the tail of a password that was not escaped.
    names_may_be_secret: bool,
}

impl Parameters {
    pub fn of(url: &Url) -> Self {
        let rest: Vec<_> = url.query_pairs().into_owned().collect();
        let has_password = rest.iter().any(|(name, _)| name.eq_ignore_ascii_case("password"));
        Self { rest, names_may_be_secret: has_password || url.as_str().contains('@') }
    }

    /// The value of the parameter that has any of `names`.
    pub fn take(&mut self, names: &[&str]) -> Result<Option<String>, String> {
        let mut values = self.remove(names).into_iter();
        let first = values.next();
        match values.all(|value| Some(value) == first) {
            true => Ok(first),
            false => Err(format!("It gives {} more than one value. Keep one", names[0])),
        }
    }

    /// What the parameter's value means among `choices`.
    pub fn choose<T: Copy>(
        &mut self,
        names: &[&str],
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(value) = self.take(names)? else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("Weir takes only these values of {}: {}", names[0], words.join(", "))
        })
    }

    pub fn flag(&mut self, names: &[&str]) -> Result<Option<bool>, String> {
        self.choose(names, &[("true", true), ("1", true), ("false", false), ("0", false)])
    }

    /// Passes over those that only tune some other client, and refuses any that is then left.
    pub fn finish(mut self, harmless: &[&str]) -> Result<(), String> {
        self.remove(harmless);
        match self.rest.first() {
            None => Ok(()),
            Some(_) if self.names_may_be_secret => Err(
                "It has a parameter that Weir does not know, which may be part of a password. Remove it, or percent-encode the password".into(),
            ),
            Some((name, _)) => Err(format!("Weir does not know its parameter {name:?}. Remove it")),
        }
    }

    fn remove(&mut self, names: &[&str]) -> Vec<String> {
        let is_named = |name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.rest.extract_if(.., |(name, _)| is_named(name)).map(|(_, value)| value).collect()
    }
}
