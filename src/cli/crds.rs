//! `weir crds`: prints the definitions, or writes the files in `crds/`.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Args;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use crate::{all_kinds, api::WorkerReport};

#[derive(Args)]
pub(super) struct Options {
    /// Writes one file for each definition into this folder, in place of printing them.
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Writes JSON schemas for editors there instead, as KIND_VERSION.json.
    #[arg(long, requires = "output_dir")]
    json_schemas: bool,
}

pub(super) fn run(options: Options) -> anyhow::Result<ExitCode> {
    for crd in all_kinds().iter().map(|kind| kind.crd()).chain([WorkerReport::crd()]) {
        let (name, text) = match options.json_schemas {
            true => json_schema(&crd)?,
            false => (
                format!("{}.yaml", crd.name_any()),
                format!("---\n{}", serde_saphyr::to_string(&crd)?),
            ),
        };
        match &options.output_dir {
            None => super::say(text.trim_end())?,
            Some(folder) => {
                let path = folder.join(name);
                fs::create_dir_all(folder)
                    .and_then(|()| fs::write(&path, text))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A file's name, and a schema that refuses unknown fields as `kubectl apply` does.
fn json_schema(crd: &CustomResourceDefinition) -> anyhow::Result<(String, String)> {
    fn close(schema: &mut Value) {
        let Some(fields) = schema.as_object_mut() else { return };
        if let Some(Value::Object(properties)) = fields.get_mut("properties") {
            properties.values_mut().for_each(close);
            fields.entry("additionalProperties").or_insert(false.into());
        }
        fields.get_mut("items").map(close);
    }
    let (version, kind) = (&crd.spec.versions[0], &crd.spec.names.kind);
    let mut schema = json!(version.schema)["openAPIV3Schema"].take();
    close(&mut schema);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["properties"]["apiVersion"] =
        json!({"const": format!("{}/{}", crd.spec.group, version.name)});
    schema["properties"]["kind"] = json!({"const": kind});
    schema["properties"]["metadata"] = json!({"type": "object"});
    Ok((
        format!("{}_{}.json", kind.to_lowercase(), version.name),
        serde_json::to_string_pretty(&schema)? + "\n",
    ))
}
