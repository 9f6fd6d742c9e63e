//! The four ways in which commands state a deadline.

use levee_common::command::CommandError;
use levee_common::number::parse_integer;

use super::Digits;
use crate::UnixMillis;
use crate::store::{Event, OpenKey, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    /// The unit of an option such as `EX`, given in upper case.
    #[inline]
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// `None` if the deadline overflows.
    #[inline]
    pub fn deadline(self, amount: i64, now: UnixMillis) -> Option<UnixMillis> {
        match self {
            Self::Seconds => amount.checked_mul(1000)?.checked_add(now.0),
            Self::Millis => amount.checked_add(now.0),
            Self::UnixSeconds => amount.checked_mul(1000),
            Self::UnixMillis => Some(amount),
        }
        .map(UnixMillis)
    }

    /// The deadline for an amount that must be above zero.
    #[inline]
    pub fn parse_positive(
        self,
        amount: &[u8],
        now: UnixMillis,
        command: &'static str,
    ) -> Result<UnixMillis, CommandError> {
        let Some(amount) = parse_integer(amount) else { return Err(CommandError::NotInteger) };
        match self.deadline(amount, now) {
            Some(deadline) if amount > 0 => Ok(deadline),
            _ => Err(CommandError::ExpireTime(command)),
        }
    }

    /// Applies `ttl-jitter` to a deadline that was stated in this unit. One stated as a moment is meant exactly.
    #[inline(always)]
    pub fn jitter(self, store: &mut Store, key: &[u8], deadline: UnixMillis) -> UnixMillis {
        if matches!(self, Self::Seconds | Self::Millis) { store.jittered(key, deadline) } else { deadline }
    }

    /// A deadline that has not passed, in this unit. Seconds are rounded to the nearest.
    pub fn express(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        let seconds = |millis: i64| millis / 1000 + i64::from(millis % 1000 >= 500);
        match self {
            Self::Seconds => seconds(deadline.0 - now.0),
            Self::Millis => deadline.0 - now.0,
            Self::UnixSeconds => seconds(deadline.0),
            Self::UnixMillis => deadline.0,
        }
    }
}

/// Gives an existing key a deadline, or deletes it if that is not in the future.
#[inline]
pub fn expire_at(key: &mut OpenKey<'_>, deadline: UnixMillis) {
    if deadline <= key.now() {
        return delete_as_overdue(key);
    }
    key.set_deadline(Some(deadline));
    key.changed(Event::EXPIRE);
    if key.is_logged() {
        key.log_instead(&[b"PEXPIREAT", key.key(), Digits::new().of(deadline.0)]);
    }
}

pub fn delete_as_overdue(key: &mut OpenKey<'_>) {
    if key.delete() {
        key.log_instead(&[b"DEL", key.key()]);
    }
}

/// Takes a key's deadline away, and tells whether it had one.
pub fn persist(key: &mut OpenKey<'_>) -> bool {
    let had_deadline = key.deadline().is_some();
    if had_deadline {
        key.set_deadline(None);
        key.changed(Event::PERSIST);
    }
    had_deadline
}
