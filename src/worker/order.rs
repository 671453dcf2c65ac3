//! What goes into the seam.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::Value;

use super::Secrets;
use crate::api::{Problem, Reason, Spec, annotation};

/// Names a resource within its kind. Stored data belongs to one such name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceId {
    /// The resource's namespace.
    pub namespace: String,
    /// The resource's name.
    pub name: String,
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The parts of a resource that a worker acts on. The spec is not yet decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// Its namespace and name.
    pub id: ResourceId,
    /// The generation of `spec`.
    pub generation: i64,
    /// Its annotations under `weir.dev/`.
    pub annotations: BTreeMap<String, String>,
    /// The id of the last command that its status answers.
    pub answered: Option<String>,
    /// The spec as JSON.
    pub spec: Value,
}

impl Resource {
    /// The spec as an `S`.
    pub fn decode<S: serde::de::DeserializeOwned>(&self) -> Result<S, Problem> {
        serde_path_to_error::deserialize(&self.spec).map_err(|error| {
            let message = format!("spec.{}: {}. Correct the spec.", error.path(), error.inner());
            Problem::new(Reason::InvalidSpec, message.replacen("spec..:", "spec:", 1))
        })
    }
}

/// A resource and the Secrets that it names, as a host last saw them.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// The resource.
    pub resource: Resource,
    /// Those of its Secrets that exist.
    pub secrets: Secrets,
}

/// A decoded [`Input`]: what an engine is to run.
#[derive(Debug)]
pub struct Order<S> {
    /// The owner of the stored data.
    pub id: ResourceId,
    /// The generation of `spec`.
    pub generation: i64,
    /// The spec.
    pub spec: Arc<S>,
    /// Those of its Secrets that exist.
    pub secrets: Secrets,
    annotations: BTreeMap<String, String>,
}

impl<S> Clone for Order<S> {
    fn clone(&self) -> Self {
        Self {
            id: self.id.clone(),
            generation: self.generation,
            spec: self.spec.clone(),
            secrets: self.secrets.clone(),
            annotations: self.annotations.clone(),
        }
    }
}

impl<S: Spec> Order<S> {
    /// Decodes the spec of `input`.
    pub fn decode(input: &Input) -> Result<Self, Problem> {
        let Input { resource, secrets } = input;
        Ok(Self {
            id: resource.id.clone(),
            generation: resource.generation,
            spec: Arc::new(resource.decode()?),
            secrets: secrets.clone(),
            annotations: resource.annotations.clone(),
        })
    }

    /// What a person has released with the annotation `weir.dev/approve`, in lower case.
    pub fn approvals(&self) -> Vec<String> {
        let listed = self.annotation(annotation::APPROVE).unwrap_or_default();
        let words = listed.split(|c: char| !c.is_alphanumeric() && !":-".contains(c));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    }

    /// The value of one of [`crate::api::annotation`].
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(|value| value.trim())
    }
}
