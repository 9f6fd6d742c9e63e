//! Commands on keys of any type.

mod dump;
mod expire;
mod list;
mod sort;
mod transfer;

use levee_common::command::{Args, Command, KeysCommand, KeysError};
use levee_common::resp::Reply;

pub(super) use self::dump::put_logged_whole;
use super::deadline::{self, TimeUnit};
use super::{Outcome, help};
use crate::context::{Call, Context};
use crate::store::{AccessHint, Entry, Store};

pub fn run(command: KeysCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    use KeysCommand::*;
    let (store, is_member) = (&mut cx.engine.store, cx.engine.cluster.is_some());
    match command {
        Copy => transfer::copy(store, is_member, args, reply),
        Del | Unlink => count_keys(store, args, reply, |store, key| store.open(key).delete()),
        Dump => dump::dump(store, args, reply),
        Exists => count_keys(store, args, reply, |store, key| store.inspect(key).is_some()),
        Expire => expire::set(store, TimeUnit::Seconds, "expire", args, reply),
        ExpireAt => expire::set(store, TimeUnit::UnixSeconds, "expireat", args, reply),
        ExpireTime => expire::get(store, TimeUnit::UnixSeconds, args, reply),
        Keys => list::keys(store, args, reply),
        Move if is_member => Err(KeysError::MoveInCluster.into()),
        Move => transfer::move_to_database(store, args, reply),
        Object | ObjectHelp => help(Command::Keys(Object), reply),
        ObjectEncoding => describe(store, args, reply, |entry, reply| reply.bulk(entry.encoding())),
        ObjectFreq | ObjectIdleTime => describe_access(command, store, args.bytes()?, reply),
        // Values are never shared.
        ObjectRefCount => describe(store, args, reply, |_, reply| reply.integer(1)),
        Persist => count_keys(store, args, reply, |store, key| deadline::persist(&mut store.open(key))),
        PExpire => expire::set(store, TimeUnit::Millis, "pexpire", args, reply),
        PExpireAt => expire::set(store, TimeUnit::UnixMillis, "pexpireat", args, reply),
        PExpireTime => expire::get(store, TimeUnit::UnixMillis, args, reply),
        PTtl => expire::get(store, TimeUnit::Millis, args, reply),
        RandomKey => {
            reply.bulk_or_null(store.random_key());
            Ok(())
        }
        Rename => transfer::rename(store, args, reply),
        RenameNx => transfer::rename_if_free(store, args, reply),
        Restore => dump::restore(store, args, reply),
        Scan => list::scan(cx, args, reply),
        Sort => sort::run(cx, true, call, reply),
        SortRo => sort::run(cx, false, call, reply),
        Touch => {
            // The one command that counts as use even under `CLIENT NO-TOUCH`.
            let touches = std::mem::replace(&mut store.touches, true);
            let outcome = count_keys(store, args, reply, |store, key| store.get(key).is_some());
            store.touches = touches;
            outcome
        }
        Ttl => expire::get(store, TimeUnit::Seconds, args, reply),
        Type => {
            reply.status(store.inspect(args.bytes()?).map_or("none", |entry| entry.value_type().name()));
            Ok(())
        }
    }
}

fn count_keys(
    store: &mut Store,
    args: Args<'_>,
    reply: &mut Reply,
    counts: impl Fn(&mut Store, &[u8]) -> bool,
) -> Outcome {
    let mut count = 0;
    store.for_each_key(args.rest(), |key| key, |store, key| count += usize::from(counts(store, key)));
    reply.count(count);
    Ok(())
}

fn describe(
    store: &mut Store,
    mut args: Args<'_>,
    reply: &mut Reply,
    write: fn(&Entry, &mut Reply),
) -> Outcome {
    match store.inspect(args.bytes()?) {
        Some(entry) => write(entry, reply),
        None => reply.null(),
    }
    Ok(())
}

fn describe_access(command: KeysCommand, store: &mut Store, key: &[u8], reply: &mut Reply) -> Outcome {
    store.inspect(key);
    match (store.peek(key).map(|entry| store.access_of(entry)), command == KeysCommand::ObjectFreq) {
        (None, _) => reply.null(),
        (Some(AccessHint::Frequency(frequency)), true) => reply.integer(frequency.into()),
        (Some(AccessHint::IdleSeconds(seconds)), false) => reply.integer(seconds.into()),
        (Some(_), true) => return Err(KeysError::FrequencyNotTracked.into()),
        (Some(_), false) => return Err(KeysError::IdleTimeNotTracked.into()),
    }
    Ok(())
}
