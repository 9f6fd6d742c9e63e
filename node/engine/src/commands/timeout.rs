//! The timeouts of commands that wait.

use levee_common::command::CommandError;
use levee_common::number::{parse_double, parse_integer};

use crate::UnixMillis;

/// The end of a wait given in seconds, which may have a fraction. Zero means never.
pub fn in_seconds(text: &[u8], now: UnixMillis) -> Result<UnixMillis, CommandError> {
    let millis = parse_double(text).ok_or(CommandError::TimeoutFormat("a float"))? * 1000.0;
    if millis >= i64::MAX as f64 {
        return Err(CommandError::TimeoutRange);
    }
    deadline(millis.ceil() as i64, now)
}

/// The end of a wait given in milliseconds. Zero means never.
pub fn in_millis(text: &[u8], now: UnixMillis) -> Result<UnixMillis, CommandError> {
    deadline(parse_integer(text).ok_or(CommandError::TimeoutFormat("an integer"))?, now)
}

fn deadline(millis: i64, now: UnixMillis) -> Result<UnixMillis, CommandError> {
    match millis {
        ..0 => Err(CommandError::TimeoutNegative),
        0 => Ok(UnixMillis::NEVER),
        _ => now.0.checked_add(millis).map(UnixMillis).ok_or(CommandError::TimeoutRange),
    }
}
