//! What the database says of a table: its columns, and the foreign keys that change its rows.

use std::fmt;

use anyhow::{Context, Result, bail};
use mysql_async::Conn;

use crate::column::{Charset, Column, Kind, is_same_name};
use crate::connection::{Database, Refused, ask, suggest_grant};
use crate::mapping::Table;
use crate::sql::{Backslash, Quoted, Token, tokens};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub(crate) fn of(table: &Table, database: &Database) -> Result<Self> {
        let problem = "name the database: at the end of its URL, or here as \"database.table\"";
        database.locate(&table.name).ok_or_else(|| table.blame(table.line, problem))
    }

    /// Reads `table` or `database.table`, and returns the tokens after it.
    pub(crate) fn read<'a, 'b>(tokens: &'a [Token<'b>], database: &str) -> Option<(Self, &'a [Token<'b>])> {
        let (database, table, rest) = match tokens {
            [database, Token::Symbol('.'), table, rest @ ..] => (database.name()?, table, rest),
            [table, rest @ ..] => (database, table, rest),
            [] => return None,
        };
        Some((Self { database: database.into(), table: table.name()?.into() }, rest))
    }

    pub(crate) fn quoted(&self) -> String {
        format!("{}.{}", Quoted(&self.database), Quoted(&self.table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// Returns `None` if there is no such table.
async fn show(connection: &mut Conn, what: &str, name: &TableName) -> Result<Option<Vec<Vec<String>>>> {
    match ask(connection, &format!("SHOW {what} {}", name.quoted())).await {
        Ok(rows) => Ok(Some(rows)),
        Err(error) if Refused::is(&error, Refused::NO_SUCH_TABLE) => Ok(None),
        Err(error) => Err(suggest_grant(connection, error, &format!("SELECT ON {}", name.quoted())).await),
    }
}

/// In the table's order.
pub(crate) async fn read_columns(connection: &mut Conn, name: &TableName) -> Result<Option<Vec<Column>>> {
    let Some(rows) = show(connection, "FULL COLUMNS FROM", name).await? else { return Ok(None) };
    let column = |row: &Vec<String>| match &row[..] {
        [name, sql, collation, _, _, _, extra, ..] => Ok(describe(name, sql, collation, extra)),
        _ => bail!("SHOW FULL COLUMNS has an unexpected form"),
    };
    rows.iter().map(column).collect::<Result<_>>().map(Some)
}

fn describe(name: &str, sql: &str, collation: &str, extra: &str) -> Column {
    let (known, charset) = (Kind::of_sql(sql), collation.split('_').next().unwrap_or(""));
    let is_decodable = matches!(charset, "" | "binary" | "ascii" | "latin1" | "utf8" | "utf8mb3" | "utf8mb4");
    let obstacle = match &known {
        None => {
            Some(format!("its type {sql} is not read from the binlog; use a stored generated column of text"))
        }
        _ if extra.contains("VIRTUAL") => {
            Some("it is virtual, so the binlog may lack it; make it STORED".into())
        }
        Some(Kind::Enum(labels) | Kind::Set(labels)) => (charset == "utf8mb4"
            && labels.concat().contains('?'))
        .then(|| "the database lists a label with a '?', which may stand for another character".into()),
        _ if sql.contains("/*") => Some(format!("it is stored as {sql}; alter it to a plain column")),
        _ => (!is_decodable).then(|| format!("its character set is {charset}; convert it to utf8mb4")),
    };
    let unknown = if sql.starts_with("inet") { Kind::Text } else { Kind::Binary(0) };
    let charset = if charset == "latin1" { Charset::Latin1 } else { Charset::Utf8 };
    Column { name: name.into(), kind: known.unwrap_or(unknown), charset, obstacle }
}

/// The database knows types best, but MariaDB takes JSON for text.
pub(crate) fn apply_declared(table: &Table, columns: &mut [Column]) {
    for column in columns {
        if column.kind == Kind::Text && table.declared(&column.name).is_some_and(|it| it.kind == Kind::Json) {
            column.kind = Kind::Json;
        }
    }
}

pub(crate) fn no_such_table(table: &Table, name: &TableName) -> anyhow::Error {
    table
        .blame(table.line, format_args!("the database has no table {name}; check the spelling, and its case"))
}

/// The columns of a mapped table, which must exist.
pub(crate) async fn mapped_columns(
    connection: &mut Conn,
    table: &Table,
    name: &TableName,
) -> Result<Vec<Column>> {
    let mut columns = read_columns(connection, name).await?.ok_or_else(|| no_such_table(table, name))?;
    for (declared, line) in &table.types {
        if !columns.iter().any(|column| is_same_name(&column.name, &declared.name)) {
            return Err(
                table.blame(*line, format_args!("{name} has no column '{}'; remove its type", declared.name))
            );
        }
    }
    apply_declared(table, &mut columns);
    Ok(columns)
}

/// A foreign key by which changes to a parent's rows change a child's. The binlog has only the parent's.
#[derive(Debug, PartialEq, Eq)]
pub struct Cascade {
    pub parent: TableName,
    pub on_delete: bool,
    /// The parent's columns whose updates are passed on.
    pub on_update: Vec<String>,
}

impl Cascade {
    /// Finds them in what `SHOW CREATE TABLE` gives.
    pub fn all_in(sql: &str, database: &str) -> Vec<Self> {
        let tokens = Vec::from_iter(tokens(sql, Backslash::Escapes));
        let read = |clause| {
            let (parent, rest) = TableName::read(clause, database)?;
            let (columns, rest) = rest.split_at(rest.iter().position(|token| *token == Token::Symbol(')'))?);
            let rules = rest[1..].split(|token| matches!(token, Token::Symbol(_))).next()?;
            let acts_on = |change| {
                rules.windows(2).any(|it| it[0].is(change) && (it[1].is("CASCADE") || it[1].is("SET")))
            };
            let on_update =
                columns.iter().filter(|_| acts_on("UPDATE")).filter_map(Token::name).map(String::from);
            let cascade = Self { parent, on_delete: acts_on("DELETE"), on_update: on_update.collect() };
            (cascade.on_delete || !cascade.on_update.is_empty()).then_some(cascade)
        };
        tokens.split(|token| token.is("REFERENCES")).skip(1).filter_map(read).collect()
    }
}

/// Those that reach a table, also by way of other tables. It also refuses a table whose rows the binlog lacks.
///
/// `information_schema` would hide foreign keys from a user who may only read.
pub(crate) async fn read_cascades(connection: &mut Conn, name: &TableName) -> Result<Vec<Cascade>> {
    let (mut cascades, mut reached, mut next) = (Vec::new(), vec![name.clone()], 0);
    while let Some(child) = reached.get(next).cloned() {
        next += 1;
        let shown = show(connection, "CREATE TABLE", &child).await;
        let shown =
            shown.with_context(|| format!("cannot read how {child} is defined, which {name} depends on"))?;
        let sql = match shown.as_deref() {
            None => continue,
            Some([row]) if row.len() == 2 => &row[1],
            Some(_) => {
                bail!("{child} is a view, and the binlog has only tables: map those that it is made of")
            }
        };
        if sql.contains("/* mariadb-5.3 */") {
            bail!(
                "{child} stores times in an old format that the binlog cannot describe. Run: ALTER TABLE {} FORCE",
                child.quoted()
            );
        }
        for cascade in Cascade::all_in(sql, &child.database) {
            reached.extend((!reached.contains(&cascade.parent)).then(|| cascade.parent.clone()));
            cascades.push(cascade);
        }
    }
    Ok(cascades)
}
