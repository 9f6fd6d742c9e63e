//! Adding and removing members.

use levee_common::command::{Args, CommandError};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::{event, reply_members, set_of};
use crate::commands::Outcome;
use crate::commands::members::handfuls;
use crate::store::{Entry, OpenKey, Store};
use crate::value::WrongType;
use crate::value::set::SetMut;

/// The most members in one logged `SREM`.
const LOGGED_MEMBERS: usize = 1024;
/// A new set of this many is made at its full size, to spare it the growing.
const MANY_MEMBERS: usize = 1024;

/// Counts the members for which `change` returns true.
#[inline(always)]
fn change_each(
    set: &mut SetMut<'_>,
    members: &[&[u8]],
    change: impl Fn(&mut SetMut<'_>, &[u8]) -> bool,
) -> usize {
    let mut changed = 0;
    for (members, ahead) in handfuls(members) {
        ahead.inspect(|ahead| set.view().prefetch(ahead.iter().copied()));
        changed += members.iter().filter(|member| change(set, member)).count();
    }
    changed
}

#[inline]
fn add_to(store: &mut Store, key: &[u8], members: &[&[u8]]) -> Result<usize, WrongType> {
    let limits = store.limits;
    let mut key = store.open(key);
    let added = if members.len() >= MANY_MEMBERS
        && !key.exists()
        && let Some(whole) = Entry::of_members(key.key(), members.iter().copied(), &limits)
    {
        key.put(whole);
        members.len()
    } else {
        let mut set = key.or_insert_with(Entry::empty_set).set_mut()?;
        change_each(&mut set, members, |set, member| set.insert(member, &limits))
    };
    if added > 0 {
        key.changed(event("sadd"));
    }
    Ok(added)
}

#[inline]
fn remove_from(store: &mut Store, key: &[u8], members: &[&[u8]]) -> Result<usize, WrongType> {
    let mut key = store.open(key);
    let Some(mut set) = key.entry_mut().map(Entry::set_mut).transpose()? else { return Ok(0) };
    let removed = change_each(&mut set, members, |set, member| set.remove(member));
    if removed > 0 {
        report_removal(&mut key, "srem")?;
    }
    Ok(removed)
}

#[inline]
fn report_removal(key: &mut OpenKey<'_>, name: &'static str) -> Result<(), WrongType> {
    key.changed(event(name));
    if set_of(key.entry())?.is_empty() {
        key.delete();
    }
    Ok(())
}

pub fn add(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.count(add_to(store, args.bytes()?, args.rest())?);
    Ok(())
}

pub fn remove(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.count(remove_from(store, args.bytes()?, args.rest())?);
    Ok(())
}

pub fn transfer(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (from, to, member) = args.parse()?;
    if !store.open(from).exists() {
        reply.flag(false);
        return Ok(());
    }
    set_of(store.open(to).entry())?;
    if from == to {
        reply.flag(set_of(store.peek(from))?.contains(member));
    } else if remove_from(store, from, &[member])? > 0 {
        add_to(store, to, &[member])?;
        reply.flag(true);
    } else {
        reply.flag(false);
    }
    Ok(())
}

pub fn pop(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    match args.rest() {
        [] => pop_one(store.open(key), reply),
        [count] => {
            let count = parse_integer(count).and_then(|count| count.try_into().ok());
            let count = count.ok_or(CommandError::Negative)?;
            pop_several(store.open(key), count, reply)
        }
        _ => Err(CommandError::Syntax),
    }
}

fn pop_one(mut key: OpenKey<'_>, reply: &mut Reply) -> Outcome {
    let mut random = key.random();
    let set = key.entry_mut().map(Entry::set_mut).transpose()?;
    let member = set.and_then(|mut set| set.pop(&mut random));
    reply.bulk_or_null(member.as_deref());
    if let Some(member) = member {
        report_removal(&mut key, "spop")?;
        key.log_instead(&[b"SREM", key.key(), &member]);
    }
    Ok(())
}

fn pop_several(mut key: OpenKey<'_>, count: usize, reply: &mut Reply) -> Outcome {
    let mut random = key.random();
    let set = set_of(key.entry())?;
    if count == 0 || set.is_empty() {
        reply.set(0);
    } else if count >= set.len() {
        reply_members(set, reply);
        key.changed(event("spop"));
        key.delete();
        key.log_instead(&[b"DEL", key.key()]);
    } else {
        reply.set(count);
        for done in (0..count).step_by(LOGGED_MEMBERS) {
            let mut set = key.entry_mut().expect("the set has members").set_mut()?;
            let popped: Vec<_> =
                (done..count).take(LOGGED_MEMBERS).map_while(|_| set.pop(&mut random)).collect();
            let members = popped.iter().map(|member| &**member);
            members.clone().for_each(|member| reply.bulk(member));
            if key.is_logged() {
                key.log_instead(&[b"SREM", key.key()].into_iter().chain(members).collect::<Vec<_>>());
            }
        }
        key.changed(event("spop"));
    }
    Ok(())
}
