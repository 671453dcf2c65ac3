//! The part of a spec that is built into a pod, and so cannot change in a running one.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ResourceRequirements, Toleration};
use serde::Serialize;

use crate::{
    api::{ScratchSpace, Size},
    engine::{Declared, Kind, Resource},
};

/// The fields that shape a worker pod. The operator builds the pod from this and nothing else of
/// the spec, so the digest changes exactly when the pod does.
#[derive(Serialize)]
pub struct PodShape {
    /// The Secrets to mount.
    pub secret_names: BTreeSet<String>,
    /// The container's requests and limits.
    pub resources: Option<ResourceRequirements>,
    /// The class and size of the scratch volume, unless it is on the node's own disk.
    pub scratch_claim: Option<(String, Size)>,
    /// Labels that a node must have.
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the pod tolerates.
    pub tolerations: Vec<Toleration>,
    /// The pod's priority class.
    pub priority_class_name: Option<String>,
}

impl PodShape {
    /// The shape that a spec asks for.
    pub fn of(declared: &Declared) -> Self {
        let workers = declared.common.workers.clone().unwrap_or_default();
        let claim = |scratch: ScratchSpace| Some((scratch.storage_class_name?, scratch.size));
        Self {
            secret_names: declared.secret_names.clone(),
            resources: workers.resources.filter(|resources| *resources != Default::default()),
            scratch_claim: workers.scratch.and_then(claim),
            node_selector: workers.node_selector.unwrap_or_default(),
            tolerations: workers.tolerations.unwrap_or_default(),
            priority_class_name: workers.priority_class_name,
        }
    }

    /// A short name for this shape, which the operator gives to the pod.
    pub fn digest(&self) -> String {
        let json = serde_json::to_vec(self).expect("every map has string keys");
        blake3::hash(&json).to_hex()[..16].to_owned()
    }
}

/// Chooses which generation a pod runs.
pub(super) struct Gate<'a> {
    kind: &'a dyn Kind,
    shape: &'a str,
    /// The last generation that fits this pod, with the Secrets that it names.
    fitting: Option<(Resource, BTreeSet<String>)>,
    /// The latest generation, if it stops work. Any pod can run that.
    halting: Option<(Resource, BTreeSet<String>)>,
    ignored: Option<i64>,
}

impl<'a> Gate<'a> {
    pub(super) fn new(kind: &'a dyn Kind, shape: &'a str) -> Self {
        Self { kind, shape, fitting: None, halting: None, ignored: None }
    }

    pub(super) fn admit(&mut self, resource: Resource) {
        self.halting = None;
        match self.kind.declared(&resource) {
            Ok(declared) if PodShape::of(&declared).digest() == self.shape => {
                self.fitting = Some((resource, declared.secret_names));
            }
            Ok(declared) if !declared.common.suspend => {
                if self.ignored.replace(resource.generation) != Some(resource.generation) {
                    tracing::info!("generation {} needs another pod", resource.generation);
                }
            }
            _ => self.halting = Some((resource, BTreeSet::new())),
        }
    }

    pub(super) fn current(&self) -> Option<&(Resource, BTreeSet<String>)> {
        self.halting.as_ref().or(self.fitting.as_ref())
    }
}
