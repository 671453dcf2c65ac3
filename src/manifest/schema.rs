//! Admits an object under a structural schema as the API server does: nulls, defaults, types and
//! bounds, and then the CEL rules.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use kube::core::cel::{CompiledSchema, ErrorKind, Validator, compile_schema};
use regex::Regex;
use serde_json::{Map, Value};

/// Something wrong with one field. It never quotes the value.
#[derive(Debug)]
pub(super) struct Flaw {
    path: String,
    message: String,
}

impl Flaw {
    pub(super) fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.trim_start_matches('.') {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

/// A schema, ready for any number of objects.
pub(super) struct Schema {
    json: Value,
    rules: CompiledSchema,
    validator: Validator,
    patterns: Patterns,
}

/// Each pattern that has been needed so far.
type Patterns = HashMap<String, Regex>;

impl Schema {
    pub(super) fn new(json: Value) -> Self {
        Self {
            rules: compile_schema(&json),
            json,
            validator: Validator::new(),
            patterns: Patterns::new(),
        }
    }

    /// Applies the defaults to `object`, and returns every flaw in the result.
    pub(super) fn admit(&mut self, object: &mut Value) -> Result<(), Vec<Flaw>> {
        let mut walk = Walk { flaws: Vec::new(), patterns: &mut self.patterns };
        walk.value(&self.json, object, "");
        let mut flaws = walk.flaws;
        let well_formed = flaws.is_empty();
        let broken = self.validator.validate_compiled(&self.rules, object, None).err();
        for error in broken.into_iter().flatten() {
            if error.kind == ErrorKind::ValidationFailure {
                flaws.push(Flaw::new(error.field_path, error.message));
            } else if well_formed {
                // Otherwise the rule tripped over a flaw that is listed already.
                flaws.push(Flaw::new(error.field_path, format!("cannot evaluate {}", error.rule)));
            }
        }
        if flaws.is_empty() { Ok(()) } else { Err(flaws) }
    }
}

struct Walk<'a> {
    flaws: Vec<Flaw>,
    patterns: &'a mut Patterns,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Value, value: &mut Value, path: &str) {
        // kubectl turns 2.0 and 1e3 into whole numbers on the way to JSON.
        if let Some(number) = value.as_f64().filter(|_| value.is_f64())
            && number == (number as i64) as f64
        {
            *value = (number as i64).into();
        }
        if let Some(message) = wrong_type(schema, value) {
            return self.flaw(path, message);
        }
        if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value))
        {
            let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
            self.flaw(path, format!("write one of: {}", choices.join(", ")));
        }
        match value {
            Value::Object(fields) => self.object(schema, fields, path),
            Value::Array(items) => self.array(schema, items, path),
            Value::String(text) => self.string(schema, text, path),
            Value::Number(number) => {
                let number = number.as_f64().unwrap_or_default();
                self.bounds(schema, ["minimum", "maximum"], number, "", path);
                if schema["format"] == "int32" && number != f64::from(number as i32) {
                    self.flaw(path, format!("write a number from {} to {}", i32::MIN, i32::MAX));
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>, path: &str) {
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            return;
        }
        fields.retain(|_, value| !value.is_null());
        let known = schema["properties"].as_object();
        for (name, field) in known.into_iter().flatten() {
            if let Some(default) = field.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        self.bounds(
            schema,
            ["minProperties", "maxProperties"],
            fields.len() as f64,
            " entries",
            path,
        );
        for name in strings(&schema["required"]).filter(|name| !fields.contains_key(*name)) {
            self.flaw(&format!("{path}.{name}"), "this is required");
        }
        for (name, value) in fields {
            // A key that is not a key may be a value that lost its space, so it is not quoted.
            let flaws_before = self.flaws.len();
            self.string(&schema["propertyNames"], name, path);
            if self.flaws.len() > flaws_before {
                continue;
            }
            let path = format!("{path}.{name}");
            match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                Some(field) => self.value(field, value, &path),
                None => {
                    let names: Vec<_> = known.into_iter().flat_map(Map::keys).cloned().collect();
                    self.flaw(
                        &path,
                        format!("unknown field. The fields are: {}", names.join(", ")),
                    );
                }
            }
        }
    }

    fn array(&mut self, schema: &Value, items: &mut [Value], path: &str) {
        self.bounds(schema, ["minItems", "maxItems"], items.len() as f64, " items", path);
        let keys: Vec<_> = strings(&schema["x-kubernetes-list-map-keys"]).collect();
        let is_set = schema["x-kubernetes-list-type"] == "set";
        let mut seen = HashSet::new();
        for (index, item) in items.iter_mut().enumerate() {
            let path = format!("{path}[{index}]");
            self.value(&schema["items"], item, &path);
            let identity: Option<Vec<_>> = keys.iter().map(|key| item.get(key).cloned()).collect();
            if !keys.is_empty() && identity.is_some_and(|identity| !seen.insert(identity)) {
                self.flaw(&path, format!("an earlier item has the same {}", keys.join(" and ")));
            }
            if is_set && !seen.insert(vec![item.clone()]) {
                self.flaw(&path, "an earlier item is the same: remove one");
            }
        }
    }

    fn string(&mut self, schema: &Value, text: &str, path: &str) {
        let length = text.chars().count() as f64;
        self.bounds(schema, ["minLength", "maxLength"], length, " characters", path);
        if let Some(pattern) = schema["pattern"].as_str()
            && !self.pattern(pattern).is_match(text)
        {
            let hint = schema["x-hint"].as_str().map(String::from);
            self.flaw(path, hint.unwrap_or_else(|| format!("write text that matches {pattern}")));
        }
    }

    fn pattern(&mut self, pattern: &str) -> &Regex {
        let compile = || Regex::new(pattern).expect("Weir's own patterns are valid");
        self.patterns.entry(pattern.into()).or_insert_with(compile)
    }

    fn bounds(&mut self, schema: &Value, keywords: [&str; 2], amount: f64, unit: &str, path: &str) {
        let [least, most] = keywords.map(|keyword| schema[keyword].as_f64());
        if let Some(least) = least.filter(|least| amount < *least) {
            self.flaw(path, format!("write {least} or more{unit}"));
        }
        if let Some(most) = most.filter(|most| amount > *most) {
            self.flaw(path, format!("write {most}{unit} at most"));
        }
    }

    fn flaw(&mut self, path: &str, message: impl Into<String>) {
        self.flaws.push(Flaw::new(path, message));
    }
}

fn wrong_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let (fits, message) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "write a whole number, or a string in quotes")
        }
        Some("string") if value.is_number() || value.is_boolean() => {
            (false, "write a string: YAML reads this as a number or a boolean, so put it in quotes")
        }
        Some("string") => (value.is_string(), "write a string"),
        Some("integer") => (value.is_i64(), "write a whole number, without quotes"),
        Some("number") => (value.is_number(), "write a number, without quotes"),
        Some("boolean") => (value.is_boolean(), "write true or false, without quotes"),
        Some("array") => (value.is_array(), "write a list"),
        Some("object") => (value.is_object(), "write a mapping of fields"),
        _ => return None,
    };
    (!fits).then_some(message)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
