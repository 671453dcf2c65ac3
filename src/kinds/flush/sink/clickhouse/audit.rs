//! Whether every table that an insert reaches would drop a second copy of it. It is pure.

use std::collections::BTreeSet;

use super::{
    catalog::{Definition, Reached},
    faults::{Fault, refusal},
    sql::{self, identifier},
};
use crate::{
    api::{Problem, Reason},
    kinds::flush::fault,
};

/// From here on a token reaches the targets of views whole.
const OLDEST_VERSION: (u32, u32) = (24, 8);
/// One insert can use 100 places, one for each partition.
const SMALLEST_WINDOW: u64 = 100;
const SHORTEST_WINDOW: u64 = 600;
const DEPTH_LIMIT: usize = 64;

/// How long one table remembers a token.
#[derive(Debug)]
pub struct Window {
    /// The table's index among those reached.
    pub table: usize,
    pub blocks: u64,
    /// Only replicated tables also forget by age.
    pub seconds: Option<u64>,
}

/// What it takes for the tables to deduplicate.
#[derive(Debug, Default)]
pub struct Terms {
    pub windows: Vec<Window>,
    /// Columns that each row must set, because their defaults would move it between tries.
    pub required: BTreeSet<String>,
}

/// Gives every fix at once.
pub fn audit(tables: &[Reached]) -> Result<Terms, Problem> {
    let mut audit = Audit { tables, terms: Terms::default(), faults: Vec::new() };
    for (index, table) in tables.iter().enumerate() {
        for copy in &table.copies {
            if let Err(cause) = audit.check(index, copy) {
                audit.find_fault(index, cause, None);
            }
        }
    }
    if audit.faults.is_empty() { Ok(audit.terms) } else { Err(refusal(&audit.faults)) }
}

/// The major and minor numbers of a server's version.
fn release(version: &str) -> (u32, u32) {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

struct Audit<'a> {
    tables: &'a [Reached],
    terms: Terms,
    faults: Vec<Fault>,
}

impl Audit<'_> {
    /// Notes what is wrong with the table at `index`, and the `setting` that puts it right.
    fn find_fault(&mut self, index: usize, cause: String, setting: Option<String>) {
        let table = &self.tables[index];
        let source = table.fed_by.map(|source| &self.tables[source]);
        let view = source.filter(|source| source.copies[0].engine == "MaterializedView");
        let fault = Fault {
            table: table.place.quoted(),
            view: view.map(|view| view.place.quoted()),
            cause,
            statement: setting
                .map(|it| format!("ALTER TABLE {} MODIFY SETTING {it}", table.place.key())),
        };
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn check(&mut self, index: usize, copy: &Definition) -> Result<(), String> {
        if release(&copy.version) < OLDEST_VERSION {
            return Err(format!(
                "is on ClickHouse {}. Upgrade that to 24.8 or later",
                copy.version
            ));
        }
        match copy.engine.as_str() {
            "MaterializedView" => Ok(()),
            "Null" if self.tables.iter().any(|table| table.fed_by == Some(index)) => Ok(()),
            "Distributed" => {
                let tokens = sql::tokens(&copy.engine_full);
                let key = sql::arguments(&tokens).get(3).copied().unwrap_or_default();
                self.trace(index, key, 0).map_err(|call| {
                    format!("has a sharding key that depends on {call}), so a retry would reach other shards. Create it anew with a key such as cityHash64(id)")
                })
            }
            engine if engine.ends_with("MergeTree") => {
                self.check_window(index, copy);
                self.check_synchronous(index, copy);
                self.trace(index, &sql::tokens(&copy.partition_key), 0).map_err(|call| {
                    format!("has a partition key that depends on {call}), so a retry could land in another partition. Derive that column from the row's own fields")
                })
            }
            engine => Err(format!(
                "has the engine {engine}, which does not deduplicate. Send rows to a MergeTree table"
            )),
        }
    }

    fn check_window(&mut self, index: usize, copy: &Definition) {
        let table = &self.tables[index];
        let mut at_least = |name: &str, least: u64, suggested: u64| {
            let defaults = table.defaults.iter().filter(|setting| setting.name == name);
            let default = defaults.filter_map(|setting| setting.value.parse().ok()).min();
            let value = sql::setting(&copy.engine_full, name).or(default).unwrap_or(0);
            if value < least {
                let cause = format!("has a deduplication window of {value}");
                self.find_fault(index, cause, Some(format!("{name} = {suggested}")));
            }
            value
        };
        let (blocks, seconds) = if copy.engine.starts_with("Replicated")
            || copy.engine.starts_with("Shared")
        {
            let blocks = at_least("replicated_deduplication_window", SMALLEST_WINDOW, 10_000);
            (
                blocks,
                Some(at_least("replicated_deduplication_window_seconds", SHORTEST_WINDOW, 3600)),
            )
        } else {
            (at_least("non_replicated_deduplication_window", SMALLEST_WINDOW, 10_000), None)
        };
        self.terms.windows.push(Window { table: index, blocks, seconds });
    }

    /// A table's own `async_insert` wins over an insert's, and merges batches with other writers' rows.
    fn check_synchronous(&mut self, index: usize, copy: &Definition) {
        let defaults = &self.tables[index].defaults;
        let by_default = defaults.iter().any(|it| it.name == "async_insert" && it.value != "0");
        if sql::setting(&copy.engine_full, "async_insert").map_or(by_default, |it| it != 0) {
            let cause = "has async_insert = 1, which no insert can override";
            self.find_fault(index, cause.into(), Some("async_insert = 0".into()));
        }
    }

    /// Fails with the call that makes `expression`, over the table at `index`, differ between tries.
    fn trace(&mut self, index: usize, expression: &[&str], depth: usize) -> Result<(), String> {
        if let Some(call) = sql::volatile_call(expression) {
            return Err(call.into());
        }
        sql::names(expression).try_for_each(|name| self.trace_column(index, &name, depth + 1))
    }

    fn trace_column(&mut self, index: usize, name: &str, depth: usize) -> Result<(), String> {
        let (tables, table) = (self.tables, &self.tables[index]);
        if depth > DEPTH_LIMIT {
            return Ok(());
        }
        if let Some(source) = table.fed_by.filter(|_| table.copies[0].engine == "MaterializedView")
        {
            let select = sql::tokens(&table.copies[0].as_select);
            let Some(expression) = sql::aliased(&select, name) else {
                return self.trace_column(source, name, depth + 1);
            };
            // Within its own expression, an alias means the source's column.
            let (own, others): (Vec<&str>, Vec<&str>) =
                expression.iter().partition(|token| sql::unquote(token) == name);
            return self.trace(source, &own, depth).and(self.trace(index, &others, depth));
        }
        let Some(column) = table.columns.iter().find(|column| column.name == name) else {
            return Ok(());
        };
        let settable = ["", "DEFAULT", "EPHEMERAL"].contains(&column.default_kind.as_str());
        let supplies = |source: &usize| {
            let source = &tables[*source];
            let select = sql::tokens(&source.copies[0].as_select);
            let selected = select.is_empty()
                || select.contains(&"*")
                || sql::names(&select).any(|it| it == name);
            settable && selected && source.columns.iter().any(|column| column.name == name)
        };
        if let Some(source) = table.fed_by.filter(supplies) {
            return self.trace_column(source, name, depth + 1);
        }
        match self.trace(index, &sql::tokens(&column.default_expression), depth) {
            Err(_) if settable && table.fed_by.is_none() => {
                self.terms.required.insert(name.into());
                Ok(())
            }
            traced => traced,
        }
    }
}

/// What is wrong with a row that leaves out one of [`Terms::required`].
pub fn left_out(table: &str, column: &str) -> fault::Fault {
    let name = identifier(column);
    let cause = format!(
        "the row leaves out {name}, whose default changes between tries and decides where it is stored. Set it, or run: ALTER TABLE {table} MODIFY COLUMN {name} DEFAULT <expression of its other fields>"
    );
    let fault = fault::Fault::new(cause).in_field(column);
    fault::Fault { reason: Reason::SinkCannotDeduplicate, ..fault }
}
