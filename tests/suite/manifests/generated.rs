//! `weir check` and the API server agree on manifests made to stand on both sides of every keyword.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
};

use futures::{StreamExt, stream};
use kube::core::Request;
use serde_json::{Map, Value, json};

use super::check;
use crate::support::{ControlPlane, repository};

/// Keywords that refuse nothing by themselves.
const INERT: [&str; 5] =
    ["description", "default", "nullable", "items", "x-kubernetes-list-map-keys"];

struct Case {
    keyword: String,
    /// A JSON pointer into the manifest.
    place: String,
    manifest: Value,
}

/// A value of the schema's type, which may well break its rules.
fn sample(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema["enum"].get(0)) {
        return given.clone();
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match schema["type"].as_str() {
        Some("object") => {
            required.map(|name| (name, sample(&schema["properties"][name]))).collect()
        }
        Some("array") => json!([sample(&schema["items"])]),
        Some("integer") => json!(schema["minimum"].as_f64().unwrap_or(1.0) as i64),
        Some("boolean") => json!(false),
        _ => json!("a"),
    }
}

/// `count` items like `item`, of which no two are the same.
fn distinct(schema: &Value, item: &Value, count: i64) -> Value {
    let numbered = |number| {
        let mut item = item.clone();
        let key = schema["x-kubernetes-list-map-keys"][0].as_str();
        let name = match key {
            Some(key) => &mut item[key],
            None => &mut item,
        };
        if let (Value::String(name), 1..) = (name, number) {
            *name += &number.to_string();
        }
        item
    };
    (0..count).map(numbered).collect()
}

/// Values to put in the place of `valid`, on both sides of what `keyword` allows.
fn trials(keyword: &str, schema: &Value, valid: &Value) -> Vec<Value> {
    let bound = schema[keyword].as_f64().unwrap_or_default() as i64;
    let around = [bound - 1, bound, bound + 1].into_iter();
    let item = valid.get(0).cloned().unwrap_or_else(|| sample(&schema["items"]));
    let with = |name: String, value: Value| {
        let mut object = valid.clone();
        object[name] = value;
        object
    };
    match keyword {
        "type" | "x-kubernetes-int-or-string" => {
            vec![json!(1), json!(1.5), json!("1"), json!(true), json!([]), json!({}), json!(null)]
        }
        "enum" => [&schema["enum"].as_array().unwrap()[..], &[json!("other")]].concat(),
        "format" => vec![json!(i32::MAX), json!(1_i64 << 31), json!(-(1_i64 << 31) - 1)],
        "minimum" | "maximum" => around.map(Value::from).collect(),
        "minLength" | "maxLength" => {
            around.map(|it| "a".repeat(it.max(0) as usize).into()).collect()
        }
        "pattern" => vec![json!("a"), json!("A_ !"), json!("a\n")],
        "minItems" | "maxItems" => around.map(|count| distinct(schema, &item, count)).collect(),
        "x-kubernetes-list-type" => vec![json!([item, item])],
        "maxProperties" => {
            let entries = |count| (0..count).map(|it| (format!("a{it}"), json!("1")));
            around.map(|count| Map::from_iter(entries(count)).into()).collect()
        }
        "required" => {
            let names = schema["required"].as_array().unwrap().iter().filter_map(Value::as_str);
            names.map(|name| with(name.into(), Value::Null)).collect()
        }
        "properties" => vec![with("unknown".into(), json!("a"))],
        "additionalProperties" => vec![with("a".into(), json!([]))],
        "x-kubernetes-validations" if valid.is_string() || valid.is_number() => {
            let texts = ["", "0", "1Ki", "512Mi", "513Mi", "1Gi", "0s", "1ms", "1s", "1m", "9999h"];
            texts.map(Value::from).into()
        }
        "x-kubernetes-validations" => Vec::new(),
        inert if INERT.contains(&inert) => Vec::new(),
        other => panic!("{other} is in a schema: teach it to weir check, and to this test"),
    }
}

#[derive(Default)]
struct Generator {
    cases: Vec<Case>,
    /// Many fields have the same schema, and are tried once.
    seen: HashSet<String>,
}

impl Generator {
    /// `manifest` has a value at `place`, whose schema is `schema`.
    fn walk(&mut self, manifest: &Value, place: &str, schema: &Value) {
        if !self.seen.insert(schema.to_string()) {
            return;
        }
        let valid = manifest.pointer(place).unwrap();
        let replaced = |value| {
            let mut manifest = manifest.clone();
            *manifest.pointer_mut(place).unwrap() = value;
            manifest
        };
        for keyword in schema.as_object().unwrap().keys() {
            for value in trials(keyword, schema, valid) {
                let mut manifest = replaced(value);
                manifest["metadata"] = json!({"name": format!("case-{}", self.cases.len())});
                self.cases.push(Case { keyword: keyword.clone(), place: place.into(), manifest });
            }
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let mut object = valid.as_object().unwrap().clone();
            object.entry(name).or_insert_with(|| sample(field));
            self.walk(&replaced(object.into()), &format!("{place}/{name}"), field);
        }
        if let Some(items) = schema.get("items") {
            let list = if valid.get(0).is_some() { valid.clone() } else { json!([sample(items)]) };
            self.walk(&replaced(list), &format!("{place}/0"), items);
        }
    }
}

fn example(file: &str) -> Value {
    let text = fs::read_to_string(repository(&format!("examples/{file}.yaml"))).unwrap();
    let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    documents.into_iter().find(|it| it["apiVersion"] == "weir.dev/v1alpha1").unwrap()
}

/// As kubectl sends it.
fn without_nulls(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_nulls(item.take())),
        _ => {}
    }
    value
}

#[tokio::test]
async fn every_keyword_of_every_schema_gets_the_api_servers_verdict() {
    let mut generator = Generator::default();
    let files =
        ["cohort-sync", "buffer-flush", "sink-budget", "queue-handoff", "flag-rollout/two-flags"];
    for (kind, file) in weir::all_kinds().into_iter().zip(files) {
        let crd = json!(kind.crd());
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        generator.walk(&example(file), "/spec", schema);
    }
    let cases = generator.cases;
    let all: Vec<_> = cases.iter().map(|case| case.manifest.to_string()).collect();
    let check_some = async |some: &[String]| check(some.join("\n")).await.stderr;
    let checked = stream::iter(all.chunks(200)).then(check_some).collect::<String>();
    let (plane, checked) = tokio::join!(ControlPlane::with_crds(), checked);
    let client = plane.client().await;
    let create = async |case: &Case| {
        let mut kinds = weir::all_kinds().into_iter().map(|kind| kind.api_resource());
        let plural = kinds.find(|it| case.manifest["kind"] == it.kind).unwrap().plural;
        let body = without_nulls(case.manifest.clone()).to_string().into_bytes();
        let mut request = Request::new("/").create(&Default::default(), body).unwrap();
        let uri = format!(
            "/apis/weir.dev/v1alpha1/namespaces/default/{plural}?dryRun=All&fieldValidation=Strict"
        );
        *request.uri_mut() = uri.parse().unwrap();
        client
            .request::<Value>(request)
            .await
            .err()
            .map(|error| format!("{:.300}", error.to_string()))
    };
    let refusals: Vec<_> = stream::iter(&cases).map(create).buffered(4).collect().await;

    let mut wrong = Vec::new();
    for (number, (case, refusal)) in cases.iter().zip(&refusals).enumerate() {
        let name = format!("/case-{number}:");
        let fault = checked.lines().find(|line| line.contains(&name));
        if fault.is_some() != refusal.is_some() {
            let value = case.manifest.pointer(&case.place).unwrap().to_string();
            wrong.push(format!(
                "{} = {value:.80}\n  weir: {fault:?}\n  server: {refusal:?}",
                case.place
            ));
        }
    }
    assert!(wrong.is_empty(), "{} of {}:\n{}", wrong.len(), cases.len(), wrong.join("\n"));

    let keywords: BTreeSet<_> = cases.iter().map(|case| &case.keyword).collect();
    let refused = cases.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_some());
    assert_eq!(keywords, refused.map(|(case, _)| &case.keyword).collect());
    assert!(refusals.iter().filter(|it| it.is_none()).count() > cases.len() / 10);
}
