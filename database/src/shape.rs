//! The columns that a job needs of a row, and how keys and values are made of them.

use anyhow::Result;

use crate::column::{Column, Kind, is_same_name};
use crate::mapping::{Table, Template};
use crate::row::{Form, Row};

/// A template whose columns have been found.
#[derive(Debug, PartialEq, Eq)]
pub struct Mould {
    prefix: String,
    holes: Vec<(usize, String)>,
}

impl Mould {
    /// Replaces `out`. Returns false if a column has no value, so that the row has no such key.
    #[inline]
    pub fn cast(&self, row: &Row, out: &mut String) -> bool {
        out.clone_from(&self.prefix);
        self.holes
            .iter()
            .all(|(column, after)| row.text(*column).map(|text| out.extend([text, after])).is_some())
    }
}

/// What a job makes of each row.
#[derive(Clone, Copy)]
pub struct Uses<'a> {
    pub keys: &'a [&'a Template],
    pub item: Option<&'a Template>,
    pub has_value: bool,
}

impl Uses<'_> {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.keys.iter().copied().chain(self.item)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Shape {
    /// Those of the value come first. A row has its cells in this order.
    pub columns: Vec<Column>,
    /// The index of each among the source's columns.
    pub sources: Vec<usize>,
    /// Whether each is part of a key, or of the filter's item.
    pub is_key: Vec<bool>,
    /// For each column of the value, its name as JSON and a colon.
    labels: Vec<String>,
    pub keys: Vec<Mould>,
    pub item: Option<Mould>,
}

impl Shape {
    /// `origin` says what has the `available` columns.
    pub fn new(table: &Table, uses: Uses<'_>, available: &[Column], origin: &str) -> Result<Self> {
        let find = |name: &str, line| {
            available.iter().position(|column| is_same_name(&column.name, name)).ok_or_else(|| {
                let names = Vec::from_iter(available.iter().map(|column| &column.name[..])).join(", ");
                table.blame(line, format_args!("{origin} has no column '{name}'; use one of {names:.2000}"))
            })
        };
        let (mut columns, mut sources) = (Vec::new(), Vec::new());
        match &table.columns {
            _ if !uses.has_value => {}
            None => (columns, sources) = (available.to_vec(), (0..available.len()).collect()),
            Some(names) => {
                for (name, line) in names {
                    let source = find(name, *line)?;
                    columns.push(Column { name: name.clone(), ..available[source].clone() });
                    sources.push(source);
                }
            }
        }
        let labels =
            columns.iter().map(|column| format!("{}:", serde_json::Value::from(&column.name[..]))).collect();
        let mut is_key = vec![false; columns.len()];
        let mut mould = |template: &Template| {
            let mut holes = Vec::new();
            for (name, after) in &template.holes {
                let source = find(name, template.line)?;
                if let Some(reason) = unfitness(&available[source]) {
                    let problem =
                        format_args!("the column '{name}' cannot be part of '{template}': {reason}");
                    return Err(table.blame(template.line, problem));
                }
                let index = sources.iter().position(|&other| other == source).unwrap_or(sources.len());
                if index == sources.len() {
                    columns.push(available[source].clone());
                    sources.push(source);
                    is_key.push(true);
                }
                is_key[index] = true;
                holes.push((index, after.clone()));
            }
            Ok(Mould { prefix: template.prefix.clone(), holes })
        };
        let keys = uses.keys.iter().map(|template| mould(template)).collect::<Result<_>>()?;
        let item = uses.item.map(mould).transpose()?;
        Ok(Self { columns, sources, is_key, labels, keys, item })
    }

    /// Replaces `out` with the value as an object.
    #[inline]
    pub fn write_json(&self, row: &Row, out: &mut Vec<u8>) {
        out.clear();
        out.push(b'{');
        for (index, label) in self.labels.iter().enumerate() {
            let (form, text) = row.get(index);
            if form == Form::Missing {
                continue;
            }
            out.extend((out.len() > 1).then_some(b','));
            out.extend_from_slice(label.as_bytes());
            match form {
                Form::Text => serde_json::to_writer(&mut *out, text).expect("a vector takes any text"),
                Form::Literal => out.extend_from_slice(text.as_bytes()),
                Form::Null | Form::Missing => out.extend_from_slice(b"null"),
            }
        }
        out.push(b'}');
    }

    pub fn json(&self, row: &Row) -> Vec<u8> {
        let mut json = Vec::new();
        self.write_json(row, &mut json);
        json
    }

    /// The value as a hash's fields and their values, which leaves out nulls.
    pub fn fields<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = [&'a str; 2]> {
        (0..self.labels.len()).filter_map(|index| Some([&self.columns[index].name[..], row.text(index)?]))
    }
}

/// Why a column's text would not be the same from every source.
fn unfitness(column: &Column) -> Option<&str> {
    match column.kind {
        Kind::Float => Some("a FLOAT or DOUBLE has no one spelling; make it a DECIMAL"),
        Kind::Json => Some("JSON has no one spelling; use a stored generated column"),
        _ => column.obstacle.as_deref(),
    }
}
