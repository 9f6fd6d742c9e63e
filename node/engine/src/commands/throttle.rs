//! `CL.THROTTLE`: the generic cell rate algorithm.
//!
//! The key holds one number, as it does with redis-cell: the time, in nanoseconds since 1970, by which all that was
//! allowed will have been paid for at the steady rate.

use levee_common::command::{Args, CommandError, ThrottleError};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::string::{SET, string_of};
use super::{Digits, Outcome};
use crate::UnixMillis;
use crate::context::Context;

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
const MAX_CAPACITY: u64 = 100 * 365 * 86_400 * SECOND;
/// A smaller bucket would run dry between two ticks of the store's clock.
const MIN_COARSE_CAPACITY: u64 = 100 * MILLISECOND;

/// Its times are in nanoseconds.
struct Bucket {
    /// How many actions it allows at once.
    limit: u64,
    /// What one costs.
    interval: u64,
    capacity: u64,
}

impl Bucket {
    #[inline]
    fn parse(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let limit = args.within("the burst", 0..=i64::MAX - 1)? as u64 + 1;
        let count = args.within("the count", 1..=i64::MAX)? as u64;
        let seconds = args.within("the period", 1..=(MAX_CAPACITY / SECOND) as i64)? as u64;
        let interval = seconds * SECOND / count;
        match interval.checked_mul(limit) {
            Some(capacity @ 1..=MAX_CAPACITY) => Ok(Self { limit, interval, capacity }),
            _ => Err(ThrottleError::Rate.into()),
        }
    }
}

#[inline]
pub fn throttle(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (name, bucket) = (args.bytes()?, Bucket::parse(&mut args)?);
    let quantity = if args.is_empty() { 1 } else { args.within("the quantity", 0..=i64::MAX)? as u64 };
    args.finish()?;
    let now = match bucket.capacity {
        MIN_COARSE_CAPACITY.. => cx.engine.store.now().0 as u64 * MILLISECOND,
        _ => cx.host.clock().as_nanos() as u64,
    };
    let mut key = cx.engine.store.open(name);
    let paid_at = match string_of(key.entry())?.map(parse_integer) {
        Some(None) => return Err(CommandError::NotInteger),
        stored => stored.flatten().unwrap_or(0).max(0) as u64,
    };
    let (mut debt, cost) = (paid_at.saturating_sub(now), bucket.interval.saturating_mul(quantity));
    let excess = debt.saturating_add(cost).saturating_sub(bucket.capacity);
    if excess == 0 && cost > 0 {
        debt += cost;
        let (mut digits, deadline) = (Digits::new(), (now + debt).div_ceil(MILLISECOND) as i64);
        let paid_at = digits.of(now + debt);
        key.put_string(paid_at, Some(UnixMillis(deadline)));
        key.changed(SET);
        if key.is_logged() {
            key.log_instead(&[b"SET", name, paid_at, b"PXAT", Digits::new().of(deadline)]);
        }
    }
    reply.array(5);
    reply.flag(excess > 0);
    reply.count(bucket.limit as usize);
    reply.count((bucket.capacity.saturating_sub(debt) / bucket.interval) as usize);
    // No wait would let through more than the bucket holds.
    reply.integer(if excess > 0 && cost <= bucket.capacity { excess.div_ceil(SECOND) as i64 } else { -1 });
    reply.count(debt.div_ceil(SECOND) as usize);
    Ok(())
}
