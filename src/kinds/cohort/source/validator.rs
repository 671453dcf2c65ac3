//! Validators: what a source said of its version, bound to the source that said it.

use crate::api::cohort_sync::Layout;

/// A hash of all that decides which members a version yields, so that an edit is never skipped.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity(blake3::Hash);

impl Identity {
    /// The identity of a source that `parts` describe.
    pub fn of(parts: &[&str]) -> Self {
        // Another release may read the same bytes differently.
        Self(blake3::hash(env!("CARGO_PKG_VERSION").as_bytes())).and(parts)
    }

    /// This identity, narrowed by further `parts`.
    pub fn and(&self, parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(self.0.as_bytes());
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        Self(hasher.finalize())
    }

    /// This identity, narrowed by how the export is read.
    pub fn read_as(&self, layout: &Layout) -> Self {
        self.and(&[&serde_json::to_string(layout).expect("a layout is plain data")])
    }

    /// The validator for `version` of this source.
    pub fn seal(&self, version: &str) -> String {
        format!("{}:{version}", &self.0.to_hex()[..32])
    }

    /// The version in `validator`, if that came from this source.
    pub fn unseal<'a>(&self, validator: Option<&'a str>) -> Option<&'a str> {
        validator?.strip_prefix(&self.seal(""))
    }
}
