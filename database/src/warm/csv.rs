//! CSV with a header, as databases and spreadsheets write it.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::encoder::Encoder;
use super::file::{MAX_ROW_BYTES, NOT_UTF8, Reading};
use crate::column::{Kind, is_same_name};
use crate::row::{Form, Row};
use crate::shape::Shape;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title may come before the header.
const MAX_HEADER_LINE: usize = 20;
const MAX_LINE_END: usize = 16;
/// Put after the file. It is a record of its own, unless a quote was left open.
const END_MARK: &[u8] = b"\n\0\n";

fn reader<R: Read>(delimiter: u8, text: R) -> Reader<R> {
    // With CR as a terminator too, the library's count of lines would lag.
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).terminator(Terminator::Any(b'\n')).has_headers(false).flexible(true);
    builder.buffer_capacity(64 << 10).from_reader(text)
}

/// Keeps what was last read. The library does not tell a CR that ends a line from one within quotes.
struct Recent<R> {
    source: R,
    bytes: Vec<u8>,
    /// How many there have been in all.
    total: u64,
}

impl<R: Read> Read for Recent<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(out)?;
        self.bytes.drain(..self.bytes.len().saturating_sub(MAX_LINE_END));
        self.bytes.extend_from_slice(&out[..len]);
        self.total += len as u64;
        Ok(len)
    }
}

impl<R> Recent<R> {
    /// How many CRs come before the LF of the line that ends here. Converting a file twice leaves two.
    #[inline]
    fn returns_before(&self, end: u64) -> usize {
        let line = &self.bytes[..self.bytes.len().saturating_sub((self.total - end) as usize + 1)];
        line.iter().rev().take_while(|&&byte| byte == b'\r').count()
    }
}

struct Header {
    names: Vec<String>,
    delimiter: u8,
    /// As in `id, name`. It could not be told whether a value's first space or quote is its own.
    is_spaced: bool,
    /// Its own lines and bytes, with those before it.
    lines: u64,
    len: usize,
}

impl Header {
    /// Among the first lines, the one that names the most of the `wanted` columns, and then the most columns.
    fn find(head: &[u8], wanted: &[String]) -> Option<Self> {
        let (mut candidates, mut len) = (Vec::new(), 0);
        for (line, lines) in head.split_inclusive(|&byte| byte == b'\n').take(MAX_HEADER_LINE).zip(1..) {
            len += line.len();
            for delimiter in DELIMITERS {
                let Some(Ok(record)) = reader(delimiter, line).into_byte_records().next() else { continue };
                let names = record.iter().map(|name| String::from_utf8_lossy(name).trim().into()).collect();
                let is_spaced = record.len() > 1 && record.iter().skip(1).all(|name| name.starts_with(b" "));
                candidates.push(Self { is_spaced, names, delimiter, lines, len });
            }
        }
        candidates.into_iter().rev().max_by_key(|it| (it.count(wanted), it.names.len() > 1))
    }

    fn count(&self, wanted: &[String]) -> usize {
        wanted.iter().filter(|wanted| self.names.iter().any(|name| is_same_name(name, wanted))).count()
    }
}

pub fn read(head: &[u8], rest: impl Read, reading: &mut Reading<'_>) -> Result<()> {
    let (name, mut wanted) = (reading.name, reading.key_columns());
    wanted.extend(reading.plan.table.columns.iter().flatten().map(|(name, _)| name.clone()));
    let header = Header::find(head, &wanted).filter(|header| header.count(&wanted) > 0);
    let header = header.with_context(|| {
        format!("{name} has no header that names the column '{}': add one as its first line", wanted[0])
    })?;
    let place = format!("{name}, line {}", header.lines);
    ensure!(!header.names.concat().contains(char::REPLACEMENT_CHARACTER), "{place}: {NOT_UTF8}");
    ensure!(
        !header.is_spaced,
        "{place}: a space follows each separator, and would be part of the values: remove them"
    );
    // A spreadsheet may add empty columns without names.
    let named = Vec::from_iter((0..header.names.len()).filter(|&index| !header.names[index].is_empty()));
    let columns = Vec::from_iter(named.iter().map(|&index| reading.column(&header.names[index])));
    let mut shape = reading.shape(&columns)?;
    for column in &shape.columns {
        let count = columns.iter().filter(|other| is_same_name(&other.name, &column.name)).count();
        ensure!(count == 1, "{place}: the header has '{}' twice; rename one", column.name);
    }
    shape.sources.iter_mut().for_each(|source| *source = named[*source]);
    let (mut encoder, text) = (reading.plan.encoder(&shape), head[header.len..].chain(rest).chain(END_MARK));
    let outcome = read_rows(text, &header, &shape, &mut encoder, reading);
    reading.finish(encoder);
    outcome
}

fn read_rows(
    text: impl Read,
    header: &Header,
    shape: &Shape,
    encoder: &mut Encoder<'_>,
    reading: &mut Reading<'_>,
) -> Result<()> {
    let text = Recent { source: text, bytes: Vec::new(), total: 0 };
    let (mut records, mut record, mut row) =
        (reader(header.delimiter, text.take(MAX_ROW_BYTES)), ByteRecord::new(), Row::default());
    let name = reading.name;
    while records.read_byte_record(&mut record).with_context(|| format!("cannot read {name}"))? {
        let is_cut = records.get_ref().limit() == 0 || record.as_slice().ends_with(END_MARK);
        let lines_read = header.lines + records.position().line() - u64::from(!is_cut);
        let line = || lines_read - record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        if is_cut {
            bail!(
                "{name}, line {}: a quote is never closed, or the row is over {} MB",
                line(),
                MAX_ROW_BYTES >> 20
            );
        }
        records.get_mut().set_limit(MAX_ROW_BYTES);
        if record.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0) {
            continue;
        }
        let returns = records.get_ref().get_ref().returns_before(records.position().byte());
        match fill(&mut row, &record, returns, header, shape, &reading.options.null) {
            Ok(()) if reading.accept(encoder, &row) => {}
            Ok(()) => break,
            Err(problem) => reading.reject(line(), problem)?,
        }
    }
    Ok(())
}

#[inline]
fn fill(
    row: &mut Row,
    record: &ByteRecord,
    returns: usize,
    header: &Header,
    shape: &Shape,
    null: &str,
) -> Result<(), String> {
    let (expected, last) = (header.names.len(), record.len() - 1);
    let is_stray = |index: usize| {
        header.names.get(index).is_none_or(String::is_empty) && !record[index].trim_ascii().is_empty()
    };
    let is_short = header.names.iter().skip(record.len()).any(|name| !name.is_empty());
    if is_short || (expected - 1..record.len()).any(is_stray) {
        return Err(format!("it has {} fields, and the header {expected}", record.len()));
    }
    let text = str::from_utf8(record.as_slice()).map_err(|_| NOT_UTF8)?;
    row.clear();
    for ((column, &source), &is_key) in shape.columns.iter().zip(&shape.sources).zip(&shape.is_key) {
        let mut field = record.range(source).and_then(|range| text.get(range)).ok_or(NOT_UTF8)?;
        if source == last {
            field = field.get(..field.len().saturating_sub(returns)).unwrap_or(field);
        }
        if is_key && column.kind == Kind::Unknown && (field.is_empty() || field.trim().len() < field.len()) {
            return Err(format!(
                "the key's column '{}' has {field:?}, which is empty or has spaces around it",
                column.name
            ));
        }
        row.push(|out| match field {
            _ if field == null => Ok(Form::Null),
            "" if column.kind == Kind::Binary(0) => Ok(Form::Text),
            "" | "NULL" if !column.kind.is_textual() => Ok(Form::Null),
            _ => column.respell(field, out),
        })?;
    }
    Ok(())
}
