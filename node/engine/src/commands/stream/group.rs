//! `XGROUP`.

use levee_common::command::{Args, CommandError, Excerpt, GroupOfKey, StreamError};
use levee_common::resp::Reply;

use super::effects::{Position, is_replay};
use super::{CONSUMER_CREATED, ids, stream_in, stream_mut, stream_or_new};
use crate::UnixMillis;
use crate::commands::Outcome;
use crate::store::{Event, EventClass, OpenKey, Store};
use crate::value::stream::{Group, History};

/// The options of `CREATE` and `SETID`.
#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(subcommand: &[u8], mut args: Args<'_>, may_make_stream: bool) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"MKSTREAM" if may_make_stream => options.makes_stream = true,
                b"ENTRIESREAD" if !args.is_empty() => {
                    options.entries_read = match args.parse::<i64>()? {
                        ..-1 => return Err(StreamError::NegativeEntriesRead.into()),
                        count => count.try_into().ok(),
                    }
                }
                _ => return Err(misuse(subcommand)),
            }
        }
        Ok(options)
    }

    /// No group can have read more than was added.
    fn entries_read(&self, history: &History, now: UnixMillis) -> Option<u64> {
        self.entries_read.map(|read| if is_replay(now) { read } else { read.min(history.entries_added) })
    }
}

fn misuse(subcommand: &[u8]) -> CommandError {
    StreamError::GroupSyntax(Excerpt::new(subcommand)).into()
}

/// A group that must exist, with its stream's history.
fn find<'a>(key: &'a mut OpenKey<'_>, name: &[u8]) -> Result<(&'a mut Group, History), CommandError> {
    let key_name = key.key();
    let stream = stream_mut(key)?.ok_or(StreamError::NoStream)?;
    let group =
        stream.groups.get_mut(name).ok_or_else(|| StreamError::NoGroup(GroupOfKey::new(key_name, name)))?;
    Ok((group, stream.history))
}

pub fn create(store: &mut Store, subcommand: &[u8], mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, name, id): (_, &[u8], &[u8]) = args.parse()?;
    let options = Options::parse(subcommand, args, true)?;
    let mut key = store.open(key);
    let history = match stream_in(key.entry())? {
        Some(stream) => stream.history,
        None if options.makes_stream => History::default(),
        None => return Err(StreamError::NoStream.into()),
    };
    if args.len() > 3 {
        return Err(misuse(subcommand));
    }
    let id = if id == b"$" { history.last_id } else { ids::plain(id)? };
    let group = Group::new(id, options.entries_read(&history, key.now()));

    let (groups, position) = (&mut stream_or_new(&mut key)?.groups, Position::of(&group));
    if groups.get(name).is_some() {
        return Err(StreamError::GroupExists.into());
    }
    groups.insert(name.into(), group);
    key.changed(Event(EventClass::STREAM, "xgroup-create"));
    position.log(&mut key, b"CREATE", name, &[b"MKSTREAM"]);
    reply.ok();
    Ok(())
}

pub fn set_id(store: &mut Store, subcommand: &[u8], mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, name, id): (_, _, &[u8]) = args.parse()?;
    let (options, now) = (Options::parse(subcommand, args, false)?, store.now());
    let mut key = store.open(key);
    let (group, history) = find(&mut key, name)?;
    if args.len() > 2 {
        return Err(misuse(subcommand));
    }
    group.last_delivered = if id == b"$" { history.last_id } else { ids::or_extreme(id, 0)? };
    group.entries_read = options.entries_read(&history, now);
    let position = Position::of(group);
    key.changed(Event(EventClass::STREAM, "xgroup-setid"));
    position.log(&mut key, b"SETID", name, &[]);
    reply.ok();
    Ok(())
}

pub fn destroy(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut key = store.open(args.bytes()?);
    let existed = stream_mut(&mut key)?.ok_or(StreamError::NoStream)?.groups.remove(args.bytes()?).is_some();
    if existed {
        key.changed(Event(EventClass::STREAM, "xgroup-destroy"));
    }
    reply.flag(existed);
    Ok(())
}

pub fn create_consumer(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, group, consumer), now) = (args.parse()?, store.now());
    let mut key = store.open(key);
    let (_, is_new) = find(&mut key, group)?.0.enlist(consumer, now);
    if is_new {
        key.changed(CONSUMER_CREATED);
    }
    reply.flag(is_new);
    Ok(())
}

pub fn delete_consumer(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, group, consumer) = args.parse()?;
    let mut key = store.open(key);
    let pending = find(&mut key, group)?.0.dismiss(consumer);
    if pending.is_some() {
        key.changed(Event(EventClass::STREAM, "xgroup-delconsumer"));
    }
    reply.count(pending.unwrap_or(0));
    Ok(())
}
