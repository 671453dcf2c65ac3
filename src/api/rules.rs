//! CEL rules as schema transforms, so that they stand beside the fields that they guard.

use schemars::{Schema, transform::Transform};
use serde_json::{Value, json};

/// One CEL rule, with a message that says what to write.
#[derive(Clone)]
pub struct Rule(Value);

/// A rule that refuses a value with `message` unless `expression` holds.
pub fn rule(expression: &str, message: &str) -> Rule {
    Rule(json!({"rule": expression, "message": message}))
}

/// A rule on an object that keeps its optional `field` as it was first applied.
pub fn immutable(field: &str) -> Rule {
    let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
    rule(
        &format!("has({new}) ? has({old}) && {new} == {old} : !has({old})"),
        &format!("{field} names stored data and cannot change: create another resource"),
    )
    .at(field)
}

impl Rule {
    /// Blames a field of the object, where the rule has to see the whole object.
    pub fn at(mut self, field: &str) -> Self {
        self.0["fieldPath"] = format!(".{field}").into();
        self
    }
}

impl Transform for Rule {
    fn transform(&mut self, schema: &mut Schema) {
        let rules = schema.ensure_object().entry("x-kubernetes-validations");
        if let Value::Array(rules) = rules.or_insert_with(|| json!([])) {
            rules.push(self.0.clone());
        }
    }
}
