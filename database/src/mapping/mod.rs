//! The mapping file: which keys each table's rows have.

mod check;
mod syntax;
mod template;

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use levee_common::slot::hash_tag;
use serde::Deserialize;

pub use self::template::Template;
use crate::column::{Column, is_same_name};

/// Of the keys that `levee sync` keeps for itself.
pub(crate) const OWN_PREFIX: &str = "levee:";
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub struct Mapping {
    /// Copies of `levee sync` with the same name take turns, and share a position.
    pub name: Option<String>,
    /// Tables whose statements, even if they are logged as such, change no mapped table.
    pub unrelated: Vec<String>,
    pub tables: Vec<Arc<Table>>,
}

#[derive(Debug)]
pub struct Table {
    /// With its database, if the file gives that.
    pub name: String,
    file: String,
    pub line: usize,
    /// Those that hold the row.
    pub keys: Vec<Template>,
    /// Those that only depend on it.
    pub invalidate: Vec<Template>,
    pub encoding: Encoding,
    /// The names of the value's columns, each with its line. `None` for all.
    pub columns: Option<Vec<(String, usize)>>,
    pub types: Vec<(Column, usize)>,
    pub ttl_millis: Option<u64>,
    pub jitter_percent: u64,
    pub filter: Option<Filter>,
    pub stream: Option<Stream>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Json,
    Hash,
}

#[derive(Debug)]
pub struct Filter {
    pub key: String,
    pub item: Template,
    pub capacity: u64,
    pub error_rate: f64,
}

#[derive(Debug)]
pub struct Stream {
    pub key: String,
    pub max_len: u64,
}

impl Mapping {
    pub fn load(path: &Path) -> Result<Self> {
        let (name, mut text) = (path.display().to_string(), String::new());
        let file = File::open(path).with_context(|| format!("cannot open the mapping {name}"))?;
        let mut decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.take(MAX_FILE_BYTES));
        decoded
            .read_to_string(&mut text)
            .with_context(|| format!("cannot read {name} as a mapping, which is TOML in UTF-8"))?;
        Self::parse(&text, &name)
    }

    pub fn parse(text: &str, file: &str) -> Result<Self> {
        check::Checker { text, file }.mapping()
    }

    /// The tables with these names, or all if there are none.
    pub fn select(&self, names: &[String]) -> Result<Vec<Arc<Table>>> {
        if let Some(name) = names.iter().find(|name| self.tables.iter().all(|table| table.name != **name)) {
            let known = Vec::from_iter(self.tables.iter().map(|table| &table.name[..]));
            bail!("the mapping has no table '{name}'; it has {}", known.join(", "));
        }
        Ok(self
            .tables
            .iter()
            .filter(|table| names.is_empty() || names.contains(&table.name))
            .cloned()
            .collect())
    }
}

impl Table {
    /// Every key that a change to a row makes stale.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.keys.iter().chain(&self.invalidate)
    }

    pub(crate) fn declared(&self, name: &str) -> Option<&Column> {
        self.types.iter().map(|(column, _)| column).find(|column| is_same_name(&column.name, name))
    }

    pub(crate) fn blame(&self, line: usize, problem: impl Display) -> Error {
        anyhow!("{}, line {line}: {problem}", self.file)
    }
}

impl Filter {
    fn beside(&self, suffix: &str) -> String {
        match hash_tag(self.key.as_bytes()) {
            Some(_) => format!("{}:{suffix}", self.key),
            None => format!("{{{}}}:{suffix}", self.key),
        }
    }

    /// Where it is built. That is in the same slot, so that it can be renamed.
    pub fn draft_key(&self) -> String {
        self.beside("draft")
    }

    pub fn lock_key(&self) -> String {
        self.beside("lock")
    }
}
