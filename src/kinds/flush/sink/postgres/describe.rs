//! What Postgres says of the table, and whether Weir can store a batch there once.

use std::collections::HashMap;

use serde::Deserialize;

use super::shape::TypeParts;

use crate::{
    api::{Problem, Reason, buffer_flush::UnknownFields},
    kinds::flush::sink::{digest, spell_items, spell_text},
    store::postgres::{identifier, literal},
};

/// The answer to `describe.sql`.
#[derive(Debug, Deserialize)]
pub struct Description {
    oid: i64,
    schema: String,
    name: String,
    kind: String,
    logged: bool,
    insertable: bool,
    user: String,
    /// Whether the user may use the table of markers. None if that does not exist.
    pub markers: Option<bool>,
    creatable: bool,
    /// The columns that an insert can set.
    pub columns: Vec<Column>,
    /// Whether row-level security is on.
    #[serde(default)]
    pub has_policies: bool,
    /// Their types and the parts of those, by oid.
    #[serde(default)]
    pub types: HashMap<u32, TypeParts>,
    rules: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: String,
    #[serde(default)]
    pub type_oid: u32,
    required: bool,
    /// An expression, as Postgres prints it.
    pub default: Option<String>,
}

impl Description {
    pub fn table(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    pub fn marker_table(&self) -> String {
        format!("{}.weir_flushed", identifier(&self.schema))
    }

    pub fn create_markers(&self) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {} (token text PRIMARY KEY, stream text NOT NULL, segment text NOT NULL, flushed_at timestamptz NOT NULL DEFAULT now())",
            self.marker_table()
        )
    }

    /// All that decides whether a row is taken.
    pub fn digest(&self, unknown_fields: UnknownFields) -> String {
        digest(&self.spelling(unknown_fields))
    }

    fn spelling(&self, unknown_fields: UnknownFields) -> String {
        let columns = spell_items(self.columns.iter().map(|column| {
            let (name, type_) = (spell_text(&column.name), spell_text(&column.type_));
            let default = column.default.as_ref().map_or("None".into(), |it| format!("Some({})", spell_text(it)));
            let required = column.required;
            format!("Column {{ name: {name}, type_: {type_}, required: {required}, default: {default} }}")
        }));
        let rules = spell_items(self.rules.iter().map(|rule| spell_text(rule)));
        let unknown_fields = match unknown_fields {
            UnknownFields::Reject => "Reject",
            UnknownFields::Ignore => "Ignore",
        };
        format!("({}, [{columns}], [{rules}], {unknown_fields})", self.oid)
    }

    pub fn audit(&self) -> Result<(), Problem> {
        let (table, user) = (self.table(), identifier(&self.user));
        let grant = format!("GRANT SELECT, INSERT, DELETE ON {} TO {user}", self.marker_table());
        let cause = if !["r", "p"].contains(&self.kind.as_str()) {
            "is no ordinary table, so its rows may not commit with their marker. Name the table behind it".into()
        } else if !self.logged {
            format!("is unlogged, so a crash would empty it. Run: ALTER TABLE {table} SET LOGGED")
        } else if !self.insertable {
            let message =
                format!("The user may not insert. Run: GRANT INSERT ON {table} TO {user}");
            return Err(Problem::new(Reason::SinkAuthFailed, message));
        } else if self.markers == Some(false) {
            format!("has a table of markers that the user may not use. Run: {grant}")
        } else if self.markers.is_none() && !self.creatable {
            format!("needs a table of markers. Run: {}; {grant}", self.create_markers())
        } else {
            return Ok(());
        };
        Err(Problem::new(Reason::SinkCannotDeduplicate, format!("{table} {cause}")))
    }
}

/// The query that describes the table `written`. Its name may have a schema, and either part quotes.
pub fn query(written: &str) -> String {
    let plain = |part: &str| match part.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => part.to_owned(),
    };
    let qualified = written
        .match_indices('.')
        .map(|(dot, _)| (literal(&plain(&written[..dot])), literal(&plain(&written[dot + 1..]))));
    let (schemas, names): (Vec<_>, Vec<_>) =
        qualified.chain([("null".into(), literal(&plain(written)))]).unzip();
    format!(include_str!("describe.sql"), schemas = schemas.join(", "), names = names.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn schema_is_spelled_as_stored_ledgers_have_it() {
        let columns = json!([
            {"name": "n", "type": "bigint", "required": true, "default": null},
            {"name": "a \"ü\"", "type": "text", "required": false, "default": "'\\\n'::text"},
        ]);
        let description: Description = serde_json::from_value(json!({
            "oid": 7, "schema": "", "name": "", "kind": "", "logged": true, "insertable": true,
            "user": "", "creatable": true, "columns": columns, "rules": ["1", "2"],
        }))
        .unwrap();
        let expected = r#"(7, [Column { name: "n", type_: "bigint", required: true, default: None }, Column { name: "a \"ü\"", type_: "text", required: false, default: Some("'\\\n'::text") }], ["1", "2"], Reject)"#;
        assert_eq!(description.spelling(UnknownFields::Reject), expected);
    }
}
