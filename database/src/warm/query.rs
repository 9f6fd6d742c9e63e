//! Rows from the database, as they arrive.

use anyhow::{Context, Result, anyhow};
use mysql_async::consts::ColumnType::*;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, QueryResult, TextProtocol, Value};

use crate::column::{Column, Kind, is_same_name, write_hex};
use crate::connection::{ask, plainly, suggest_grant};
use crate::row::{Form, Row};
use crate::schema::TableName;
use crate::shape::Shape;
use crate::sql::Quoted;

const BINARY_CHARSET: u16 = 63;

pub struct Rows<'a> {
    result: QueryResult<'a, 'static, TextProtocol>,
    /// For each column of the shape, its index in the result, and whether it comes as raw bits.
    cells: Vec<(usize, bool)>,
    row: Row,
    count: u64,
}

impl<'a> Rows<'a> {
    pub async fn of_table(connection: &'a mut Conn, name: &TableName, shape: &Shape) -> Result<Self> {
        let columns = Vec::from_iter(shape.columns.iter().map(|column| Quoted(&column.name).to_string()));
        let sql = format!("SELECT {} FROM {}", columns.join(", "), name.quoted());
        if let Err(error) = ask(connection, &format!("{sql} LIMIT 0")).await {
            return Err(suggest_grant(connection, error, &format!("SELECT ON {}", name.quoted())).await);
        }
        Ok(Self::new(start(connection, sql).await?, 0..columns.len()))
    }

    /// A column with the name of one of the table's has its type, so that keys come out as from the binlog.
    pub async fn of_query(
        connection: &'a mut Conn,
        sql: &str,
        known: &[Column],
        table: &TableName,
        shape: impl FnOnce(&[Column]) -> Result<Shape>,
    ) -> Result<(Self, Shape)> {
        let result = start(connection, sql.into()).await?;
        let columns = Vec::from_iter(result.columns_ref().iter().map(|column| {
            let name = column.name_str();
            let is_foreign =
                !column.org_table_ref().is_empty() && !is_same_name(&column.org_table_str(), &table.table);
            let own = known.iter().find(|own| !is_foreign && is_same_name(&own.name, &name));
            own.cloned().unwrap_or_else(|| Column::new(&name, kind_of(column)))
        }));
        let shape = shape(&columns)?;
        Ok((Self::new(result, shape.sources.iter().copied()), shape))
    }

    fn new(result: QueryResult<'a, 'static, TextProtocol>, sources: impl Iterator<Item = usize>) -> Self {
        let is_bits = |index| {
            result
                .columns_ref()
                .get(index)
                .is_some_and(|it: &mysql_async::Column| it.column_type() == MYSQL_TYPE_BIT)
        };
        let cells = sources.map(|index| (index, is_bits(index))).collect();
        Self { result, cells, row: Row::default(), count: 0 }
    }

    pub async fn next(&mut self, shape: &Shape) -> Result<Option<&Row>> {
        let Some(values) = self.result.next().await.map_err(plainly).context("the query has failed")? else {
            return Ok(None);
        };
        self.count += 1;
        self.row.clear();
        for (column, &(index, is_bits)) in shape.columns.iter().zip(&self.cells) {
            let written = self.row.push(|out| match values.as_ref(index) {
                Some(Value::Bytes(bytes)) if is_bits => {
                    let number = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
                    out.push_str(itoa::Buffer::new().format(number));
                    Ok(Form::Literal)
                }
                Some(Value::Bytes(bytes)) if matches!(column.kind, Kind::Binary(_)) => {
                    write_hex(bytes, out);
                    Ok(Form::Text)
                }
                Some(Value::Bytes(bytes)) => column.respell(&String::from_utf8_lossy(bytes), out),
                _ => Ok(Form::Null),
            });
            written.map_err(|problem| anyhow!("row {} of the query: {problem}", self.count))?;
        }
        Ok(Some(&self.row))
    }
}

/// The query sees only what is committed, and can change nothing.
async fn start(connection: &mut Conn, sql: String) -> Result<QueryResult<'_, 'static, TextProtocol>> {
    ask(connection, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY").await?;
    connection.query_iter(sql).await.map_err(plainly).context("the query has failed")
}

fn kind_of(column: &mysql_async::Column) -> Kind {
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => Kind::Integer { is_unsigned: false },
        MYSQL_TYPE_NEWDECIMAL => Kind::Decimal { scale: column.decimals().into() },
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Kind::Float,
        MYSQL_TYPE_JSON => Kind::Json,
        MYSQL_TYPE_DATE | MYSQL_TYPE_TIME | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Kind::Text,
        _ if column.character_set() == BINARY_CHARSET => Kind::Binary(0),
        _ => Kind::Text,
    }
}
