//! Making filters, and adding to them.

use levee_common::command::{FilterCommand, FilterError};
use levee_common::resp::Reply;

use super::options::Options;
use super::{Kind, event_of};
use crate::Engine;
use crate::commands::Outcome;
use crate::commands::members::handfuls;
use crate::context::Call;
use crate::store::{Entry, OpenKey};
use crate::value::Collection;
use crate::value::filter::{Filter, Full};

fn create(kind: Kind, key: &mut OpenKey<'_>, options: Options, room: usize) -> Result<(), FilterError> {
    let filter = Filter::new(options.design(kind)?, room).map_err(|full| kind.refusal(full))?;
    key.put(Entry::of_filter(key.key(), filter));
    Ok(())
}

pub fn reserve(
    kind: Kind,
    engine: &mut Engine,
    call: Call<'_>,
    options: Options,
    reply: &mut Reply,
) -> Outcome {
    let room = engine.room_for_value();
    let mut key = engine.store.open(call.request[1]);
    if kind.view(key.entry())?.is_some() {
        return Err(FilterError::Exists.into());
    }
    create(kind, &mut key, options, room)?;
    key.changed(event_of(call));
    reply.ok();
    Ok(())
}

/// `items` are the request's last words.
pub fn add(
    kind: Kind,
    command: FilterCommand,
    engine: &mut Engine,
    call: Call<'_>,
    options: Options,
    items: &[&[u8]],
    reply: &mut Reply,
) -> Outcome {
    use FilterCommand::*;
    let room = engine.room_for_value();
    let mut key = engine.store.open(call.request[1]);
    let is_new = kind.view(key.entry())?.is_none();
    match (is_new, options.must_exist) {
        (true, true) => return Err(FilterError::NotFound.into()),
        (true, false) => create(kind, &mut key, options, room)?,
        (false, _) => {}
    }
    let filter = key.entry_mut().and_then(Entry::filter_mut).expect("the key holds a filter");
    let (is_single, allows_repeats) =
        (matches!(command, BfAdd | CfAdd | CfAddNx), matches!(command, CfAdd | CfInsert));
    let (items_before, largest) =
        (filter.items(), room.saturating_add(if is_new { 0 } else { filter.size() }));
    let (start, mut replies, mut refused_from) = (reply.defer(), 0, None);
    'items: for (handful, _) in handfuls(items) {
        handful.iter().filter(|_| !is_single).for_each(|item| filter.prefetch_slots(item));
        for item in handful {
            let outcome = match refused_from {
                _ if !allows_repeats && filter.contains(item) => Ok(false),
                // A replay has all the room, so the log must end where this ran out.
                Some(_) => Err(Full::NoRoom),
                None => filter.add(item, largest - filter.size()).map(|()| true),
            };
            if outcome == Err(Full::NoRoom) {
                refused_from.get_or_insert(replies);
            }
            replies += 1;
            match outcome {
                Ok(is_added) if command == CfInsertNx => reply.flag(is_added),
                Ok(is_added) => reply.boolean(is_added),
                // A new filter takes its first item, so nothing has changed.
                Err(full) if is_single => return Err(kind.refusal(full).into()),
                Err(_) if kind == Kind::Cuckoo => reply.integer(-1),
                Err(full) => {
                    reply.error(kind.refusal(full));
                    break 'items;
                }
            }
        }
    }
    if !is_single {
        reply.finish_array(start, replies);
    }
    if filter.items() != items_before {
        key.changed(event_of(call));
        if let Some(applied) = refused_from {
            key.log_instead(&call.request[..call.request.len() - items.len() + applied]);
        }
    }
    Ok(())
}
