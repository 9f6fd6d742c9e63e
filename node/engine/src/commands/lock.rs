//! Locks. Those who wait for one are in a line on the master, and are no part of its value.

use levee_common::command::{Args, CommandError, FromArg, LockCommand, LockError, MAX_WAIT_MILLIS};
use levee_common::resp::Reply;

use super::Outcome;
use crate::client::blocking::Turn;
use crate::context::{Call, Context, Nesting};
use crate::store::{Entry, Event, EventClass, Store};
use crate::value::lock::{FencingToken, Holder, Lock, Sharing};
use crate::value::{Object, WrongType};
use crate::{Engine, UnixMillis};

const ACQUIRE: Event = Event(EventClass::GENERIC, "lock.acquire");
const EXTEND: Event = Event(EventClass::GENERIC, "lock.extend");
const RELEASE: Event = Event(EventClass::GENERIC, "lock.release");
const RECORD: Event = Event(EventClass::GENERIC, "lock.record");
const MAX_TTL_MILLIS: i64 = i32::MAX as i64;

pub fn run(command: LockCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    match command {
        LockCommand::Acquire => acquire(cx, call, reply),
        LockCommand::Extend => extend(&mut cx.engine.store, args).map(|is_held| reply.flag(is_held)),
        LockCommand::Info => info(cx.engine, args, reply),
        LockCommand::Record if cx.engine.gate.is_replaying() => {
            replay(&mut cx.engine.store, args).map(|()| reply.ok())
        }
        LockCommand::Record => Err(LockError::RecordOutsideLog.into()),
        LockCommand::Release => release(&mut cx.engine.store, args).map(|was_held| reply.flag(was_held)),
    }
}

struct Owner<'a>(&'a [u8]);

impl<'a> FromArg<'a> for Owner<'a> {
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let name = Some(args.bytes()?).filter(|name| (1..=Lock::MAX_OWNER_LEN).contains(&name.len()));
        Ok(Self(name.ok_or(LockError::Owner(Lock::MAX_OWNER_LEN))?))
    }
}

fn parse_deadline(args: &mut Args<'_>, now: UnixMillis) -> Result<UnixMillis, CommandError> {
    Ok(UnixMillis(now.0 + args.within("the time to live", 1..=MAX_TTL_MILLIS)?))
}

/// The mode and the time to wait.
fn parse_options(mut args: Args<'_>) -> Result<(Sharing, i64), CommandError> {
    let (mut sharing, mut wait_millis) = (None, None);
    while let Some(option) = args.keyword() {
        match (&*option, sharing, wait_millis) {
            (b"EXCLUSIVE", None, _) => sharing = Some(Sharing::Exclusive),
            (b"SHARED", None, _) => sharing = Some(Sharing::Shared),
            (b"WAIT", _, None) => wait_millis = Some(args.within("WAIT", 0..=MAX_WAIT_MILLIS)?),
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok((sharing.unwrap_or(Sharing::Exclusive), wait_millis.unwrap_or(0)))
}

fn find<'a>(store: &'a mut Store, key: &[u8]) -> Result<Option<&'a Lock>, WrongType> {
    store.get(key).map(Entry::lock).transpose()
}

/// A copy of an owner's hold, with the lock's mode.
fn find_hold(store: &mut Store, key: &[u8], owner: &[u8]) -> Result<Option<(Sharing, Holder)>, WrongType> {
    let now = store.now();
    Ok(find(store, key)?.and_then(|lock| Some((lock.sharing(), lock.holder(owner, now)?.clone()))))
}

/// Every change to a lock. It is logged with its time, so that a replay drops the same lapsed holders.
fn update(
    store: &mut Store,
    name: &[u8],
    sharing: Sharing,
    holder: Holder,
    now: UnixMillis,
    event: Event,
) -> Outcome {
    store.note_fence(holder.token);
    let mut key = store.open(name);
    let entry =
        key.or_insert_with(|name| Entry::boxed(name, Object::Lock(Lock::new(sharing, Vec::new())), None));
    let lock = entry.lock_mut()?;
    lock.update(sharing, holder.clone(), now);
    let last_deadline = lock.holders().iter().map(|holder| holder.deadline).max();
    key.changed(event);
    if last_deadline.is_none() {
        key.delete();
        key.log_instead(&[b"DEL", name]);
        return Ok(());
    }
    key.set_deadline(last_deadline);
    let [is_shared, token, depth, deadline, now] = [
        (sharing == Sharing::Shared).into(),
        holder.token.0 as i64,
        holder.depth.into(),
        holder.deadline.0,
        now.0,
    ]
    .map(|number| number.to_string().into_bytes());
    key.log_instead(&[b"LOCK.RECORD", name, &holder.owner, &is_shared, &token, &depth, &deadline, &now]);
    Ok(())
}

fn replay(store: &mut Store, mut args: Args<'_>) -> Outcome {
    let (key, Owner(owner)) = args.parse()?;
    let sharing = if args.within("the mode", 0..=1)? == 1 { Sharing::Shared } else { Sharing::Exclusive };
    let holder = Holder {
        owner: owner.into(),
        token: FencingToken(args.within("the token", 0..=FencingToken::MAX.0 as i64)? as u64),
        depth: args.within("the depth", 0..=u32::MAX.into())? as u32,
        deadline: UnixMillis(args.within("the deadline", 0..=i64::MAX)?),
    };
    update(store, key, sharing, holder, UnixMillis(args.parse()?), RECORD)
}

fn acquire(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut args, now) = (call.spec.args(call.request), cx.engine.store.now());
    let (key, Owner(owner)) = args.parse()?;
    let (deadline, (wanted, wait_millis)) = (parse_deadline(&mut args, now)?, parse_options(args)?);
    let (Engine { store, waiters, .. }, is_retry) = (&mut *cx.engine, cx.nesting == Nesting::Retry);
    let is_first = is_retry || !waiters.has_line(store.selected(), key, Turn::Lock);
    let lock = find(store, key)?;
    let (sharing, holder) = match lock.and_then(|lock| Some((lock.sharing(), lock.holder(owner, now)?))) {
        // Two holders that each waited for the other to go would wait for ever.
        Some((Sharing::Shared, _)) if wanted == Sharing::Exclusive => return Err(LockError::Upgrade.into()),
        Some((sharing, held)) => {
            let depth = held.depth.checked_add(1).ok_or(LockError::Depth)?;
            (sharing, Holder { depth, deadline: deadline.max(held.deadline), ..held.clone() })
        }
        None if is_first && lock.is_none_or(|lock| lock.admits(wanted, now)) => {
            (wanted, Holder { owner: owner.into(), token: next_token(cx.engine)?, depth: 1, deadline })
        }
        None if wait_millis == 0 => {
            reply.null();
            return Ok(());
        }
        None => {
            let first_lapse = lock.and_then(|lock| lock.holders_at(now).map(|holder| holder.deadline).min());
            cx.wait_turn(Turn::Lock, UnixMillis(now.0 + wait_millis), call, reply);
            if let Some(time) = first_lapse {
                cx.engine.waiters.set_alarm(cx.engine.store.selected(), key, time);
            }
            return Ok(());
        }
    };
    reply.integer(holder.token.0 as i64);
    update(&mut cx.engine.store, key, sharing, holder, now, ACQUIRE)
}

/// One more than any that this data has seen, which the log and snapshots carry. The floor covers the loss of that
/// data: each new master of a slot serves under a later topology, and a lone node has just one clock.
fn next_token(engine: &Engine) -> Result<FencingToken, LockError> {
    let floor = match engine.cluster.as_ref().and_then(|cluster| cluster.view.as_ref()) {
        Some((_, topology)) => topology.token_era().saturating_mul(1 << FencingToken::ERA_SHIFT),
        None => (engine.store.now().0 as u64).saturating_mul(1000),
    };
    // However far the floor runs, it leaves half the tokens to count with.
    let token = FencingToken(floor.min(FencingToken::MAX.0 / 2).max(engine.store.last_fence.0 + 1));
    if token <= FencingToken::MAX { Ok(token) } else { Err(LockError::TokensExhausted) }
}

fn extend(store: &mut Store, mut args: Args<'_>) -> Result<bool, CommandError> {
    let ((key, Owner(owner)), now) = (args.parse()?, store.now());
    let deadline = parse_deadline(&mut args, now)?;
    let Some((sharing, mut holder)) = find_hold(store, key, owner)? else { return Ok(false) };
    holder.deadline = holder.deadline.max(deadline);
    update(store, key, sharing, holder, now, EXTEND).map(|()| true)
}

fn release(store: &mut Store, mut args: Args<'_>) -> Result<bool, CommandError> {
    let ((key, Owner(owner)), now) = (args.parse()?, store.now());
    let releases_all = args.accept("ALL");
    args.finish()?;
    let Some((sharing, mut holder)) = find_hold(store, key, owner)? else { return Ok(false) };
    holder.depth = if releases_all { 0 } else { holder.depth - 1 };
    update(store, key, sharing, holder, now, RELEASE).map(|()| true)
}

fn info(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, database, now) = (args.bytes()?, engine.store.selected(), engine.store.now());
    let Some(lock) = find(&mut engine.store, key)?.filter(|lock| lock.holders_at(now).count() > 0) else {
        reply.null();
        return Ok(());
    };
    reply.map(3);
    reply.bulk("mode");
    reply.bulk(if lock.sharing() == Sharing::Shared { "shared" } else { "exclusive" });
    reply.bulk("waiters");
    reply.count(engine.waiters.line_len(database, key, Turn::Lock));
    reply.bulk("holders");
    reply.array(lock.holders_at(now).count());
    for Holder { owner, token, depth, deadline } in lock.holders_at(now) {
        reply.map(4);
        reply.bulk("owner");
        reply.bulk(owner);
        let ttl = deadline.0 - now.0;
        for (name, number) in [("token", token.0 as i64), ("depth", i64::from(*depth)), ("ttl", ttl)] {
            reply.bulk(name);
            reply.integer(number);
        }
    }
    Ok(())
}
