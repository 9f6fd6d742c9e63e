//! JSON Lines: an object on each line.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::encoder::Encoder;
use super::file::{MAX_ROW_BYTES, NOT_UTF8, Reading};
use crate::column::{Column, Kind, is_same_name};
use crate::row::{Form, Row};
use crate::shape::Shape;

/// A string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Is given each member's name, and its value as it is written.
struct Members<F>(F);

impl<'a, F: FnMut(&str, &'a str) -> Result<(), String>> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one object on each line")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
            (self.0)(&name, value.get()).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

#[inline]
fn visit<'a>(line: &'a str, each: impl FnMut(&str, &'a str) -> Result<(), String>) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_str(line);
    json.deserialize_map(Members(each)).and_then(|()| json.end()).map_err(|error| match error.is_eof() {
        true => "the object does not end on its line".into(),
        false => error.to_string().replace(" at line 1 column ", " at byte "),
    })
}

pub fn read(head: &[u8], rest: impl Read, reading: &mut Reading<'_>) -> Result<()> {
    let name = reading.name;
    ensure!(
        !head.trim_ascii().starts_with(b"["),
        "{name} is a JSON array: put one object on each line, as `jq -c '.[]'` does"
    );
    let mut lines = Lines {
        text: BufReader::with_capacity(64 << 10, head.chain(rest)),
        line: Vec::new(),
        number: 0,
        name,
    };
    lines.advance()?;
    let listed =
        reading.plan.table.columns.as_ref().map(|names| Vec::from_iter(names.iter().map(|it| it.0.clone())));
    let listed = listed.or(reading.known.map(|columns| columns.iter().map(|it| it.name.clone()).collect()));
    let (is_inferred, mut first) = (listed.is_none(), Vec::new());
    let visited = visit(&String::from_utf8_lossy(&lines.line), |name, _| {
        first.push(name.to_owned());
        Ok(())
    });
    if let Err(problem) = visited
        && is_inferred
    {
        bail!("{name}, line {}: {problem}", lines.number);
    }
    let mut columns: Vec<Column> = Vec::new();
    for name in listed.map_or(first, |listed| [listed, reading.key_columns()].concat()) {
        if !columns.iter().any(|column| is_same_name(&column.name, &name)) {
            columns.push(reading.column(&name));
        }
    }
    let shape = reading.shape(&columns)?;
    let mut encoder = reading.plan.encoder(&shape);
    let mut objects = Objects {
        shape: &shape,
        is_inferred,
        places: Vec::new(),
        seen: vec![false; shape.columns.len()],
        row: Row::default(),
    };
    let outcome = objects.read(&mut lines, &mut encoder, reading);
    reading.finish(encoder);
    // Exports leave out nulls, but a column that no row has is more likely misspelt.
    for (column, _) in
        shape.columns.iter().zip(objects.seen).filter(|(_, is_seen)| outcome.is_ok() && !is_seen)
    {
        tracing::warn!("no line of {name} has the column '{}', so it is null in every value", column.name);
    }
    outcome
}

struct Lines<'a, R> {
    text: R,
    /// Empty at the end.
    line: Vec<u8>,
    number: u64,
    name: &'a str,
}

impl<R: BufRead> Lines<'_, R> {
    /// Passes over blank lines.
    fn advance(&mut self) -> Result<()> {
        loop {
            self.line.clear();
            self.number += 1;
            let len = (&mut self.text).take(MAX_ROW_BYTES).read_until(b'\n', &mut self.line);
            let len = len.with_context(|| format!("cannot read {}", self.name))? as u64;
            ensure!(
                len < MAX_ROW_BYTES,
                "{}, line {}: it is over {} MB",
                self.name,
                self.number,
                MAX_ROW_BYTES >> 20
            );
            if len == 0 || !self.line.trim_ascii().is_empty() {
                return Ok(());
            }
        }
    }
}

struct Objects<'a> {
    shape: &'a Shape,
    /// Whether the columns are just those of the first object, so that another would be lost without a word.
    is_inferred: bool,
    /// Where the line has the value of each column.
    places: Vec<Option<Range<usize>>>,
    seen: Vec<bool>,
    row: Row,
}

impl Objects<'_> {
    fn read(
        &mut self,
        lines: &mut Lines<'_, impl BufRead>,
        encoder: &mut Encoder<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<()> {
        while !lines.line.is_empty() {
            match str::from_utf8(&lines.line)
                .map_err(|_| NOT_UTF8.into())
                .and_then(|line| self.fill(line.trim_end()))
            {
                Ok(()) if reading.accept(encoder, &self.row) => {}
                Ok(()) => break,
                Err(problem) => reading.reject(lines.number, problem)?,
            }
            lines.advance()?;
        }
        Ok(())
    }

    fn fill(&mut self, line: &str) -> Result<(), String> {
        let (columns, mut expected) = (&self.shape.columns, 0);
        self.places.clear();
        self.places.resize(columns.len(), None);
        visit(line, |name, value| {
            let index = Some(expected).filter(|&next| columns.get(next).is_some_and(|it| it.name == name));
            let index = index.or_else(|| columns.iter().position(|it| it.name == name));
            match index.or_else(|| columns.iter().position(|it| is_same_name(&it.name, name))) {
                Some(index) if self.places[index].is_some() => return Err(format!("it has '{name}' twice")),
                Some(index) => {
                    let start = value.as_ptr().addr() - line.as_ptr().addr();
                    (self.places[index], self.seen[index], expected) =
                        (Some(start..start + value.len()), true, index + 1);
                }
                None if self.is_inferred && !self.shape.keys.is_empty() => {
                    return Err(format!(
                        "the first line lacks '{name:.60}', so list the `columns` in the mapping; it is"
                    ));
                }
                None => {}
            }
            Ok(())
        })?;
        self.row.clear();
        for ((column, place), &is_key) in columns.iter().zip(&self.places).zip(&self.shape.is_key) {
            self.row.push(|out| match place.clone().map(|place| &line[place]) {
                None if is_key => Err(format!("it lacks the key's column '{}'", column.name)),
                None | Some("null") => Ok(Form::Null),
                Some(json) => convert(column, is_key, json, out),
            })?;
        }
        Ok(())
    }
}

#[inline]
fn convert(column: &Column, is_key: bool, json: &str, out: &mut String) -> Result<Form, String> {
    match json.as_bytes()[0] {
        b'"' if !json.contains('\\') => column.respell(&json[1..json.len() - 1], out),
        b'"' => {
            column.respell(&serde_json::from_str::<Text<'_>>(json).map_err(|error| error.to_string())?.0, out)
        }
        b'{' | b'[' if is_key => Err(format!("the key's column '{}' holds an object or a list", column.name)),
        _ if column.kind == Kind::Unknown => column.respell(json, out).map(|_| Form::Literal),
        _ => column.respell(json, out),
    }
}
