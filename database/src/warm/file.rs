//! What the formats of files share: decoding, columns, and what becomes of a bad row.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::encoder::{Chunk, Encoder, Plan};
use super::{Tally, csv, json_lines};
use crate::column::{Column, Kind, is_same_name};
use crate::row::Row;
use crate::shape::Shape;

/// Or one stray quote would take the rest of the file into memory.
pub(super) const MAX_ROW_BYTES: u64 = 64 << 20;
pub(super) const NOT_UTF8: &str =
    "it is not UTF-8: save the file as that, or give --encoding, such as windows-1252";
/// The header, or the first object, is looked for in so many bytes.
const HEAD_BYTES: u64 = 256 << 10;
const MAX_WARNINGS: u64 = 100;

#[derive(Clone, Debug)]
pub enum Input {
    Path(PathBuf),
    Standard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    JsonLines,
}

#[derive(Clone, Debug)]
pub struct FileOptions {
    pub format: Format,
    /// A label of the Encoding Standard, for a file without a byte order mark that is not UTF-8.
    pub encoding: Option<String>,
    /// How a CSV file writes a null.
    pub null: String,
    pub skips_bad_rows: bool,
}

impl Input {
    pub(super) fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::Path(path) => Box::new(File::open(path).with_context(|| format!("cannot open {self}"))?),
            Self::Standard => Box::new(io::stdin()),
        })
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Standard => f.write_str("standard input"),
        }
    }
}

struct Counted<'a, R>(R, &'a Tally);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&len| _ = self.1.bytes.fetch_add(len as u64, Relaxed))
    }
}

pub(super) struct Reading<'a> {
    pub name: &'a str,
    pub options: &'a FileOptions,
    pub plan: &'a Plan,
    /// The table's columns, if a database was asked.
    pub known: Option<&'a [Column]>,
    tally: &'a Tally,
    emit: &'a mut dyn FnMut(Chunk) -> bool,
}

/// Hands chunks to `emit` for as long as that returns true.
pub fn read_file(
    bytes: impl Read,
    name: &str,
    options: &FileOptions,
    plan: &Plan,
    known: Option<&[Column]>,
    tally: &Tally,
    emit: &mut dyn FnMut(Chunk) -> bool,
) -> Result<()> {
    let find = |label: &String| {
        Encoding::for_label(label.as_bytes()).with_context(|| format!("no encoding is called '{label}'"))
    };
    let encoding = options.encoding.as_ref().map(find).transpose()?.filter(|&it| it != encoding_rs::UTF_8);
    let mut decoding = DecodeReaderBytesBuilder::new();
    let mut text = decoding
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Counted(bytes, tally));
    let mut head = Vec::new();
    (&mut text).take(HEAD_BYTES).read_to_end(&mut head).with_context(|| format!("cannot read {name}"))?;
    ensure!(!head.trim_ascii().is_empty(), "{name} is empty");
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    ensure!(
        !first_line.contains(&0),
        "{name} is not text in UTF-8. Export a workbook as CSV, unpack an archive, or give --encoding utf-16le"
    );
    ensure!(
        !first_line.trim_ascii().contains(&b'\r'),
        "{name} ends its lines with CR alone: save it with LF or CRLF"
    );
    let mut reading = Reading { name, options, plan, known, tally, emit };
    match options.format {
        Format::Csv => csv::read(&head, text, &mut reading),
        Format::JsonLines => json_lines::read(&head, text, &mut reading),
    }
}

impl Reading<'_> {
    /// A file's column has the table's type and spelling if those are known, and otherwise the mapping's.
    pub fn column(&self, name: &str) -> Column {
        let own = self.known.into_iter().flatten().find(|column| is_same_name(&column.name, name));
        own.or(self.plan.table.declared(name)).cloned().unwrap_or_else(|| Column::new(name, Kind::Unknown))
    }

    /// The names of the columns that keys are made of.
    pub fn key_columns(&self) -> Vec<String> {
        self.plan.with_uses(|uses| uses.templates().flat_map(|it| it.columns()).map(String::from).collect())
    }

    /// Without a list in the mapping, a value has the columns that a query would give it.
    pub fn shape(&self, available: &[Column]) -> Result<Shape> {
        let table = &self.plan.table;
        let Some(known) = self.known.filter(|_| table.columns.is_none() && !table.keys.is_empty()) else {
            return self.plan.shape(available, self.name);
        };
        let mut shape = self.plan.shape(known, &table.name)?;
        for (source, Column { name, .. }) in shape.sources.iter_mut().zip(&shape.columns) {
            let problem = format!(
                "{} lacks the table's column '{name}': add it, or list the `columns` to cache",
                self.name
            );
            *source = available
                .iter()
                .position(|it| it.name == *name)
                .ok_or_else(|| table.blame(table.line, problem))?;
        }
        Ok(shape)
    }

    /// Returns whether more rows are wanted.
    #[inline]
    pub fn accept(&mut self, encoder: &mut Encoder<'_>, row: &Row) -> bool {
        encoder.add(row).is_none_or(&mut *self.emit)
    }

    #[cold]
    pub fn reject(&mut self, line: u64, problem: impl Display) -> Result<()> {
        if !self.options.skips_bad_rows {
            bail!("{}, line {line}: {problem}. Mend it, or give --skip-bad-rows", self.name);
        }
        if self.tally.bad_rows.fetch_add(1, Relaxed) < MAX_WARNINGS {
            tracing::warn!("{}, line {line}: {problem}", self.name);
        }
        Ok(())
    }

    pub fn finish(&mut self, mut encoder: Encoder<'_>) {
        (self.emit)(encoder.take());
    }
}
