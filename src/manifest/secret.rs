//! Secrets in manifests.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    metadata,
    schema::{Flaw, Schema},
};

pub(super) type Data = BTreeMap<String, Vec<u8>>;

/// The Secret's values. `stringData` wins over `data`, as it does in the API server.
pub(super) fn decode(secret: &Value) -> Result<Data, Vec<Flaw>> {
    let mut secret = secret.clone();
    Schema::new(schema()).admit(&mut secret)?;
    let entries = |field: &str| {
        let entries = secret[field].as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default()))
    };

    let (mut data, mut flaws) = (Data::new(), Vec::new());
    for (key, encoded) in entries("data") {
        match BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
            Ok(bytes) => drop(data.insert(key, bytes)),
            Err(_) => flaws.push(Flaw::new(
                format!("data.{key}"),
                "write base64, or put the plain text under stringData",
            )),
        }
    }
    data.extend(entries("stringData").map(|(key, text)| (key, text.into())));
    if flaws.is_empty() { Ok(data) } else { Err(flaws) }
}

fn schema() -> Value {
    let hint = "write each key with letters, digits, '-', '_' and '.'";
    let values = json!({
        "type": "object",
        "propertyNames": metadata::text("[-._a-zA-Z0-9]+", 253, hint),
        "additionalProperties": {"type": "string"},
    });
    let mut schema = json!({
        "type": "object",
        "properties": {
            "type": {"type": "string"},
            "immutable": {"type": "boolean"},
            "data": values,
            "stringData": values,
        },
    });
    metadata::add_to(&mut schema);
    schema
}
