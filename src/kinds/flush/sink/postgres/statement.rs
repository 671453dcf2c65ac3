//! Turns a batch into one statement. Postgres itself parses the rows.

use std::collections::HashMap;

use super::describe::Description;
use crate::{
    api::buffer_flush::UnknownFields,
    kinds::flush::{
        rows::{Screened, screen},
        sink::{Batch, Failure},
    },
    store::postgres::identifier,
};

/// An insert and its parameters.
pub struct Statement {
    pub sql: String,
    /// The rows as a JSON array.
    pub rows: String,
    /// For each column with a default that only some rows set, which rows do.
    pub given: Vec<Vec<bool>>,
}

impl Statement {
    pub fn of(batch: &Batch, table: &Description, unknown: UnknownFields) -> (Self, Screened) {
        let columns = &table.columns;
        let numbers: HashMap<_, _> = columns.iter().map(|it| it.name.as_str()).zip(0..).collect();
        let mut given = vec![Vec::new(); columns.len()];
        let size: usize = batch.rows.iter().flatten().map(|row| row.len() + 1).sum();
        let (mut rows, mut count) = (String::with_capacity(size + 1), 0);
        let screened = screen(&batch.rows, batch.count_by.as_deref(), |row, fields| {
            for (name, _) in fields {
                match numbers.get(&**name) {
                    Some(&number) => {
                        let given: &mut Vec<bool> = &mut given[number as usize];
                        given.resize(count + 1, false);
                        given[count] = true;
                    }
                    None if unknown == UnknownFields::Ignore => {}
                    None => {
                        return Err(Failure::rejected(&format!(
                            "no column takes the field {name:?}"
                        )));
                    }
                }
            }
            rows.push(if count == 0 { '[' } else { ',' });
            rows.push_str(row);
            count += 1;
            Ok(())
        });
        rows.push(']');

        let (mut names, mut values, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
        let (mut shape, mut flags, mut mixed) = (Vec::new(), Vec::new(), Vec::new());
        for (column, mut given) in columns.iter().zip(given).filter(|(_, given)| !given.is_empty())
        {
            given.resize(count, false);
            let (name, alias) = (identifier(&column.name), format!("c{}", aliases.len()));
            values.push(match column.default.as_ref().filter(|_| given.contains(&false)) {
                Some(default) => {
                    mixed.push(given);
                    flags.push(format!("g{}", mixed.len()));
                    format!("case when g{} then {alias} else ({default}) end", mixed.len())
                }
                None => alias.clone(),
            });
            shape.push(format!("{name} {}", column.type_));
            names.push(name);
            aliases.push(alias);
        }
        let target = table.table();
        let sql = if names.is_empty() {
            format!("insert into {target} select from json_array_elements($1::text::json)")
        } else {
            let arrays: String =
                (0..flags.len()).map(|n| format!(", unnest(${}::bool[])", n + 2)).collect();
            aliases.extend(flags);
            let [names, values, shape, aliases] =
                [names, values, shape, aliases].map(|it| it.join(", "));
            format!(
                "insert into {target} ({names}) select {values} \
                 from rows from (json_to_recordset($1::text::json) as ({shape}){arrays}) as batch ({aliases})"
            )
        };
        (Self { sql, rows, given: mixed }, screened)
    }
}
