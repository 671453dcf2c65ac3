//! Reads manifests with no API server, and gives the verdict that one would give.

mod documents;
mod metadata;
mod schema;
mod secret;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
    path::PathBuf,
};

use kube::{api::DynamicObject, core::ApiResource};
use serde_json::Value;

use self::{
    documents::Document,
    schema::{Flaw, Schema},
};
use crate::{
    engine::{Input, Kind, Resource, ResourceId},
    store::Secrets,
};

/// A valid Weir resource, with those of its Secrets that were in the files.
pub struct Manifest {
    /// Its kind.
    pub kind: &'static dyn Kind,
    /// The resource, with defaults applied, and its Secrets.
    pub input: Input,
    /// The folder of the file that held it.
    pub folder: PathBuf,
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.api_resource().kind, self.input.resource.id)
    }
}

/// Something wrong in the files. It quotes no value, since any value may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Fault {
    /// The file, and the resource if it is known.
    pub place: String,
    /// The field, if there is one, and what to write there.
    pub message: String,
}

/// Reads files, folders and `-`, and returns the resources of `kinds`, or else every fault.
pub fn load(paths: &[PathBuf], kinds: &[&'static dyn Kind]) -> Result<Vec<Manifest>, Vec<Fault>> {
    let (documents, mut faults) = documents::read(paths);
    let mut found = Found::default();
    for document in &documents {
        let flaws = found.add(document, kinds).err().unwrap_or_default();
        let fault = |flaw: Flaw| Fault { place: document.to_string(), message: flaw.to_string() };
        faults.extend(flaws.into_iter().map(fault));
    }
    if faults.is_empty() && found.manifests.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| documents::label(path)).collect();
        let message = format!("found no Weir resource. The kinds are: {}", names(kinds));
        faults.push(Fault { place: paths.join(", "), message });
    }
    if faults.is_empty() { Ok(found.with_secrets()) } else { Err(faults) }
}

#[derive(Default)]
struct Found {
    manifests: Vec<Manifest>,
    secrets: BTreeMap<ResourceId, secret::Data>,
    /// By the name of the kind.
    schemas: BTreeMap<String, Schema>,
    /// The file of each object so far, by kind and name.
    files: BTreeMap<(String, ResourceId), String>,
}

impl Found {
    fn add(&mut self, document: &Document, kinds: &[&'static dyn Kind]) -> Result<(), Vec<Flaw>> {
        match classify(&document.value, kinds).map_err(|flaw| vec![flaw])? {
            Class::Foreign => return Ok(()),
            Class::Secret => {
                self.secrets.insert(document.id(), secret::decode(&document.value)?);
            }
            Class::Weir(kind) => {
                let schema = self.schemas.entry(kind.api_resource().kind);
                let resource = decode(kind, schema.or_insert_with(|| schema_of(kind)), document)?;
                let input = Input { resource, secrets: Secrets::default() };
                self.manifests.push(Manifest { kind, input, folder: document.folder.clone() });
            }
        }
        match self.files.entry((document.value["kind"].to_string(), document.id())) {
            Entry::Vacant(entry) => drop(entry.insert(document.file.clone())),
            Entry::Occupied(first) => {
                let message = format!("it is in {} already: rename or remove one", first.get());
                return Err(vec![Flaw::new("metadata.name", message)]);
            }
        }
        Ok(())
    }

    fn with_secrets(mut self) -> Vec<Manifest> {
        for Manifest { kind, input, .. } in &mut self.manifests {
            let names = kind.declared(&input.resource).into_iter().flat_map(|it| it.secret_names);
            let find = |name| {
                let id = ResourceId { namespace: input.resource.id.namespace.clone(), name };
                self.secrets.get(&id).map(|data| (id.name, data.clone()))
            };
            input.secrets = Secrets::from_iter(names.filter_map(find)).in_files();
        }
        self.manifests
    }
}

enum Class {
    Weir(&'static dyn Kind),
    Secret,
    Foreign,
}

fn classify(object: &Value, kinds: &[&'static dyn Kind]) -> Result<Class, Flaw> {
    if !object.is_object() {
        return Err(Flaw::new("", "write a Kubernetes object, with apiVersion and kind"));
    }
    let text = |field| object[field].as_str().ok_or_else(|| Flaw::new(field, "this is required"));
    let (api_version, name) = (text("apiVersion")?, text("kind")?);
    let group = api_version.split('/').next().unwrap_or_default();
    let known =
        kinds.iter().map(|kind| (*kind, kind.api_resource())).find(|(_, it)| it.kind == name);
    match known {
        Some((kind, resource)) if resource.api_version == api_version => Ok(Class::Weir(kind)),
        Some((_, ApiResource { api_version, .. })) => {
            Err(Flaw::new("apiVersion", format!("write {api_version}")))
        }
        None if group == "weir.dev" => {
            Err(Flaw::new("kind", format!("write one of: {}", names(kinds))))
        }
        None if (api_version, name) == ("v1", "Secret") => Ok(Class::Secret),
        None => Ok(Class::Foreign),
    }
}

fn schema_of(kind: &dyn Kind) -> Schema {
    let crd = serde_json::to_value(kind.crd()).expect("a definition is JSON");
    let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    metadata::add_to(&mut schema);
    Schema::new(schema)
}

fn decode(
    kind: &dyn Kind,
    schema: &mut Schema,
    document: &Document,
) -> Result<Resource, Vec<Flaw>> {
    let mut object = document.value.clone();
    // The API server drops the status of a resource that it creates.
    object["status"] = Value::Null;
    schema.admit(&mut object)?;

    let object: DynamicObject = serde_json::from_value(object)
        .map_err(|_| vec![Flaw::new("metadata", "a field has the wrong type")])?;
    let resource = Resource { id: document.id(), ..Resource::of(&object) };
    kind.declared(&resource).map_err(|problem| vec![Flaw::new("", problem.message)])?;
    Ok(resource)
}

fn names(kinds: &[&'static dyn Kind]) -> String {
    kinds.iter().map(|kind| kind.api_resource().kind).collect::<Vec<_>>().join(", ")
}
