//! The parts of a CustomResourceDefinition that are the same for every kind.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON, ValidationRule,
};
use serde_json::json;

/// The CEL rule on most resources' names, and its message.
pub const NAME_RULE: (&str, &str) = (
    "size(self.metadata.name) <= 63",
    "metadata.name becomes a label: write 63 characters at most",
);

/// Adds the shared category, printer columns and defaults to a derived definition.
pub fn finish_crd(
    mut crd: CustomResourceDefinition,
    name_rule: (&str, &str),
) -> CustomResourceDefinition {
    crd.spec.names.categories = Some(vec!["weir".into()]);
    for version in &mut crd.spec.versions {
        let own = version.additional_printer_columns.take().unwrap_or_default();
        let first = [condition("Ready", "Ready", "status"), condition("Safe", "Safe", "status")];
        let age = column("Age", "date", ".metadata.creationTimestamp".into());
        let last = [age, condition("Message", "Ready", "message")];
        version.additional_printer_columns =
            Some(first.into_iter().chain(own).chain(last).collect());

        let Some(root) = version.schema.as_mut().and_then(|s| s.open_api_v3_schema.as_mut()) else {
            continue;
        };
        root.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: name_rule.0.into(),
            message: Some(name_rule.1.into()),
            ..Default::default()
        }]);
        // kstatus takes a resource with no status for healthy. This lets `observedGeneration: -1` in.
        if let Some(status) = root.properties.as_mut().and_then(|fields| fields.get_mut("status")) {
            status.default = Some(JSON(json!({})));
            status.nullable = None;
        }
    }
    crd
}

fn condition(name: &str, type_: &str, field: &str) -> Column {
    column(name, "string", format!(r#".status.conditions[?(@.type=="{type_}")].{field}"#))
}

fn column(name: &str, type_: &str, json_path: String) -> Column {
    Column { name: name.into(), type_: type_.into(), json_path, ..Default::default() }
}
