//! Locks. Those who wait for one are in a line on the master, and are no part of its value.

use levee_common::command::{Args, CommandError, FromArg, LockCommand, LockError, MAX_WAIT_MILLIS};
use levee_common::resp::Reply;

use super::Outcome;
use super::keys::put_logged_whole;
use crate::client::blocking::Turn;
use crate::context::{Call, Context, Nesting};
use crate::store::{Entry, Event, EventClass, Store};
use crate::value::lock::{FencingToken, Holder, Lock, Sharing};
use crate::value::{Object, WrongType};
use crate::{Engine, UnixMillis};

const ACQUIRE: Event = Event(EventClass::GENERIC, "lock.acquire");
const EXTEND: Event = Event(EventClass::GENERIC, "lock.extend");
const RELEASE: Event = Event(EventClass::GENERIC, "lock.release");
const MAX_TTL_MILLIS: i64 = i32::MAX as i64;

pub fn run(command: LockCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    match command {
        LockCommand::Acquire => acquire(cx, call, reply),
        LockCommand::Extend => extend(&mut cx.engine.store, args).map(|is_held| reply.flag(is_held)),
        LockCommand::Info => info(cx.engine, args, reply),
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

/// A copy of the lock with just its present holders, unless it has none.
fn held(store: &mut Store, key: &[u8]) -> Result<Option<Lock>, WrongType> {
    let now = store.now();
    Ok(store.get(key).map(Entry::lock).transpose()?.and_then(|lock| lock.as_of(now)))
}

/// The key lasts as long as its last holder.
fn keep(store: &mut Store, name: &[u8], lock: Lock, event: Event) {
    let mut key = store.open(name);
    match lock.holders.iter().map(|holder| holder.deadline).max() {
        Some(last) => put_logged_whole(&mut key, Entry::boxed(name, Object::Lock(lock), Some(last)), event),
        None => {
            key.changed(event);
            key.delete();
            key.log_instead(&[b"DEL", name]);
        }
    }
}

fn acquire(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut args, now) = (call.spec.args(call.request), cx.engine.store.now());
    let (key, Owner(owner)) = args.parse()?;
    let (deadline, (sharing, wait_millis)) = (parse_deadline(&mut args, now)?, parse_options(args)?);
    let mut lock = held(&mut cx.engine.store, key)?.unwrap_or(Lock { sharing, holders: Vec::new() });
    let database = cx.engine.store.selected();
    let is_first = cx.nesting == Nesting::Retry || !cx.engine.waiters.has_line(database, key, Turn::Lock);
    let is_upgrade = (lock.sharing, sharing) == (Sharing::Shared, Sharing::Exclusive);
    let token = if let Some(holder) = lock.holder_mut(owner) {
        // Two holders that each waited for the other to go would wait for ever.
        if is_upgrade {
            return Err(LockError::Upgrade.into());
        }
        holder.depth = holder.depth.checked_add(1).ok_or(LockError::Depth)?;
        holder.deadline = holder.deadline.max(deadline);
        holder.token
    } else if is_first && lock.admits(sharing) {
        let token = next_token(cx.engine)?;
        lock.holders.push(Holder { owner: owner.into(), token, depth: 1, deadline });
        token
    } else {
        if wait_millis == 0 {
            reply.null();
            return Ok(());
        }
        cx.wait_turn(Turn::Lock, UnixMillis(now.0 + wait_millis), call, reply);
        if let Some(first_lapse) = lock.holders.iter().map(|holder| holder.deadline).min() {
            cx.engine.waiters.set_alarm(database, key, first_lapse);
        }
        return Ok(());
    };
    keep(&mut cx.engine.store, key, lock, ACQUIRE);
    reply.integer(token.0 as i64);
    Ok(())
}

/// One more than any that this data has seen, which the log and snapshots carry. The floor covers the loss of that
/// data: each new master of a slot serves under a later topology, and a lone node has just one clock.
fn next_token(engine: &mut Engine) -> Result<FencingToken, LockError> {
    let floor = match engine.cluster.as_ref().and_then(|cluster| cluster.view.as_ref()) {
        Some((_, topology)) => topology.version.saturating_mul(1 << 32),
        None => (engine.store.now().0 as u64).saturating_mul(1000),
    };
    // However far the floor runs, it leaves half the tokens to count with.
    let token = FencingToken(floor.min(FencingToken::MAX.0 / 2).max(engine.store.last_fence.0 + 1));
    if token > FencingToken::MAX {
        return Err(LockError::TokensExhausted);
    }
    engine.store.last_fence = token;
    Ok(token)
}

fn extend(store: &mut Store, mut args: Args<'_>) -> Result<bool, CommandError> {
    let (key, Owner(owner)) = args.parse()?;
    let deadline = parse_deadline(&mut args, store.now())?;
    let Some(mut lock) = held(store, key)? else { return Ok(false) };
    let Some(holder) = lock.holder_mut(owner) else { return Ok(false) };
    holder.deadline = holder.deadline.max(deadline);
    keep(store, key, lock, EXTEND);
    Ok(true)
}

fn release(store: &mut Store, mut args: Args<'_>) -> Result<bool, CommandError> {
    let (key, Owner(owner)) = args.parse()?;
    let releases_all = args.accept("ALL");
    args.finish()?;
    let Some(mut lock) = held(store, key)? else { return Ok(false) };
    let Some(holder) = lock.holder_mut(owner) else { return Ok(false) };
    holder.depth = if releases_all { 0 } else { holder.depth - 1 };
    lock.holders.retain(|holder| holder.depth > 0);
    keep(store, key, lock, RELEASE);
    Ok(true)
}

fn info(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let Some(lock) = held(&mut engine.store, key)? else {
        reply.null();
        return Ok(());
    };
    reply.map(3);
    reply.bulk("mode");
    reply.bulk(if lock.sharing == Sharing::Shared { "shared" } else { "exclusive" });
    reply.bulk("waiters");
    reply.count(engine.waiters.line_len(engine.store.selected(), key, Turn::Lock));
    reply.bulk("holders");
    reply.array(lock.holders.len());
    for Holder { owner, token, depth, deadline } in lock.holders {
        reply.map(4);
        reply.bulk("owner");
        reply.bulk(owner);
        let ttl = deadline.0 - engine.store.now().0;
        for (name, number) in [("token", token.0 as i64), ("depth", depth.into()), ("ttl", ttl)] {
            reply.bulk(name);
            reply.integer(number);
        }
    }
    Ok(())
}
