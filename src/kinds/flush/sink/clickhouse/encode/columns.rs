//! The columns that a row can set, ready for the encoder.

use std::collections::{BTreeSet, HashMap};

use super::{
    streams::StreamId,
    types::{Parser, Type},
};
use crate::kinds::flush::{
    fault::Fault,
    sink::clickhouse::{audit::left_out, catalog::Reached, dialect::Dialect, sql},
};

/// A table's columns, and how its server reads values.
pub struct Columns {
    pub all: Vec<Column>,
    pub dialect: Dialect,
    /// Whether any has the type `JSON`, at any depth.
    pub has_json: bool,
    /// How many streams they have together.
    pub streams: usize,
    /// The columns that each row must set, and what is wrong with one that does not.
    pub required: Vec<(usize, Fault)>,
    by_name: HashMap<String, usize>,
    /// None where several columns differ only in letter case.
    by_lowercase_name: HashMap<String, Option<usize>>,
}

pub struct Column {
    pub name: String,
    pub type_: Type,
    /// Whether its default is other than its type's, and so must be left to the server.
    pub has_default: bool,
    /// A byte for each row as far as the last that named it: 1 if the row takes the default.
    pub defaulted: StreamId,
}

impl Columns {
    pub fn of(table: &Reached, required: &BTreeSet<String>, dialect: Dialect) -> Self {
        let mut parser = Parser { dialect: &dialect, streams: 0 };
        let settable =
            table.columns.iter().filter(|it| ["", "DEFAULT"].contains(&&*it.default_kind));
        let all: Vec<_> = settable
            .map(|column| Column {
                name: column.name.clone(),
                type_: parser.parse(&column.type_),
                has_default: !["", "NULL", "[]", "map()"].contains(&&*column.default_expression),
                defaulted: parser.new_stream(),
            })
            .collect();
        let by_name: HashMap<_, _> = all.iter().map(|it| it.name.clone()).zip(0..).collect();
        let mut by_lowercase_name = HashMap::new();
        for (name, index) in by_name.iter().filter(|_| dialect.ignores_case) {
            let entry = by_lowercase_name.entry(name.to_ascii_lowercase());
            entry.and_modify(|only| *only = None).or_insert(Some(*index));
        }
        // No row can set a required column that is not among these, so each row is refused.
        let index = |name| by_name.get(name).copied().unwrap_or(usize::MAX);
        let required = required.iter().map(|it| (index(it), left_out(&table.place.quoted(), it)));
        let (required, streams) = (required.collect(), parser.streams);
        let has_json = table
            .columns
            .iter()
            .any(|it| sql::tokens(&it.type_).iter().any(|it| it.starts_with("JSON")));
        Self { all, dialect, has_json, streams, required, by_name, by_lowercase_name }
    }

    /// The index of the column that takes the field `name`.
    pub fn find(&self, name: &str) -> Result<Option<usize>, &'static str> {
        if let Some(index) = self.by_name.get(name) {
            return Ok(Some(*index));
        }
        match self.by_lowercase_name.get(&name.to_ascii_lowercase()) {
            Some(None) => Err("matches several columns that differ in letter case"),
            found => Ok(found.copied().flatten()),
        }
    }

    /// Whether an object in the field `name` is read as the columns `name.*`.
    pub fn is_nested(&self, name: &str) -> bool {
        let is_within =
            |it: &Column| it.name.strip_prefix(name).is_some_and(|it| it.starts_with('.'));
        self.dialect.imports_nested && self.all.iter().any(is_within)
    }
}
