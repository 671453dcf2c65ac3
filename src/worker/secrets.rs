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
pub struct Secrets(Arc<BTreeMap<String, Data>>);

impl FromIterator<(String, Data)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, Data)>>(secrets: I) -> Self {
        // An optional Secret that does not exist is mounted as an empty folder.
        Self(Arc::new(secrets.into_iter().filter(|(_, data)| !data.is_empty()).collect()))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Secrets {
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
        if self.0.contains_key(name) {
            return self.optional(name, key)?.ok_or_else(|| {
                let message = format!("Secret {name:?} has no key {key:?}. Add that key to it.");
                Problem::new(Reason::SecretMissing, message)
            });
        }
        let message = format!(
            "Secret {name:?} does not exist or is empty. Create it in the resource's namespace, with the key {key:?}."
        );
        Err(Problem::new(Reason::SecretMissing, message))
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
        self.0.get(name).ok_or_else(|| {
            let message = format!(
                "Secret {name:?} does not exist or is empty. Create it in the resource's namespace."
            );
            Problem::new(Reason::SecretMissing, message)
        })
    }
}
