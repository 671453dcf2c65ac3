//! Finding every table that an insert reaches: through views, and through Distributed tables.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    client::{ACCESS_DENIED, Client, Error},
    sql::{self, identifier, literal},
};
use crate::api::{Problem, Reason, Safety};

/// It changes with a table's definition, and when a view is attached to it or detached. A Distributed
/// table stores nothing, and behind a balancer each server's has another uuid, so that is left out.
pub const DEFINITION_HASH: &str = "toUInt64(bitShiftRight(sipHash64(if(engine = 'Distributed', defaultValueOfArgumentType(uuid), uuid), create_table_query, arraySort(dependencies_table)), 16))";
const TABLE_LIMIT: usize = 256;

/// Where a table is.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The cluster whose shards have it. None is the server that Weir talks to.
    pub cluster: Option<String>,
    pub database: String,
    pub name: String,
}

/// One table that an insert reaches.
#[derive(Debug)]
pub struct Reached {
    pub place: Place,
    /// The index of the table that passes rows to it.
    pub fed_by: Option<usize>,
    /// One for each shard.
    pub copies: Vec<Definition>,
    pub columns: Vec<Column>,
    /// Its server's defaults for the settings of deduplication.
    pub defaults: Vec<Setting>,
}

#[derive(Debug, Deserialize)]
pub struct Definition {
    pub uuid: String,
    pub engine: String,
    pub engine_full: String,
    pub partition_key: String,
    pub as_select: String,
    pub hash: u64,
    pub version: String,
    create_table_query: String,
    dependencies_database: Vec<String>,
    dependencies_table: Vec<String>,
    /// Older servers lack these two.
    #[serde(default)]
    target_database: String,
    #[serde(default)]
    target_table: String,
}

#[derive(Debug, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub default_kind: String,
    pub default_expression: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Place {
    /// Its name in a statement.
    pub fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.database), identifier(&self.name))
    }

    /// Its name among the tables of all clusters.
    pub fn key(&self) -> String {
        format!("{}{}", self.quoted(), self.on_cluster())
    }

    pub fn on_cluster(&self) -> String {
        self.cluster
            .as_ref()
            .map(|it| format!(" ON CLUSTER {}", identifier(it)))
            .unwrap_or_default()
    }

    /// A system table of the servers that have it.
    pub fn system(&self, table: &str) -> String {
        match &self.cluster {
            Some(cluster) => format!("cluster({}, system.{table})", literal(cluster)),
            None => format!("system.{table}"),
        }
    }

    /// Its rows in a system table that has its name in `column`.
    pub fn rows_in(&self, table: &str, column: &str) -> String {
        let (database, name) = (literal(&self.database), literal(&self.name));
        format!("{} WHERE database = {database} AND {column} = {name}", self.system(table))
    }
}

/// Unverified unless the user sees every table. ClickHouse leaves the views that a user may not see out
/// of a table's list of views, and inserts reach them all the same.
pub async fn visibility(client: &Client) -> Result<Safety, Problem> {
    let anywhere = "EXISTS TABLE weir_asks_if_it_sees_every_database.any_table";
    match client.query_with::<IgnoredAny>(anywhere.into(), "", &[]).await {
        Ok(_) => Ok(Safety::Safe),
        Err(Error::Exception { code: ACCESS_DENIED, .. }) => {
            let message = "The user may not see every table, so there may be a view on this one that stores a batch twice. Work goes on. Run: GRANT SHOW TABLES ON *.* TO <user>";
            Ok(Safety::Unverified(Problem::new(Reason::StoreUnverified, message)))
        }
        Err(error) => Err(client.explain(&error)),
    }
}

/// The table at `root`, and then each one that it passes rows to.
pub async fn reach(client: &Client, root: Place) -> Result<Vec<Reached>, Problem> {
    let (mut reached, mut pending) = (Vec::<Reached>::new(), vec![(root, None)]);
    while let Some((place, fed_by)) = pending.pop() {
        if reached.len() == TABLE_LIMIT {
            let message = format!("An insert reaches over {TABLE_LIMIT} tables. Drop some views.");
            return Err(Problem::new(Reason::SinkCannotDeduplicate, message));
        }
        let neighbour = reached.iter().find(|it| it.place.cluster == place.cluster);
        let defaults = match neighbour {
            Some(neighbour) => neighbour.defaults.clone(),
            None => client.query(defaults_query(&place)).await?,
        };
        let copies: Vec<Definition> = client.query(definition_query(&place)).await?;
        if copies.is_empty() {
            let message = format!(
                "ClickHouse has no table {}, or none that the user may see. Create it, or GRANT SHOW on it.",
                place.key()
            );
            return Err(Problem::new(Reason::SinkNotFound, message));
        }
        let columns = "SELECT DISTINCT name, type, default_kind, default_expression FROM";
        let columns: Vec<Column> =
            client.query(format!("{columns} {}", place.rows_in("columns", "table"))).await?;
        if columns.is_empty() {
            let message = format!(
                "The user may not see the columns of a table that inserts reach. Run: GRANT SHOW ON {} TO <user>",
                place.quoted()
            );
            return Err(Problem::new(Reason::SinkAuthFailed, message));
        }
        for next in copies.iter().flat_map(|copy| copy.feeds(&place)) {
            let next = (next, Some(reached.len()));
            if !pending.contains(&next) {
                pending.push(next);
            }
        }
        reached.push(Reached { place, fed_by, copies, columns, defaults });
    }
    Ok(reached)
}

fn definition_query(place: &Place) -> String {
    format!(
        "SELECT uuid, engine, engine_full, partition_key, as_select, create_table_query, \
         dependencies_database, dependencies_table, COLUMNS('^target_'), \
         {DEFINITION_HASH} AS hash, version() AS version FROM {} ORDER BY uuid",
        place.rows_in("tables", "name")
    )
}

fn defaults_query(place: &Place) -> String {
    let [plain, replicated] =
        ["merge_tree_settings", "replicated_merge_tree_settings"].map(|it| place.system(it));
    format!(
        "SELECT name, value FROM {plain} WHERE name IN ('non_replicated_deduplication_window', 'async_insert') \
         UNION ALL SELECT name, value FROM {replicated} WHERE name LIKE 'replicated_deduplication_window%' OR name = 'async_insert'"
    )
}

impl Definition {
    /// Whether it may reject a row that it would have taken a moment ago.
    pub fn is_fickle(&self) -> bool {
        let tokens = sql::tokens(&self.create_table_query);
        let looks_up = tokens.iter().any(|token| token.starts_with("dict") && token.ends_with('('));
        looks_up || (tokens.contains(&"CONSTRAINT") && sql::volatile_call(&tokens).is_some())
    }

    /// The tables that this one, at `place`, passes rows to.
    fn feeds(&self, place: &Place) -> Vec<Place> {
        let beside = |(database, name)| Place { cluster: place.cluster.clone(), database, name };
        let views = self.dependencies_database.iter().cloned().zip(self.dependencies_table.clone());
        let own = match self.engine.as_str() {
            "MaterializedView" => Some(beside(self.view_target(place))),
            "Distributed" => self.shards(place),
            _ => None,
        };
        views.map(beside).chain(own).collect()
    }

    fn view_target(&self, place: &Place) -> (String, String) {
        if !self.target_table.is_empty() {
            return (self.target_database.clone(), self.target_table.clone());
        }
        sql::view_target(&self.create_table_query).unwrap_or_else(|| {
            let inner = match self.uuid.trim_matches(['0', '-']) {
                "" => format!(".inner.{}", place.name),
                _ => format!(".inner_id.{}", self.uuid),
            };
            (place.database.clone(), inner)
        })
    }

    fn shards(&self, place: &Place) -> Option<Place> {
        let tokens = sql::tokens(&self.engine_full);
        let arguments = sql::arguments(&tokens);
        let text = |index: usize| Some(sql::unquote(arguments.get(index)?.first()?));
        let database =
            text(1).filter(|it| !it.is_empty()).unwrap_or_else(|| place.database.clone());
        Some(Place { cluster: text(0), database, name: text(2)? })
    }
}
