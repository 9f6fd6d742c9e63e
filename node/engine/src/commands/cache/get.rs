//! `CACHE.GET`.

use levee_common::command::{Args, CommandError, MAX_WAIT_MILLIS};
use levee_common::resp::Reply;

use crate::client::blocking::Turn;
use crate::commands::Outcome;
use crate::context::{Call, Context};
use crate::fills::{FillToken, Load, Urgency};
use crate::store::Entry;
use crate::{Engine, UnixMillis};

const DEFAULT_LEASE_MILLIS: i64 = 5000;
const MAX_LEASE_MILLIS: i64 = 3_600_000;
/// As the lead begins a read is offered the refresh by a chance of e to the minus this, which rises to certainty.
/// So the hotter a key, the sooner it is refreshed, and a cold one is left to expire.
const RELUCTANCE: f64 = 4.0;

#[derive(Default)]
struct Options {
    lease_millis: Option<i64>,
    wait_millis: Option<i64>,
}

impl Options {
    #[inline]
    fn parse(mut args: Args<'_>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while !args.is_empty() {
            if options.lease_millis.is_none() && args.accept("LEASE") {
                options.lease_millis = Some(args.within("LEASE", 1..=MAX_LEASE_MILLIS)?);
            } else if options.wait_millis.is_none() && args.accept("WAIT") {
                options.wait_millis = Some(args.within("WAIT", 0..=MAX_WAIT_MILLIS)?);
            } else {
                return Err(CommandError::Syntax);
            }
        }
        Ok(options)
    }
}

enum Age {
    Fresh,
    /// The share of its lead that is left.
    NearlyStale(f64),
    Stale,
}

impl Age {
    #[inline]
    fn of(entry: &Entry, now: UnixMillis) -> Self {
        let Some((freshness, deadline)) = entry.freshness().zip(entry.deadline()) else { return Self::Fresh };
        match deadline.0 - i64::from(freshness.stale_millis) - now.0 {
            left if left >= freshness.lead_millis.into() => Self::Fresh,
            left @ 0.. => Self::NearlyStale(left as f64 / f64::from(freshness.lead_millis)),
            _ => Self::Stale,
        }
    }
}

#[inline]
pub fn get(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let (key, options) = (args.bytes()?, Options::parse(args)?);
    let (now, engine) = (cx.engine.store.now(), &mut *cx.engine);
    let Some(entry) = engine.store.get_or_marker(key) else {
        miss(cx, call, &options, reply);
        return Ok(());
    };
    if entry.is_absent_marker() {
        answer_without_value("absent", None, reply);
        return Ok(());
    }
    let (value, age) = (entry.string()?, Age::of(entry, now));
    reply.array(3);
    match age {
        Age::Stale => reply.bulk("stale"),
        _ => reply.bulk("hit"),
    }
    reply.bulk(value);
    let token = match age {
        Age::NearlyStale(left) if engine.store.random.f64() < (-RELUCTANCE * left).exp() => {
            lease(engine, key, Urgency::Early, &options)
        }
        Age::Fresh | Age::NearlyStale(_) => None,
        Age::Stale => lease(engine, key, Urgency::Due, &options),
    };
    put_token(token, reply);
    Ok(())
}

#[inline(never)]
fn miss(cx: &mut Context<'_>, call: Call<'_>, options: &Options, reply: &mut Reply) {
    let (key, database, now) = (call.request[1], cx.engine.store.selected(), cx.engine.store.now());
    match (lease(cx.engine, key, Urgency::Due, options), options.wait_millis) {
        (Some(token), _) => answer_without_value("miss", Some(token), reply),
        (None, None | Some(0)) => answer_busy(reply),
        (None, Some(millis)) => {
            cx.wait_turn(Turn::Fill, UnixMillis(now.0 + millis), call, reply);
            if !cx.engine.fills.is_leased(database, key, Urgency::Due) {
                cx.engine.waiters.await_room(database, key);
            }
        }
    }
}

#[inline(never)]
fn lease(engine: &mut Engine, key: &[u8], urgency: Urgency, options: &Options) -> Option<FillToken> {
    engine.end_lapsed_loads();
    let Engine { store, fills, stats, .. } = engine;
    let (database, began) = (store.selected(), store.now());
    (!fills.is_leased(database, key, urgency) && fills.admits(urgency)).then(|| {
        stats.fill_tokens += 1;
        let deadline = UnixMillis(began.0 + options.lease_millis.unwrap_or(DEFAULT_LEASE_MILLIS));
        fills.begin(Load { database, slot: store.slot(), key: key.into(), urgency, began, deadline })
    })
}

pub fn answer_busy(reply: &mut Reply) {
    answer_without_value("busy", None, reply);
}

fn answer_without_value(state: &str, token: Option<FillToken>, reply: &mut Reply) {
    reply.array(3);
    reply.bulk(state);
    reply.null();
    put_token(token, reply);
}

#[inline]
fn put_token(token: Option<FillToken>, reply: &mut Reply) {
    match token {
        Some(FillToken(number)) => reply.bulk_integer(number),
        None => reply.null(),
    }
}
