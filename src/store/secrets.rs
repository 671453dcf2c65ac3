//! Secrets as an engine sees them, whichever host fetched them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::api::{Problem, Reason, SecretKeyRef};

/// Text that must not reach a log or a message. It has no `Display`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(Arc<str>);

impl Secret {
    /// Hides `text`.
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The text, to hand to a client library.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

type Data = BTreeMap<String, Vec<u8>>;

/// The data of some Secrets, by name and key.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets {
    by_name: Arc<BTreeMap<String, Data>>,
    are_files: bool,
}

impl FromIterator<(String, Data)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, Data)>>(secrets: I) -> Self {
        // An optional Secret that does not exist is mounted as an empty folder.
        let present = secrets.into_iter().filter(|(_, data)| !data.is_empty());
        Self { by_name: Arc::new(present.collect()), are_files: false }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_name.keys()).finish()
    }
}

impl Secrets {
    /// Marks them as read from the user's files, which is then where a missing one belongs.
    pub fn in_files(self) -> Self {
        Self { are_files: true, ..self }
    }

    /// The keys of a Secret, which must exist.
    pub fn keys(&self, name: &str) -> Result<impl Iterator<Item = &str>, Problem> {
        Ok(self.data(name)?.keys().map(String::as_str))
    }

    /// The value that `reference` names.
    pub fn get(&self, reference: &SecretKeyRef) -> Result<Secret, Problem> {
        self.required(&reference.name, &reference.key)
    }

    /// The value of a key that must exist.
    pub fn required(&self, name: &str, key: &str) -> Result<Secret, Problem> {
        if self.by_name.contains_key(name) {
            return self.optional(name, key)?.ok_or_else(|| {
                let message = format!("Secret {name:?} has no key {key:?}. Add that key to it.");
                Problem::new(Reason::SecretMissing, message)
            });
        }
        Err(self.missing(name, &format!(", with the key {key:?}")))
    }

    /// The value of a key that may be absent, in a Secret that must exist.
    pub fn optional(&self, name: &str, key: &str) -> Result<Option<Secret>, Problem> {
        let Some(bytes) = self.data(name)?.get(key) else {
            return Ok(None);
        };
        let text = str::from_utf8(bytes).map_err(|_| {
            let message = format!("Key {key:?} of Secret {name:?} is not UTF-8. Store it as text.");
            Problem::new(Reason::SecretInvalid, message)
        })?;
        // `echo` and editors end a value with a line break that nobody means to send.
        Ok(Some(Secret::new(text.trim_end_matches(['\r', '\n']))))
    }

    fn data(&self, name: &str) -> Result<&Data, Problem> {
        self.by_name.get(name).ok_or_else(|| self.missing(name, ""))
    }

    fn missing(&self, name: &str, detail: &str) -> Problem {
        let fix = match self.are_files {
            true => "Pass its manifest with -f, in the resource's namespace",
            false => "Create it in the resource's namespace",
        };
        let message = format!("Secret {name:?} does not exist or is empty. {fix}{detail}.");
        Problem::new(Reason::SecretMissing, message)
    }
}
