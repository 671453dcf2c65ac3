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
    /// What follows the table's name in an insert. Only a list lets a row set an `EPHEMERAL` column.
    pub list: String,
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
    /// Its other types in the tables behind a Distributed table. The server wraps a value to fit those.
    pub shard_types: Vec<Type>,
    /// Whether its default is other than its type's, and so must be left to the server.
    pub has_default: bool,
    /// A byte for each row as far as the last that named it: 1 if the row takes the default.
    pub defaulted: StreamId,
}

impl Columns {
    pub fn of(tables: &[Reached], required: &BTreeSet<String>, dialect: Dialect) -> Self {
        let table = &tables[0];
        let is_shard = |it: &&Reached| {
            it.fed_by == Some(0)
                && it.copies[0].engine != "MaterializedView"
                && table.copies[0].engine == "Distributed"
        };
        let of_shards: Vec<_> = tables.iter().filter(is_shard).flat_map(|it| &it.columns).collect();
        let mut parser = Parser { dialect: &dialect, streams: 0 };
        let settable = table
            .columns
            .iter()
            .filter(|it| ["", "DEFAULT", "EPHEMERAL"].contains(&&*it.default_kind));
        let all: Vec<_> = settable
            .map(|column| Column {
                name: column.name.clone(),
                type_: parser.parse(&column.type_),
                shard_types: (of_shards.iter())
                    .filter(|it| it.name == column.name && it.type_ != column.type_)
                    .map(|it| parser.parse(&it.type_))
                    .collect(),
                has_default: !["", "NULL", "[]", "map()"].contains(&&*column.default_expression),
                defaulted: parser.new_stream(),
            })
            .collect();
        let names: Vec<_> = all.iter().map(|it| sql::identifier(&it.name)).collect();
        let needs_list = table.columns.iter().any(|it| it.default_kind == "EPHEMERAL");
        let list = if needs_list { format!(" ({})", names.join(", ")) } else { String::new() };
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
        Self { all, dialect, list, has_json, streams, required, by_name, by_lowercase_name }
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
