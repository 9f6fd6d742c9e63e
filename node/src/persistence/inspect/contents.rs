//! Reading each kind of file to its end, as a node would, but keeping only a summary.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use levee_common::command::{self, Command, ConnectionCommand, Spec};
use levee_common::number::parse_integer;
use levee_common::resp::{Frame, RequestParser};
use levee_engine::log::{ReplayError, record};
use levee_engine::rdb::{Decoder, Item};
use levee_engine::value::Limits;

use super::{Finding, Format, Report, Summary};
use crate::persistence::StorageError;
use crate::persistence::error::Context;
use crate::persistence::log_file::LogReader;
use crate::persistence::redis_log::{self, CommandReader};

/// Returns the snapshot's length.
pub fn snapshot(path: &Path, report: Report<'_>) -> Result<u64, StorageError> {
    let file = BufReader::with_capacity(256 << 10, File::open(path).doing("open", path)?);
    let mut decoder =
        Decoder::new(file, Limits::default()).map_err(|fault| StorageError::unloadable(path, 0, fault))?;
    let mut summary = Summary::new(path, Format::Snapshot);
    loop {
        let start = decoder.position();
        let item =
            decoder.next_item().map_err(|fault| StorageError::unloadable(path, decoder.position(), fault))?;
        let bytes = decoder.position() - start;
        match item {
            Some(Item::Key { database, entry }) => {
                summary.count(entry.value_type().name(), bytes, database, Some(entry.key()));
            }
            Some(Item::Function(code)) => summary.count("function library", code.len() as u64, 0, None),
            Some(_) => {}
            None => break,
        }
    }
    report(Finding::Contents(summary));
    Ok(decoder.position())
}

pub fn own_log(reader: &mut LogReader, report: Report<'_>) -> Result<(), StorageError> {
    let mut summary = Summary::new(reader.path(), Format::Log);
    while let (offset, Some(mut payload)) = (reader.good_len(), reader.next_record()?) {
        if record::marked_epoch(payload).is_some() {
            continue;
        }
        if let Some((kind, _)) = record::Kind::of(payload) {
            let name = if kind == record::Kind::Dropped { "slots dropped" } else { "keys moved in" };
            summary.count(name, payload.len() as u64, 0, None);
            continue;
        }
        let (mut words, mut database) = (Vec::new(), 0);
        while !payload.is_empty() {
            words.clear();
            let Ok(Frame::Array { len }) = RequestParser::default().parse(payload, &mut words) else {
                return Err(StorageError::unloadable(&summary.path, offset, ReplayError::Unfinished));
            };
            let spec = command::resolve(&words)
                .map_err(|fault| StorageError::unloadable(&summary.path, offset, fault))?;
            count_command(&mut summary, spec, &words, len, &mut database);
            payload = &payload[len..];
        }
    }
    report(Finding::Contents(summary));
    Ok(())
}

/// A snapshot, commands, or the one followed by the other.
pub fn redis_file(path: &Path, is_last: bool, report: Report<'_>) -> Result<(), StorageError> {
    let start = if redis_log::starts_with_snapshot(path)? { snapshot(path, report)? } else { 0 };
    let (mut summary, mut database) = (Summary::new(path, Format::RedisLog), 0);
    let outcome = CommandReader::new(path, start, is_last).read(|logged| {
        count_command(&mut summary, logged.spec, logged.words, logged.bytes.len(), &mut database);
        Ok(())
    });
    if start == 0 || !summary.kinds.is_empty() {
        report(Finding::Contents(summary));
    }
    outcome?.into_iter().for_each(|offset| report(Finding::Torn { path: path.into(), offset }));
    Ok(())
}

fn count_command(
    summary: &mut Summary,
    spec: &'static Spec,
    words: &[&[u8]],
    len: usize,
    database: &mut usize,
) {
    if spec.command == Command::Connection(ConnectionCommand::Select) {
        *database = parse_integer(words[1]).unwrap_or(0) as usize;
    }
    summary.count(spec.name, len as u64, *database, spec.keys_of(words).next());
}
