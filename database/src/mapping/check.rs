//! From the text of a mapping to its meaning, or to the line of its first mistake.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use levee_common::slot::Slot;
use toml::Spanned;

use super::syntax::{self, Number, Text};
use super::{Filter, Mapping, OWN_PREFIX, Stream, Table, Template};
use crate::column::{Column, Kind, is_same_name};

const MAX_TTL_SECONDS: i64 = 100 * 365 * 86_400;
/// A warm-up watches no more.
const MAX_TEMPLATES: usize = 64;
const MAX_PREFIX_LEN: usize = 256;

pub struct Checker<'a> {
    pub text: &'a str,
    pub file: &'a str,
}

impl Checker<'_> {
    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn line<T>(&self, value: &Spanned<T>) -> usize {
        self.line_at(value.span().start)
    }

    fn blame(&self, line: usize, problem: impl Display) -> Error {
        anyhow!("{}, line {line}: {problem}", self.file)
    }

    fn require<T>(&self, holds: bool, value: &Spanned<T>, problem: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.blame(self.line(value), problem)) }
    }

    pub fn mapping(&self) -> Result<Mapping> {
        let document: syntax::Document = toml::from_str(self.text).map_err(|error| {
            let problem = error.message().replace("a sequence", "a list in square brackets");
            self.blame(
                self.line_at(error.span().map_or(0, |span| span.start)),
                problem.replace("i64", "a whole number"),
            )
        })?;
        if document.table.is_empty() {
            return Err(self.blame(
                1,
                "no table is mapped: add [[table]], with name = \"...\" and keys = [\"shop:{id}\"]",
            ));
        }
        if let Some(name) = &document.name {
            let is_plain = !name.get_ref().is_empty() && !name.get_ref().contains(['{', '}']);
            self.require(is_plain, name, "the name becomes part of a key: give some text without braces")?;
        }
        let mut tables: Vec<Arc<Table>> = Vec::new();
        for written in &document.table {
            let is_new = tables.iter().all(|table| table.name != *written.name.get_ref());
            self.require(
                is_new,
                &written.name,
                "this table is mapped twice: list all its keys in one section",
            )?;
            tables.push(Arc::new(self.table(written)?));
        }
        self.keep_apart(&tables)?;
        let unrelated = document.unrelated.into_iter().map(Spanned::into_inner).collect();
        Ok(Mapping { name: document.name.map(Spanned::into_inner), unrelated, tables })
    }

    fn table(&self, table: &syntax::Table) -> Result<Table> {
        let (name, templates) = (table.name.get_ref(), table.keys.len() + table.invalidate.len());
        let is_name = name.splitn(2, '.').all(|part| !part.is_empty());
        self.require(is_name, &table.name, "give the name as \"table\" or \"database.table\"")?;
        let has_purpose = templates > 0 || table.filter.is_some() || table.stream.is_some();
        self.require(
            has_purpose,
            &table.name,
            format_args!("'{name}' has no keys: add keys = [\"{name}:{{id}}\"]"),
        )?;
        self.require(
            templates <= MAX_TEMPLATES,
            &table.name,
            format_args!("a table has at most {MAX_TEMPLATES} keys"),
        )?;
        let keys = |texts: &[Text]| texts.iter().map(|text| self.key(text)).collect::<Result<Vec<_>>>();
        let (keys, invalidate) = (keys(&table.keys)?, keys(&table.invalidate)?);
        if let Some(key) = keys.iter().find(|key| key.holes.is_empty()) {
            let problem =
                format!("every row would have the key '{key}': add a {{column}}, or move it to `invalidate`");
            return Err(self.blame(key.line, problem));
        }
        let declare = |(name, sql): (&String, &Text)| {
            match Kind::of_sql(sql.get_ref()) {
            Some(kind) => Ok((Column::new(name, kind), self.line(sql))),
            None => Err(self.blame(self.line(sql), format_args!("'{sql}' is no known type: write it as in SQL, such as int, decimal(10,2), datetime(3) or text"))),
        }
        };
        Ok(Table {
            name: name.clone(),
            file: self.file.into(),
            line: self.line(&table.name),
            keys,
            invalidate,
            encoding: table.value,
            columns: table.columns.as_ref().map(|names| self.columns(names)).transpose()?,
            types: table.types.iter().map(declare).collect::<Result<_>>()?,
            ttl_millis: self.within(&table.ttl, "ttl, in seconds,", 1..=MAX_TTL_SECONDS)?.map(|it| it * 1000),
            jitter_percent: self.within(&table.jitter, "jitter, in percent,", 0..=100)?.unwrap_or(10),
            filter: table.filter.as_ref().map(|filter| self.filter(filter)).transpose()?,
            stream: table.stream.as_ref().map(|stream| self.stream(stream)).transpose()?,
        })
    }

    fn within(&self, number: &Option<Number>, what: &str, range: RangeInclusive<i64>) -> Result<Option<u64>> {
        let Some(number) = number else { return Ok(None) };
        let problem = format_args!("{what} must be from {} to {}", range.start(), range.end());
        self.require(range.contains(number.get_ref()), number, problem)?;
        Ok(Some(*number.get_ref() as u64))
    }

    fn template(&self, text: &Text) -> Result<Template> {
        let line = self.line(text);
        Template::parse(text.get_ref(), line)
            .map_err(|problem| self.blame(line, format_args!("'{text}' {problem}")))
    }

    fn key(&self, text: &Text) -> Result<Template> {
        let key = self.template(text)?;
        let problem = format_args!(
            "'{key}' must begin with some text, as in 'shop:{{id}}', or it would match every key"
        );
        self.require((1..=MAX_PREFIX_LEN).contains(&key.prefix.len()), text, problem)?;
        let is_apart = !key.prefix.starts_with(OWN_PREFIX) && !OWN_PREFIX.starts_with(&key.prefix);
        self.require(
            is_apart,
            text,
            format_args!("keys that begin with '{OWN_PREFIX}' are taken: give '{key}' another prefix"),
        )?;
        Ok(key)
    }

    fn columns(&self, names: &Spanned<Vec<Text>>) -> Result<Vec<(String, usize)>> {
        self.require(
            !names.get_ref().is_empty(),
            names,
            "list some columns, or leave `columns` out for all",
        )?;
        let mut columns: Vec<(String, usize)> = Vec::new();
        for name in names.get_ref() {
            let is_new = columns.iter().all(|(other, _)| !is_same_name(other, name.get_ref()));
            self.require(is_new, name, format_args!("the column '{name}' is listed twice"))?;
            columns.push((name.get_ref().clone(), self.line(name)));
        }
        Ok(columns)
    }

    fn filter(&self, written: &syntax::Filter) -> Result<Filter> {
        if let Some(rate) = &written.error_rate {
            self.require(
                (1e-12..=0.5).contains(rate.get_ref()),
                rate,
                "error_rate must be from 1e-12 to 0.5",
            )?;
        }
        let filter = Filter {
            key: written.key.get_ref().clone(),
            item: self.template(&written.item)?,
            capacity: self.within(&written.capacity, "capacity", 1..=1 << 30)?.unwrap_or(1_000_000),
            error_rate: written.error_rate.as_ref().map_or(0.001, |rate| *rate.get_ref()),
        };
        self.require(
            !filter.item.holes.is_empty(),
            &written.item,
            "the item needs a column, as in \"{id}\"",
        )?;
        let can_be_renamed =
            Slot::of_key(filter.key.as_bytes()) == Slot::of_key(filter.draft_key().as_bytes());
        self.require(
            can_be_renamed,
            &written.key,
            "give the filter a key without braces, or with a whole hash tag",
        )?;
        Ok(filter)
    }

    fn stream(&self, written: &syntax::Stream) -> Result<Stream> {
        let max_len = self.within(&written.max_len, "max_len", 1..=i64::MAX)?.unwrap_or(100_000);
        Ok(Stream { key: written.key.get_ref().clone(), max_len })
    }

    /// No key may have two purposes, except that tables may share a stream.
    fn keep_apart(&self, tables: &[Arc<Table>]) -> Result<()> {
        let filled = Vec::from_iter(tables.iter().flat_map(|table| &table.keys));
        for (index, key) in filled.iter().enumerate() {
            if let Some(other) = filled[..index].iter().find(|other| other.is_like(key)) {
                let problem =
                    format_args!("'{key}' and '{other}' could name the same key: give one another prefix");
                return Err(self.blame(key.line, problem));
            }
        }
        let mut taken = Vec::from_iter(tables.iter().filter_map(|table| Some(&table.stream.as_ref()?.key)));
        for table in tables {
            if let Some(filter) = &table.filter {
                if taken.contains(&&filter.key) {
                    return Err(self.blame(
                        filter.item.line,
                        format_args!("'{}' is in use: give each filter a key of its own", filter.key),
                    ));
                }
                taken.push(&filter.key);
            }
            let filters = table.filter.iter().flat_map(|it| [it.key.clone(), it.draft_key(), it.lock_key()]);
            for key in filters.chain(table.stream.iter().map(|it| it.key.clone())) {
                let mut templates = tables.iter().flat_map(|table| table.templates());
                if let Some(template) = templates.find(|it| it.matches(key.as_bytes(), |_| false)) {
                    let problem = format_args!(
                        "'{template}' matches '{key}', which would be deleted with the rows: give that another prefix"
                    );
                    return Err(self.blame(template.line, problem));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (line, problem) in [
            ("keys = 'p:{id}'", "a list in square brackets"),
            ("keys = ['p:{id']", "without a column"),
            ("keys = ['{id}']", "must begin with some text"),
            ("keys = ['p:{a}{b}']", "joins two columns"),
            ("keys = ['p:all']", "every row would have"),
            ("keys = ['levee:{id}']", "are taken"),
            ("keys = ['p:{id}', 'p:{slug}']", "could name the same key"),
            ("keys = ['s{id}']", "would be deleted with the rows"),
            ("key = ['p:{id}']", "unknown field `key`"),
            ("ttl = 0", "must be from 1"),
            ("ttl = '1h'", "a whole number"),
            ("value = 'xml'", "`json` or `hash`"),
            ("columns = ['a', 'A']", "listed twice"),
            ("types = { id = 'number' }", "no known type"),
            ("filter = { key = 'stream', item = '{id}' }", "is in use"),
        ] {
            let text = format!("[[table]]\nname = 't'\n{line}\nstream = {{ key = 'stream' }}\n");
            let error = Mapping::parse(&text, "m.toml").unwrap_err().to_string();
            assert!(error.starts_with("m.toml, line 3: ") && error.contains(problem), "{line}: {error}");
        }
    }

    #[test]
    fn the_example_is_valid() {
        let mapping = Mapping::parse(include_str!("../../../examples/mapping.toml"), "example").unwrap();
        assert_eq!(mapping.tables[0].ttl_millis, Some(3_600_000));
    }
}
