//! A mapped table as the database defines it at present.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use mysql_async::Conn;
use xxhash_rust::xxh3::xxh3_64;

use crate::binlog::server::Server;
use crate::binlog::{Cell, Storage};
use crate::column::{Column, Kind, is_same_name};
use crate::mapping::Table;
use crate::row::{Form, Row};
use crate::schema::{TableName, apply_declared, no_such_table, read_cascades, read_columns};
use crate::shape::{Shape, Uses};
use crate::{Database, Mapping};

pub struct Watch {
    pub table: Arc<Table>,
    pub name: TableName,
    /// `None` while there is no such table.
    pub columns: Option<Vec<Column>>,
    /// The error says why its rows have no keys that can be told.
    pub shape: Result<Shape, String>,
    pub parents: Vec<Parent>,
}

/// A table whose changes a foreign key passes on.
#[derive(Debug)]
pub struct Parent {
    pub name: TableName,
    pub exists: bool,
    pub on_delete: bool,
    /// The indexes of the columns whose updates are passed on.
    pub on_update: Vec<usize>,
}

/// Whether each of the keys' columns is an integer, by its name in lower case.
pub type KeyKinds = BTreeMap<String, bool>;

/// All that the mapping asks of `levee sync` for a table.
pub fn describe_work(table: &Table) -> String {
    let templates = Vec::from_iter(table.templates().map(ToString::to_string));
    let filter = table.filter.as_ref().map(|filter| (&filter.key, filter.item.to_string()));
    let columns = table.columns.as_ref().map(|columns| Vec::from_iter(columns.iter().map(|(name, _)| name)));
    let stream = table.stream.as_ref().map(|stream| &stream.key);
    format!("{} {templates:?} {:?} {columns:?} {filter:?} {stream:?}", table.name, table.encoding)
}

impl Watch {
    pub async fn read_all(mapping: &Mapping, database: &Database, server: &mut Server) -> Result<Vec<Self>> {
        let mut watches = Vec::new();
        for table in &mapping.tables {
            watches.push(Self::read(table, TableName::of(table, database)?, &mut server.connection).await?);
        }
        Ok(watches)
    }

    pub async fn read(table: &Arc<Table>, name: TableName, connection: &mut Conn) -> Result<Self> {
        let (mut columns, mut parents) = (read_columns(connection, &name).await?, Vec::new());
        columns.iter_mut().for_each(|columns| apply_declared(table, columns));
        for cascade in read_cascades(connection, &name).await? {
            let known = read_columns(connection, &cascade.parent).await?;
            let index_of = |name: &String| known.as_ref()?.iter().position(|it| is_same_name(&it.name, name));
            let on_update = cascade.on_update.iter().filter_map(index_of).collect();
            parents.push(Parent {
                name: cascade.parent,
                exists: known.is_some(),
                on_delete: cascade.on_delete,
                on_update,
            });
        }
        let shape = columns
            .as_ref()
            .ok_or_else(|| no_such_table(table, &name))
            .and_then(|it| shape(table, &name, it));
        Ok(Self {
            table: table.clone(),
            name,
            columns,
            shape: shape.map_err(|error| error.to_string()),
            parents,
        })
    }

    /// The tables whose events concern it.
    pub fn sources(&self) -> impl Iterator<Item = &TableName> {
        self.parents.iter().map(|parent| &parent.name).chain([&self.name])
    }

    pub fn digest(&self) -> String {
        let described = format!("{} {:?} {:?}", describe_work(&self.table), self.columns, self.parents);
        format!("{:016x}", xxh3_64(described.as_bytes()))
    }

    /// A column that is missing keeps its kind from the first of the `earlier` that has it.
    pub fn key_kinds(&self, earlier: &[&KeyKinds]) -> KeyKinds {
        let kind_of = |name: &str| {
            let (present, name) =
                (self.columns.iter().flatten().find(|it| is_same_name(&it.name, name)), name.to_lowercase());
            let is_integer = present.map(|it| matches!(it.kind, Kind::Integer { .. }));
            let is_integer =
                is_integer.or_else(|| earlier.iter().find_map(|kinds| kinds.get(&name).copied()))?;
            Some((name, is_integer))
        };
        self.table.templates().flat_map(|it| it.columns()).filter_map(kind_of).collect()
    }
}

fn shape(table: &Table, name: &TableName, columns: &[Column]) -> Result<Shape> {
    let (keys, item) = (Vec::from_iter(table.templates()), table.filter.as_ref().map(|filter| &filter.item));
    let shape = Shape::new(
        table,
        Uses { keys: &keys, item, has_value: table.stream.is_some() },
        columns,
        &name.to_string(),
    )?;
    match shape.columns.iter().find_map(|column| Some((&column.name, column.obstacle.as_ref()?))) {
        Some((name, obstacle)) => {
            let problem = format_args!(
                "the stream cannot have the column '{name}': {obstacle}. Or list the other `columns`"
            );
            Err(table.blame(table.line, problem))
        }
        None => Ok(shape),
    }
}

/// `None` if a key's column is missing, or any was logged as another type than it has.
pub fn decode(shape: &Shape, storages: &[Storage], cells: &[Cell<'_>], row: &mut Row) -> Option<()> {
    row.clear();
    for ((column, &source), &is_key) in shape.columns.iter().zip(&shape.sources).zip(&shape.is_key) {
        let pushed = row.push(|out| match cells.get(source) {
            Some(Cell::Stored(bytes)) => storages[source].decode(bytes, column, out).ok_or(()),
            Some(Cell::Null) => Ok(Form::Null),
            Some(Cell::Missing) if !is_key => Ok(Form::Missing),
            _ => Err(()),
        });
        pushed.ok()?;
    }
    Some(())
}
