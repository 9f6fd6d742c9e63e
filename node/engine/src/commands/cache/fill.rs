//! `CACHE.SET` and `CACHE.ABSENT`.

use levee_common::command::{Args, CacheError, CommandError};
use levee_common::resp::MAX_BULK_LEN;

use crate::commands::keys::put_logged_whole;
use crate::commands::string::SET;
use crate::fills::{FillToken, Load};
use crate::store::{Entry, Event, EventClass};
use crate::value::cached::Freshness;
use crate::{Engine, UnixMillis};

const ABSENT: Event = Event(EventClass::GENERIC, "cache.absent");
pub const MAX_LIFETIME_SECONDS: i64 = 100 * 365 * 86_400;
const MAX_STALE_SECONDS: i64 = u32::MAX as i64 / 1000;
/// The log holds a value with its framing as one argument, which must still be readable.
const MAX_VALUE_LEN: usize = MAX_BULK_LEN - (1 << 20);

struct Lifetime {
    fresh_millis: i64,
    stale_millis: u32,
    jitter_percent: i64,
}

impl Lifetime {
    fn parse(mut args: Args<'_>, may_go_stale: bool) -> Result<Self, CommandError> {
        let (mut fresh, mut stale, mut jitter) = (None, None, None);
        while let Some(option) = args.keyword() {
            let (slot, value) = match &*option {
                b"EX" => (&mut fresh, args.within("EX", 1..=MAX_LIFETIME_SECONDS)? * 1000),
                b"PX" => (&mut fresh, args.within("PX", 1..=MAX_LIFETIME_SECONDS * 1000)?),
                b"STALE" if may_go_stale => (&mut stale, args.within("STALE", 0..=MAX_STALE_SECONDS)? * 1000),
                b"JITTER" => (&mut jitter, args.within("JITTER", 0..=100)?),
                _ => return Err(CommandError::Syntax),
            };
            if slot.replace(value).is_some() {
                return Err(CommandError::Syntax);
            }
        }
        Ok(Self {
            fresh_millis: fresh.ok_or(CacheError::NoLifetime)?,
            stale_millis: stale.unwrap_or(0) as u32,
            jitter_percent: jitter.unwrap_or(0),
        })
    }

    /// Jitter only shortens, so a value is never older than its caller allowed.
    fn draw_deadline(&self, engine: &mut Engine) -> UnixMillis {
        let most = (self.fresh_millis * self.jitter_percent / 100).min(self.fresh_millis - 1);
        let fresh_millis = self.fresh_millis - engine.store.random.i64(0..=most);
        UnixMillis(engine.store.now().0 + fresh_millis + i64::from(self.stale_millis))
    }

    /// The lead is time enough for several loads like the last, and a small part of the value's life.
    fn freshness(&self, deadline: UnixMillis, load: &Load, now: UnixMillis) -> Freshness {
        let fresh_millis = deadline.0 - i64::from(self.stale_millis) - now.0;
        let lead = (8 * (now.0 - load.began.0)).min(fresh_millis / 4).max((fresh_millis / 10).min(1000));
        Freshness { stale_millis: self.stale_millis, lead_millis: lead.try_into().unwrap_or(u16::MAX) }
    }
}

fn redeem(engine: &mut Engine, key: &[u8], token: FillToken) -> Option<Load> {
    let load = engine.redeem(key, token);
    engine.stats.void_fills += u64::from(load.is_none());
    load
}

pub fn set(engine: &mut Engine, mut args: Args<'_>) -> Result<bool, CommandError> {
    let (key, token, value): (_, _, &[u8]) = args.parse()?;
    let lifetime = Lifetime::parse(args, true)?;
    if value.len() > MAX_VALUE_LEN {
        return Err(CacheError::TooLong.into());
    }
    let Some(load) = redeem(engine, key, token) else { return Ok(false) };
    let deadline = lifetime.draw_deadline(engine);
    let freshness = lifetime.freshness(deadline, &load, engine.store.now());
    let entry = Entry::of_string(key, value, Some(deadline)).with_freshness(Some(freshness));
    let mut key = engine.store.open(key);
    put_logged_whole(&mut key, entry, SET);
    key.changed(Event::EXPIRE);
    Ok(true)
}

pub fn absent(engine: &mut Engine, mut args: Args<'_>) -> Result<bool, CommandError> {
    let (key, token) = args.parse()?;
    let lifetime = Lifetime::parse(args, false)?;
    let is_good = redeem(engine, key, token).is_some();
    if is_good {
        let marker = Entry::absent_marker(key, lifetime.draw_deadline(engine));
        put_logged_whole(&mut engine.store.open(key), marker, ABSENT);
    }
    Ok(is_good)
}
