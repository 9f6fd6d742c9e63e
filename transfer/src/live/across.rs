//! A standalone source's commands whose keys are in several slots, or databases, of the cluster.
//!
//! The stream holds only commands that have changed something, so conditions such as `NX` are known to have held.

use levee_common::command::{Command, KeyFlags, KeysCommand, ListCommand, SetCommand, Spec, StringCommand};
use levee_common::resp::Value;
use levee_common::slot::Slot;
use levee_engine::config::Config;
use levee_engine::log::Replayer;
use levee_engine::structures::reclaim;
use levee_engine::{Engine, UnixMillis};

use super::stream::{parse_database, unsupported};
use crate::error::printable;
use crate::lane::Batch;
use crate::loader::{Loader, slot_of};
use crate::{Result, TransferError};

/// An engine of the importer's own, in which a command runs on copies of its keys. Made when first needed.
#[derive(Default)]
pub(super) struct Workbench(Option<Box<(Engine, Replayer)>>);

/// For database 0.
pub(super) fn apply(
    loader: &mut Loader<'_>,
    workbench: &mut Workbench,
    spec: &Spec,
    words: &[&[u8]],
) -> Result<()> {
    let is_left = |side: &[u8]| side.eq_ignore_ascii_case(b"LEFT");
    match spec.command {
        Command::Keys(KeysCommand::Del | KeysCommand::Unlink) => {
            words[1..].iter().try_for_each(|key| loader.write(0, &[b"DEL", key]))
        }
        Command::String(StringCommand::MSet | StringCommand::MSetNx) => words[1..]
            .as_chunks()
            .0
            .iter()
            .try_for_each(|[key, value]| loader.write(0, &[b"SET", key, value])),
        Command::Keys(KeysCommand::Rename | KeysCommand::RenameNx) => {
            copy(loader, (0, words[1]), (0, words[2]))?;
            loader.write(0, &[b"DEL", words[1]])
        }
        // Queues are long, and these are frequent, so the lists stay where they are.
        Command::List(ListCommand::RPopLPush) => move_element(loader, words, false, true),
        Command::List(ListCommand::LMove) => {
            move_element(loader, words, is_left(words[3]), is_left(words[4]))
        }
        Command::Set(SetCommand::SMove) => {
            loader.write(0, &[b"SREM", words[1], words[3]])?;
            loader.write(0, &[b"SADD", words[2], words[3]])
        }
        Command::Keys(KeysCommand::Sort) if has_pattern(words) => {
            Err(unsupported(words, "its BY or GET reads keys of other slots"))
        }
        _ => workbench.run(loader, spec, words),
    }
}

/// `MOVE` and `COPY`. Returns the database that they write to.
pub(super) fn relocate(
    loader: &mut Loader<'_>,
    database: usize,
    spec: &Spec,
    words: &[&[u8]],
) -> Result<usize> {
    let is_move = spec.command == Command::Keys(KeysCommand::Move);
    let option = words[3.min(words.len())..].windows(2).rfind(|pair| pair[0].eq_ignore_ascii_case(b"DB"));
    let (named, name) =
        if is_move { (Some(words[2]), words[1]) } else { (option.map(|pair| pair[1]), words[2]) };
    let target = named
        .map_or(Some(database), parse_database)
        .ok_or_else(|| unsupported(words, "that is no database"))?;
    copy(loader, (database, words[1]), (target, name))?;
    if is_move {
        loader.write(database, &[b"DEL", words[1]])?;
    }
    Ok(target)
}

/// The elements of the array that a shard answers a peek with.
pub(super) fn decode(replies: &[u8]) -> Vec<Value<'_>> {
    match Value::decode(replies) {
        Ok(Some((Value::Array(replies), _))) => replies,
        _ => Vec::new(),
    }
}

/// A key's deadline, or zero, and its value as `DUMP` gives it.
fn fetch(loader: &mut Loader<'_>, database: usize, key: &[u8]) -> Result<Option<(i64, Vec<u8>)>> {
    let mut reads = Batch::default();
    reads.push(database, &[b"PEXPIRETIME", key]);
    reads.push(database, &[b"DUMP", key]);
    match decode(loader.lane(slot_of(database, key)).peek(&reads)?)[..] {
        [Value::Integer(deadline), Value::Bulk(payload)] => Ok(Some((deadline.max(0), payload.into()))),
        [_, Value::Null] => Ok(None),
        _ => Err(TransferError::Diverged(printable(key))),
    }
}

fn copy(loader: &mut Loader<'_>, from: (usize, &[u8]), to: (usize, &[u8])) -> Result<()> {
    let (deadline, payload) =
        fetch(loader, from.0, from.1)?.ok_or_else(|| TransferError::Diverged(printable(from.1)))?;
    loader.restore(to.0, to.1, deadline, &payload)
}

fn move_element(loader: &mut Loader<'_>, words: &[&[u8]], from_left: bool, to_left: bool) -> Result<()> {
    let (from, to, mut read) = (words[1], words[2], Batch::default());
    read.push(0, &[b"LINDEX", from, if from_left { b"0" } else { b"-1" }]);
    let [Value::Bulk(element)] = decode(loader.lane(Slot::of_key(from)).peek(&read)?)[..] else {
        return Err(TransferError::Diverged(printable(from)));
    };
    let element = element.to_vec();
    loader.write(0, &[if to_left { b"LPUSH" } else { b"RPUSH" }, to, &element])?;
    loader.write(0, &[if from_left { b"LPOP" } else { b"RPOP" }, from])
}

fn has_pattern(words: &[&[u8]]) -> bool {
    let is_option = |word: &[u8]| word.eq_ignore_ascii_case(b"BY") || word.eq_ignore_ascii_case(b"GET");
    words[2..].windows(2).any(|pair| is_option(pair[0]) && pair[1].contains(&b'*'))
}

impl Workbench {
    fn run(&mut self, loader: &mut Loader<'_>, spec: &Spec, words: &[&[u8]]) -> Result<()> {
        let (engine, replayer) = &mut **self.0.get_or_insert_with(|| {
            let mut engine = Engine::new(Config::default());
            let replayer = Replayer::new(&mut engine);
            Box::new((engine, replayer))
        });
        let run = |engine: &mut Engine, command: &[&[u8]]| {
            let mut batch = Batch::default();
            batch.push(0, command);
            replayer
                .apply(engine, &batch.bytes, UnixMillis::default())
                .map_err(|error| unsupported(words, error))
        };
        for key in spec.keys_of(words) {
            if let Some((deadline, payload)) = fetch(loader, 0, key)? {
                run(
                    engine,
                    &[b"RESTORE", key, deadline.to_string().as_bytes(), &payload, b"REPLACE", b"ABSTTL"],
                )?;
            }
        }
        run(engine, words)?;
        for (index, _) in spec.key_positions(words).filter(|(_, flags)| !flags.contains(KeyFlags::RO)) {
            match engine.store.peek_in(0, Slot::default(), words[index]) {
                Some(entry) => loader.put(0, entry)?,
                None => loader.write(0, &[b"DEL", words[index]])?,
            }
        }
        run(engine, &[b"FLUSHALL"])?;
        while reclaim::step() {}
        Ok(())
    }
}
