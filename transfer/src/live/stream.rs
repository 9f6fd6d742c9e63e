//! What becomes of each command in a master's stream. It is applied, has no bearing on the data, or stops the import.

use std::collections::BTreeSet;

use levee_common::command::{
    self, Command, ConnectionCommand, Flags, KeysCommand, PersistenceCommand, Placement, PubSubCommand,
    ScriptingCommand, ServerCommand, Spec, TransactionCommand,
};
use levee_common::number::parse_integer;
use levee_common::resp::Value;
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;
use levee_engine::rdb::{Item, Memo};

use super::Master;
use super::across::{self, Workbench};
use crate::error::printable;
use crate::lane::{Batch, Lane};
use crate::loader::{Loader, slot_of};
use crate::{Result, TransferError, snapshot};

pub(super) struct Stream<'a> {
    pub loader: Loader<'a>,
    /// A transaction's commands go to their shards one by one, so an import must not end here.
    pub is_mid_transaction: bool,
    master: &'a Master,
    database: usize,
    /// Those that this master has had keys in.
    databases: BTreeSet<usize>,
    workbench: Workbench,
}

pub(super) fn unsupported(words: &[&[u8]], reason: impl ToString) -> TransferError {
    let command = Vec::from_iter(words.iter().take(2).map(|word| printable(word))).join(" ");
    TransferError::Unsupported { command, reason: reason.to_string() }
}

pub(super) fn parse_database(word: &[u8]) -> Option<usize> {
    parse_integer(word)?.try_into().ok()
}

impl<'a> Stream<'a> {
    pub fn new(loader: Loader<'a>, master: &'a Master) -> Self {
        let (databases, workbench) = ([0].into(), Workbench::default());
        Self { loader, is_mid_transaction: false, master, database: 0, databases, workbench }
    }

    /// Takes an item of the snapshot. Keys that seem to have expired are kept, as the stream may yet extend them.
    pub fn load(&mut self, item: Option<Item>) -> Result<()> {
        match &item {
            Some(Item::Key { database, entry }) => {
                self.check_slot(entry.key())?;
                self.databases.insert(*database);
            }
            Some(Item::Memo(Memo::StreamDatabase, number)) => {
                self.select(parse_database(number).unwrap_or(0))
            }
            _ => {}
        }
        snapshot::load(&mut self.loader, item)
    }

    /// Returns whether the command was a write.
    pub fn take(&mut self, words: &[&[u8]]) -> Result<bool> {
        use ScriptingCommand::*;
        let spec = command::resolve(words).map_err(|_| unsupported(words, "Levee has no such command"))?;
        match spec.command {
            // Each round of commands is acknowledged, whether or not the source has asked.
            Command::Connection(ConnectionCommand::Ping)
            | Command::Persistence(PersistenceCommand::ReplConf) => {}
            // Scripts come as their effects.
            Command::Scripting(ScriptLoad | ScriptFlush) => {}
            Command::Connection(ConnectionCommand::Select) => {
                self.select(
                    parse_database(words[1]).ok_or_else(|| unsupported(words, "that is no database"))?,
                );
            }
            Command::Transaction(TransactionCommand::Multi) => self.is_mid_transaction = true,
            Command::Transaction(TransactionCommand::Exec) => self.is_mid_transaction = false,
            Command::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish) => {
                self.loader.write(0, words)?
            }
            _ => return self.write(spec, words).map(|()| true),
        }
        Ok(false)
    }

    fn select(&mut self, database: usize) {
        self.database = database;
        self.databases.insert(database);
    }

    fn write(&mut self, spec: &Spec, words: &[&[u8]]) -> Result<()> {
        use ScriptingCommand::*;
        use ServerCommand::{FlushAll, FlushDb};
        let (database, loader) = (self.database, &mut self.loader);
        let flushes_functions = words.last().is_some_and(|policy| policy.eq_ignore_ascii_case(b"FLUSH"));
        match (spec.command, &self.master.slots) {
            (Command::Server(FlushDb), Some(slots)) => {
                loader.lanes().try_for_each(|lane| sweep(lane, database, slots))
            }
            (Command::Server(FlushAll), Some(slots)) => loader.lanes().try_for_each(|lane| {
                self.databases.iter().try_for_each(|&database| sweep(lane, database, slots))
            }),
            // Each master of a cluster may repeat these.
            (Command::Scripting(FunctionLoad), _) => loader.put_library(words[words.len() - 1]),
            (Command::Scripting(FunctionRestore), _) if !flushes_functions => {
                loader.write_everywhere(0, &[words[0], words[1], words[2], b"REPLACE"])
            }
            (
                Command::Server(FlushAll | FlushDb)
                | Command::Scripting(FunctionRestore | FunctionDelete | FunctionFlush),
                _,
            ) => loader.write_everywhere(database, words),
            (Command::Server(ServerCommand::SwapDb), _) => {
                Err(unsupported(words, "a cluster cannot swap databases"))
            }
            (Command::Scripting(_), _) => Err(unsupported(
                words,
                "only a script's effects can be; set lua-replicate-commands on the source",
            )),
            _ => self.write_keys(spec, words),
        }
    }

    fn write_keys(&mut self, spec: &Spec, words: &[&[u8]]) -> Result<()> {
        let (database, placement) = (self.database, spec.placement(words));
        if placement == Placement::Keyless || !spec.is(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(unsupported(words, "it is not a write to keys"));
        }
        if self.master.slots.is_some() {
            spec.keys_of(words).try_for_each(|key| self.check_slot(key))?;
        }
        match (spec.command, placement) {
            (Command::Keys(KeysCommand::Move | KeysCommand::Copy), _) => {
                let target = across::relocate(&mut self.loader, database, spec, words)?;
                self.databases.insert(target);
                Ok(())
            }
            _ if database != 0 => self.loader.lane(slot_of(database, b"")).push(database, words),
            (_, Placement::In(slot)) => self.loader.lane(slot).push(0, words),
            _ => across::apply(&mut self.loader, &mut self.workbench, spec, words),
        }
    }

    fn check_slot(&self, key: &[u8]) -> Result<()> {
        match &self.master.slots {
            Some(slots) if !slots.contains(Slot::of_key(key)) => {
                Err(TransferError::SourceResharding(self.master.address.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// A master of a cluster flushes only its own slots, and the others may have written again since their flushes.
fn sweep(lane: &mut Lane<'_>, database: usize, slots: &SlotSet) -> Result<()> {
    let (mut cursor, mut epoch) = (b"0".to_vec(), lane.epoch());
    loop {
        let mut scan = Batch::default();
        scan.push(database, &[b"SCAN", &cursor, b"COUNT", b"500"]);
        let replies = lane.peek(&scan)?.to_vec();
        let [Value::Array(page)] = &across::decode(&replies)[..] else {
            return Err(unsupported(&[b"FLUSHALL"], "SCAN has failed"));
        };
        let [Value::Bulk(next), Value::Array(keys)] = &page[..] else {
            return Err(unsupported(&[b"FLUSHALL"], "SCAN has failed"));
        };
        // A cursor means nothing to another master.
        let is_same_master = std::mem::replace(&mut epoch, lane.epoch()) == epoch;
        for key in keys {
            if let Value::Bulk(key) = key
                && slots.contains(Slot::of_key(key))
            {
                lane.push(database, &[b"DEL", key])?;
            }
        }
        cursor = match *next {
            b"0" if is_same_master => return Ok(()),
            next if is_same_master => next.into(),
            _ => b"0".into(),
        };
    }
}
