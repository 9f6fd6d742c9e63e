//! The deadlines of commands that wait.

use levee_common::command::{CommandError, TimeoutUnit};

use crate::UnixMillis;

/// The end of a wait given in seconds, which may have a fraction. Zero means never.
pub fn in_seconds(text: &[u8], now: UnixMillis) -> Result<UnixMillis, CommandError> {
    deadline(TimeoutUnit::Seconds.parse(text)?, now)
}

/// The end of a wait given in milliseconds. Zero means never.
pub fn in_millis(text: &[u8], now: UnixMillis) -> Result<UnixMillis, CommandError> {
    deadline(TimeoutUnit::Millis.parse(text)?, now)
}

pub fn deadline(millis: i64, now: UnixMillis) -> Result<UnixMillis, CommandError> {
    match millis {
        0 => Ok(UnixMillis::NEVER),
        _ => now.0.checked_add(millis).map(UnixMillis).ok_or(CommandError::TimeoutRange),
    }
}
