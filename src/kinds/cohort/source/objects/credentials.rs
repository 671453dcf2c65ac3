//! Credentials for an object store, from a Secret and from nowhere else.
//!
//! Given half a set, the client library would fall back on the machine's own identity and lend it
//! to whoever wrote the manifest. So only complete sets are passed on, and none names a file.

use crate::{
    api::{Problem, Reason, SecretRef},
    store::{Secret, Secrets},
};

/// The kind of an object store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    /// S3, and servers that are compatible with it.
    S3,
    /// Google Cloud Storage.
    Google,
    /// Azure Blob Storage.
    Azure,
}

/// The key that names Azure's storage account, which is not a credential.
const AZURE_ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";

impl Provider {
    /// The sets of keys that let a client in. The first that a Secret has in full is used.
    fn key_sets(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::S3 => &[
                &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
                &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
            ],
            Self::Google => &[&["GOOGLE_SERVICE_ACCOUNT_KEY"]],
            Self::Azure => &[
                &[AZURE_ACCOUNT, "AZURE_STORAGE_ACCOUNT_KEY"],
                &[AZURE_ACCOUNT, "AZURE_STORAGE_SAS_TOKEN"],
                &[AZURE_ACCOUNT, "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"],
            ],
        }
    }

    /// One complete set of keys from `secret`, or none at all without a Secret.
    pub fn credentials(
        self,
        secret: Option<&SecretRef>,
        secrets: &Secrets,
    ) -> Result<Vec<(&'static str, Secret)>, Problem> {
        let Some(SecretRef { name }) = secret else {
            return Ok(Vec::new());
        };
        let present: Vec<_> = secrets.keys(name)?.collect();
        let sets = self.key_sets();
        let Some(set) = sets.iter().find(|set| set.iter().all(|key| present.contains(key))) else {
            let choices: Vec<_> = sets.iter().rev().map(|set| set.join(" and ")).collect();
            let choices = choices.join("; or ");
            let message = format!("Secret {name:?} lacks credentials. Give it {choices}.");
            return Err(Problem::new(Reason::SecretMissing, message));
        };
        let value = |key: &'static str| {
            let value = secrets.required(name, key)?;
            // All but Google's JSON may end up in a header.
            let text = value.expose();
            if !text.is_empty() && (self == Self::Google || !text.contains(char::is_control)) {
                return Ok((key, value));
            }
            let message = format!("Key {key:?} of Secret {name:?} must be one line of text.");
            Err(Problem::new(Reason::SecretInvalid, message))
        };
        set.iter().copied().map(value).collect()
    }
}
