//! Turns a batch into one statement. Postgres parses the rows, once Weir has changed those that it
//! would refuse or misread for no fault of theirs.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::{
    describe::Description,
    shape::{Checker, Shape, check_escapes},
};
use crate::{
    api::buffer_flush::UnknownFields,
    kinds::flush::{
        fault::Fault,
        json::{self, Field, Respellings},
    },
    store::postgres::identifier,
};

/// With a column's number, the name of a field that marks an explicit NULL. Postgres reads a field that
/// is missing as NULL too, and only that takes the default.
const NULL_MARK: &str = "weir:null:";

/// An insert and its rows.
pub struct Statement {
    /// The insert, before and after the expression that gives the rows as JSON.
    pub sql: (String, String),
    /// The rows as a JSON array.
    pub json: String,
    pub rows: Vec<SentRow>,
    /// The name and the type of each column that a row sets.
    pub columns: Vec<(String, String)>,
}

impl Statement {
    /// About how many bytes the rows before this index in the batch have.
    pub fn bytes_before(&self, index: u32) -> u64 {
        let number = self.rows.partition_point(|row| row.index < index);
        self.rows.get(number).map_or(0, |row| row.place.start as u64 - 1)
    }
}

pub struct SentRow {
    /// Its index in the batch.
    pub index: u32,
    /// Its bytes in Redis.
    pub size: u32,
    /// Where it is in [`Statement::json`].
    pub place: Range<usize>,
}

pub struct Encoder {
    table: Arc<Description>,
    unknown_fields: UnknownFields,
    numbers: HashMap<String, usize>,
    shapes: Vec<Shape>,
    /// For each column, what the rows so far do with it.
    uses: Vec<Use>,
    /// The column of each field of the last row.
    found: Vec<Option<usize>>,
    json: String,
    rows: Vec<SentRow>,
}

#[derive(Clone, Default)]
struct Use {
    rows: usize,
    /// The number of rows in the batch when it was last named, so that a repeated field counts once.
    named_at: usize,
}

impl Encoder {
    pub fn new(table: Arc<Description>, unknown_fields: UnknownFields) -> Self {
        let columns = &table.columns;
        Self {
            numbers: columns.iter().map(|it| it.name.clone()).zip(0..).collect(),
            shapes: columns.iter().map(|it| Shape::of(it.type_oid, &table.types)).collect(),
            uses: vec![Use::default(); columns.len()],
            found: Vec::new(),
            json: String::new(),
            rows: Vec::new(),
            unknown_fields,
            table,
        }
    }

    pub fn push(&mut self, index: u32, row: &str, fields: &[Field]) -> Result<(), Fault> {
        let respellings = self.read(fields, json::has_escapes(row))?;
        self.json.push(if self.rows.is_empty() { '[' } else { ',' });
        let start = self.json.len();
        let has_default = |number: usize| self.table.columns[number].default.is_some();
        let needs_rewriting = |(field, number): (&Field, &Option<usize>)| {
            number.is_none_or(|number| field.1 == "null" && has_default(number))
        };
        if fields.iter().zip(&self.found).any(needs_rewriting) {
            let mut respelled = String::new();
            respellings.apply(row, &mut respelled);
            self.rewrite(&respelled);
        } else {
            respellings.apply(row, &mut self.json);
        }
        self.rows.push(SentRow { index, size: row.len() as u32, place: start..self.json.len() });
        for number in self.found.iter().flatten() {
            let used = &mut self.uses[*number];
            used.rows += usize::from(used.named_at != self.rows.len());
            used.named_at = self.rows.len();
        }
        Ok(())
    }

    pub fn check(&mut self, fields: &[Field]) -> Result<(), Fault> {
        self.read(fields, true).map(drop)
    }

    pub fn size(&self) -> u64 {
        self.json.len() as u64
    }

    pub fn finish(mut self) -> Statement {
        self.json.push(']');
        let (mut names, mut values, mut shape) = (Vec::new(), Vec::new(), Vec::new());
        let mut columns = Vec::new();
        for (number, column) in self.table.columns.iter().enumerate() {
            let (name, rows) = (identifier(&column.name), self.uses[number].rows);
            if rows == 0 {
                continue;
            }
            let (read_as, mut value) = match self.shapes[number] {
                Shape::Json => ("text", format!("batch.{name}::json")),
                _ => (self.base_type(number), format!("batch.{name}")),
            };
            shape.push(format!("{name} {read_as}"));
            if let Some(default) = column.default.as_ref().filter(|_| rows < self.rows.len()) {
                let mark = identifier(&format!("{NULL_MARK}{number}"));
                shape.push(format!("{mark} bool"));
                value = format!(
                    "case when num_nonnulls(batch.{name}, batch.{mark}) > 0 then {value} else ({default}) end"
                );
            }
            if self.shapes[number] != Shape::Json {
                columns.push((column.name.clone(), column.type_.clone()));
            }
            names.push(name);
            values.push(value);
        }
        let target = self.table.table();
        let [names, values, shape] = [names, values, shape].map(|it| it.join(", "));
        let sql = if names.is_empty() {
            (format!("insert into {target} select from json_array_elements("), ")".into())
        } else {
            let start =
                format!("insert into {target} ({names}) select {values} from json_to_recordset(");
            (start, format!(") as batch ({shape})"))
        };
        Statement { sql, json: self.json, rows: self.rows, columns }
    }

    /// Finds each field's column, and checks its value.
    fn read(&mut self, fields: &[Field], has_escapes: bool) -> Result<Respellings, Fault> {
        let respellings = Respellings::default();
        let mut checker = Checker { unknown_fields: self.unknown_fields, respellings };
        self.found.resize(fields.len(), None);
        for ((name, value), found) in fields.iter().zip(&mut self.found) {
            if found.is_none_or(|number| self.table.columns[number].name != *name) {
                *found = self.numbers.get(&**name).copied();
            }
            let checked = match found.map(|number| &self.shapes[number]) {
                None => checker.meet_unknown(value),
                Some(Shape::Json) if *value == "null" => Ok(()),
                // As a string it passes through Postgres's parser untouched.
                Some(Shape::Json) => {
                    checker.respellings.add(value, json::string(value));
                    Ok(())
                }
                Some(shape) if has_escapes => check_escapes(value).and(checker.check(shape, value)),
                Some(shape) => checker.check(shape, value),
            };
            checked.map_err(|fault| fault.in_field(name))?;
        }
        Ok(checker.respellings)
    }

    /// Appends the row that was read last, without the fields that are no columns, and with marks.
    fn rewrite(&mut self, row: &str) {
        let mut separator = '{';
        for ((key, value), number) in json::entries(row).into_iter().flatten().zip(&self.found) {
            let Some(number) = number else { continue };
            self.json.push(std::mem::replace(&mut separator, ','));
            self.json.extend([key, ":", value]);
            if value == "null" && self.table.columns[*number].default.is_some() {
                self.json.push_str(&format!(",\"{NULL_MARK}{number}\":true"));
            }
        }
        self.json.push_str(if separator == '{' { "{}" } else { "}" });
    }

    /// The column's type without its domains. Those would refuse the NULL of a row that leaves it out,
    /// and are checked anyway when the value is stored.
    fn base_type(&self, number: usize) -> &str {
        let column = &self.table.columns[number];
        let (mut oid, mut name) = (column.type_oid, &column.type_);
        while let Some(parts) = self.table.types.get(&oid)
            && let Some(base) = parts.domain_of
        {
            oid = base;
            name = &parts.domain_of_name;
        }
        name
    }
}
