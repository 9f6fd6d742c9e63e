//! `IMPORT`, which runs another server's writes as a replica would: with the clock at 1970.

use std::mem;

use levee_common::command::{
    self, Args, Command, CommandError, ConnectionCommand, Excerpt, Flags, ImportCommand, ImportError,
    KeysError, ScriptingError, Spec,
};
use levee_common::number::parse_integer;
use levee_common::resp::{Frame, Protocol, Reply, RequestParser};

use super::server::database_index;
use super::{Digits, Outcome, help};
use crate::cluster;
use crate::context::{Call, Context};
use crate::imports::ImportId;
use crate::migration::graft_groups;
use crate::rdb::payload::Payload;
use crate::replication::Serving;
use crate::store::{Entry, Event, EventClass, Store};
use crate::structures::{heap, reclaim};
use crate::value::lock::FencingToken;
use crate::value::stream::Stream;

const SELECT: Command = Command::Connection(ConnectionCommand::Select);
const GROUPS: Event = Event(EventClass::STREAM, "xgroup-create");

pub fn run(command: ImportCommand, cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    use ImportCommand::*;
    match command {
        Import | Help => return help(Command::Import(Import), reply),
        Peek => return peek(cx, args.bytes()?, reply),
        Apply => apply(cx, ImportId(args.parse()?), args.parse()?, args.bytes()?)?,
        End => cx.engine.end_import(ImportId(args.parse()?)),
        Fence => {
            let token = args.within("the token", 0..=FencingToken::MAX.0 as i64)?;
            cx.engine.store.note_fence(FencingToken(token as u64));
            cx.engine.store.changed();
        }
        Groups => graft(&mut cx.engine.store, args.bytes()?, args.bytes()?)?,
        Mark => mark(cx, ImportId(args.parse()?), args.parse()?)?,
    }
    reply.ok();
    Ok(())
}

fn mark(cx: &mut Context<'_>, id: ImportId, number: i64) -> Outcome {
    cx.engine.mark_import(id, number)?;
    cx.engine.store.log_instead(&[b"IMPORT", b"MARK", Digits::new().of(id.0), Digits::new().of(number)]);
    Ok(())
}

fn graft(store: &mut Store, name: &[u8], payload: &[u8]) -> Outcome {
    let payload = Payload::verify(payload).ok_or(KeysError::PayloadSeal)?;
    let piece = payload.value(name, None, store.limits).map_err(|_| KeysError::PayloadData)?;
    let (piece, mut key) = (piece.stream()?, store.open(name));
    let stream = key.or_insert_with(|name| Entry::of_stream(name, Stream::default())).stream_mut()?;
    if stream.entries.len() as u64 > piece.history.entries_added
        || stream.entries.last().is_some_and(|last| last.id > piece.history.last_id)
    {
        return Err(ImportError::Counters.into());
    }
    graft_groups(piece, stream);
    key.changed(GROUPS);
    Ok(())
}

/// The batch and its mark share a record of the log, so every copy has both or neither.
fn apply(cx: &mut Context<'_>, id: ImportId, number: i64, bytes: &[u8]) -> Outcome {
    match cx.engine.imports.last_batch(id).ok_or(ImportError::Unknown)? {
        last if number <= last => return Ok(()),
        last if number - 1 > last => return Err(ImportError::Gap.into()),
        _ => {}
    }
    let mut words = Vec::new();
    let calls = admit(cx, bytes, &mut words, |spec| match spec.command {
        Command::Import(command) => matches!(command, ImportCommand::Fence | ImportCommand::Groups),
        Command::Scripting(_) => spec.keys.is_empty() && spec.is(Flags::WRITE),
        Command::Txn(_) => false,
        _ => spec.is(Flags::WRITE | Flags::MAY_REPLICATE),
    })?;
    let mut reply = Reply::new(Protocol::default());
    let outcome = in_1970(cx, |cx| {
        calls.iter().try_for_each(|&call| {
            reply.bytes.clear();
            cx.serve_plainly(call, &mut reply);
            judge(call, &reply.bytes)
        })
    });
    match outcome.and_then(|()| if calls.is_empty() { Ok(()) } else { check_room(cx) }) {
        Ok(()) => mark(cx, id, number),
        // Part of the batch has run, so it must not be tried again.
        Err(error) => {
            cx.engine.end_import(id);
            Err(error.into())
        }
    }
}

fn judge(call: Call<'_>, reply: &[u8]) -> Result<(), ImportError> {
    match reply.strip_prefix(b"-").map(<[u8]>::trim_ascii_end) {
        // Each master of a source cluster deletes its own copy of a library.
        Some(error) if error != ScriptingError::NoLibrary.to_string().as_bytes() => {
            let key = call.request.get(1).map_or(&b""[..], |key| &key[..key.len().min(200)]);
            let place = format!("{} {}: ", call.request[0].escape_ascii(), key.escape_ascii());
            Err(ImportError::Failed(Excerpt::whole(&[place.as_bytes(), error].concat())))
        }
        _ => Ok(()),
    }
}

/// To evict instead would lose imported keys without a word.
fn check_room(cx: &Context<'_>) -> Result<(), ImportError> {
    while (1..heap::used()).contains(&cx.engine.config.memory.limit) {
        if !reclaim::step() {
            return Err(ImportError::Full);
        }
    }
    Ok(())
}

fn peek(cx: &mut Context<'_>, bytes: &[u8], reply: &mut Reply) -> Outcome {
    if cx.engine.serving() == Serving::Standby {
        return Err(CommandError::ReadOnly);
    }
    let mut words = Vec::new();
    let calls = admit(cx, bytes, &mut words, |spec| {
        spec.is(Flags::READONLY)
            && !spec.is(Flags::MAY_REPLICATE)
            && !matches!(spec.command, Command::Import(_) | Command::Scripting(_))
    })?;
    reply.array(calls.iter().filter(|call| call.spec.command != SELECT).count());
    in_1970(cx, |cx| {
        for call in calls {
            let start = reply.bytes.len();
            if reply.is_overfull() {
                break;
            }
            cx.serve_plainly(call, reply);
            if call.spec.command == SELECT {
                reply.bytes.truncate(start);
            }
        }
    });
    Ok(())
}

/// Checks all of a batch before any of it runs, so that `MOVED` still means that nothing was applied.
fn admit<'a>(
    cx: &Context<'_>,
    mut bytes: &'a [u8],
    words: &'a mut Vec<&'a [u8]>,
    is_allowed: fn(&Spec) -> bool,
) -> Result<Vec<Call<'a>>, CommandError> {
    let (mut requests, mut database) = (Vec::new(), 0);
    while !bytes.is_empty() {
        let start = words.len();
        let Ok(Frame::Array { len }) = RequestParser::default().parse(bytes, words) else {
            return Err(ImportError::Malformed.into());
        };
        requests.push(start..words.len());
        bytes = &bytes[len..];
    }
    let (words, engine): (&'a [&'a [u8]], _) = (words, &*cx.engine);
    let admit_one = |request: &'a [&'a [u8]]| {
        let call = engine.call_of(command::resolve(request)?, request);
        if call.spec.command == SELECT {
            database =
                database_index(&engine.store, parse_integer(request[1]).ok_or(CommandError::NotInteger)?)?;
        } else if !is_allowed(call.spec) {
            return Err(ImportError::Forbidden(call.spec.name).into());
        }
        match (&engine.cluster, cluster::slot_of(call.placement, database)?) {
            (Some(cluster), Some(slot)) if !cluster.serves(slot) => Err(cluster.redirect(slot)),
            _ => Ok(call),
        }
    };
    requests.into_iter().map(|range| &words[range]).map(admit_one).collect()
}

/// Also starts in database 0, and leaves the client's own as it was.
fn in_1970<R>(cx: &mut Context<'_>, action: impl FnOnce(&mut Context<'_>) -> R) -> R {
    let (present, database) = (cx.engine.store.present(), mem::take(&mut cx.client().database));
    let now = cx.engine.store.now();
    cx.engine.store.set_replay_time(present);
    let result = action(&mut cx.inner());
    if now == present {
        cx.engine.store.set_time(now);
    }
    cx.client().database = database;
    result
}
