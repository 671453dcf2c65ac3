//! What a host gives to an engine.

use std::{collections::BTreeMap, fmt, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{
    api::{Problem, Reason, Spec, annotation},
    store::Secrets,
};

/// Names a resource within its kind. Stored data belongs to one such name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceId {
    /// The resource's namespace.
    pub namespace: String,
    /// The resource's name.
    pub name: String,
}

impl ResourceId {
    /// The namespace and name of `object`.
    pub fn of(object: &DynamicObject) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }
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
    /// Its annotations under `weir.dev/`, but for the one in the mailbox.
    pub annotations: BTreeMap<String, String>,
    /// Its one-off command. A change to this is no edit.
    pub mailbox: Mailbox,
    /// The spec as JSON.
    pub spec: Value,
}

/// The one-off command that is asked of a resource's workers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mailbox {
    /// The annotation `weir.dev/command`.
    pub request: Option<String>,
    /// The id of the last command that status answers.
    pub answered: Option<String>,
    /// Whether another replica answers while the resource is suspended, and none is active.
    pub has_other_deputy: bool,
}

impl Resource {
    /// The parts of `object` that a worker acts on.
    pub fn of(object: &DynamicObject) -> Self {
        let mut annotations = object.annotations().clone();
        annotations.retain(|name, _| name.starts_with("weir.dev/"));
        let mailbox = Mailbox {
            request: annotations.remove(annotation::COMMAND),
            answered: object.data["status"]["lastAnswer"]["id"].as_str().map(str::to_owned),
            has_other_deputy: false,
        };
        Self {
            id: ResourceId::of(object),
            generation: object.metadata.generation.unwrap_or(1),
            annotations,
            mailbox,
            spec: object.data["spec"].clone(),
        }
    }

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
pub struct Assignment<S> {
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

impl<S> Clone for Assignment<S> {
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

/// The generation stands for the spec.
impl<S> PartialEq for Assignment<S> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            && self.generation == other.generation
            && self.secrets == other.secrets
            && self.annotations == other.annotations
    }
}

impl<S: Spec> Assignment<S> {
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
