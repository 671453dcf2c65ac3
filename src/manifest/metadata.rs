//! What the API server asks of every object, which a CRD's schema leaves unsaid.

use serde_json::{Value, json};

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

/// Fields that `kubectl get` prints, and that mean nothing to a worker.
const IGNORED: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Adds `apiVersion`, `kind` and `metadata` to the schema of a whole object.
pub(super) fn add_to(schema: &mut Value) {
    schema["properties"]["apiVersion"] = json!({"type": "string"});
    schema["properties"]["kind"] = json!({"type": "string"});
    schema["properties"]["metadata"] = metadata();
}

/// Names become paths under `--state-dir`, so their forms also keep a name from leaving it.
fn metadata() -> Value {
    let subdomain = format!(r"{DNS_LABEL}(\.{DNS_LABEL})*");
    let key = |flags| {
        let hint = "write each key as NAME or DOMAIN/NAME, of letters, digits, '-', '_' and '.'";
        text(&format!("{flags}({subdomain}/)?{WORD}"), 317, hint)
    };
    let name = "write lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    let namespace = "write lower-case letters, digits and '-', with a letter or digit at each end";
    let label = "write letters, digits, '-', '_' and '.', with a letter or digit at each end";
    let mut schema = json!({
        "type": "object",
        "default": {},
        "required": ["name"],
        "properties": {
            "name": text(&subdomain, 253, name),
            "namespace": text(&format!("({DNS_LABEL})?"), 63, namespace),
            "generation": {"type": "integer"},
            "labels": {
                "type": "object",
                "propertyNames": key(""),
                "additionalProperties": text(&format!("({WORD})?"), 63, label),
            },
            "annotations": {
                "type": "object",
                "propertyNames": key("(?i)"),
                "additionalProperties": {"type": "string"},
            },
        },
    });
    for field in IGNORED {
        schema["properties"][field] = json!({"x-kubernetes-preserve-unknown-fields": true});
    }
    schema
}

/// The schema of a string of a certain form, with a hint that stands in for the pattern.
pub(super) fn text(form: &str, longest: usize, hint: &str) -> Value {
    json!({"type": "string", "pattern": format!("^{form}$"), "maxLength": longest, "x-hint": hint})
}
