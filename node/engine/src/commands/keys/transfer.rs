//! Giving a value another name or database.

use levee_common::command::{Args, CommandError, KeysError};
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::commands::server::database_index;
use crate::store::{Entry, Event, EventClass, Store};

const RENAME_FROM: Event = Event(EventClass::GENERIC, "rename_from");
const RENAME_TO: Event = Event(EventClass::GENERIC, "rename_to");
const MOVE_FROM: Event = Event(EventClass::GENERIC, "move_from");
const MOVE_TO: Event = Event(EventClass::GENERIC, "move_to");
const COPY_TO: Event = Event(EventClass::GENERIC, "copy_to");

fn take(store: &mut Store, key: &[u8], event: Event) -> Result<Entry, CommandError> {
    let mut key = store.open(key);
    let entry = key.remove().ok_or(CommandError::NoSuchKey)?;
    key.changed(event);
    Ok(entry)
}

fn put(store: &mut Store, key: &[u8], entry: Entry, event: Event) {
    let mut key = store.open(key);
    key.put(entry);
    key.changed(event);
}

/// Like [`put`], for an entry that was taken from another key or database, and has been used as much as that.
fn put_moved(store: &mut Store, key: &[u8], entry: Entry, event: Event) {
    let (mut key, access) = (store.open(key), entry.access());
    key.put(if entry.key() == key.key() { entry } else { entry.renamed(key.key()) });
    key.entry_mut().into_iter().for_each(|entry| entry.set_access(access));
    key.changed(event);
}

fn exists(store: &mut Store, key: &[u8]) -> bool {
    store.open(key).exists()
}

/// Returns whether anything moved.
fn rename_unless(
    store: &mut Store,
    mut args: Args<'_>,
    refuses: fn(&mut Store, &[u8]) -> bool,
) -> Result<bool, CommandError> {
    let (from, to) = (args.bytes()?, args.bytes()?);
    if !exists(store, from) {
        return Err(CommandError::NoSuchKey);
    }
    if from == to || refuses(store, to) {
        return Ok(false);
    }
    let entry = take(store, from, RENAME_FROM)?;
    put_moved(store, to, entry, RENAME_TO);
    Ok(true)
}

pub fn rename(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    rename_unless(store, args, |_, _| false).map(|_| reply.ok())
}

pub fn rename_if_free(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    rename_unless(store, args, exists).map(|renamed| reply.flag(renamed))
}

pub fn move_to_database(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, target) = (args.bytes()?, database_index(store, args.parse()?)?);
    if target == store.selected() {
        return Err(KeysError::SameKey.into());
    }
    let moves = exists(store, key) && !store.in_database(target, |store| exists(store, key));
    if moves {
        let entry = take(store, key, MOVE_FROM)?;
        store.in_database(target, |store| put_moved(store, key, entry, MOVE_TO));
    }
    reply.flag(moves);
    Ok(())
}

pub fn copy(store: &mut Store, is_member: bool, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (from, to) = (args.bytes()?, args.bytes()?);
    let (mut target, mut replaces) = (store.selected(), false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"REPLACE" => replaces = true,
            b"DB" => target = database_index(store, args.parse()?)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    if is_member && target != store.selected() {
        return Err(KeysError::CopyAcrossDatabasesInCluster.into());
    }
    if from == to && target == store.selected() {
        return Err(KeysError::SameKey.into());
    }
    let may_copy =
        store.get(from).is_some() && (replaces || !store.in_database(target, |store| exists(store, to)));
    if let Some(entry) = store.peek(from).filter(|_| may_copy).map(|entry| entry.copied(to)) {
        store.in_database(target, |store| put(store, to, entry, COPY_TO));
    }
    reply.flag(may_copy);
    Ok(())
}
