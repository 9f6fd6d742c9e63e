//! The `CLIENT` commands, as far as a node and the router answer them alike.

pub mod limits;
mod listing;
mod tracking;

pub use listing::{ClientFilter, ClientFlags, ClientRecord};
pub use tracking::{Scope, Tracker, start_invalidation};

use crate::command::{Args, ClientError, CommandError, Excerpt, TimeoutUnit};

/// What `CLIENT PAUSE` holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    Skip,
}

/// The arguments of a subcommand that takes two at most.
fn two_at_most<'a>(request: &'a [&'a [u8]]) -> Result<Args<'a>, ClientError> {
    match request {
        [_, name, _, _, _, ..] => Err(ClientError::ExtraArguments(Excerpt::new(name))),
        _ => Ok(Args::new(&request[2..])),
    }
}

/// Reads `CLIENT PAUSE`. The time is in milliseconds.
pub fn parse_pause(request: &[&[u8]]) -> Result<(Paused, i64), CommandError> {
    let mut args = two_at_most(request)?;
    let duration = args.bytes()?;
    let paused = match args.keyword().as_deref() {
        None | Some(b"ALL") => Paused::All,
        Some(b"WRITE") => Paused::Writes,
        Some(_) => return Err(ClientError::PauseMode.into()),
    };
    Ok((paused, TimeoutUnit::Millis.parse(duration)?))
}

/// Reads `CLIENT UNBLOCK`: a client's id, and the error that it is to get in place of a timeout.
pub fn parse_unblock(request: &[&[u8]]) -> Result<(i64, Option<CommandError>), CommandError> {
    let mut args = two_at_most(request)?;
    let id = args.parse();
    let error = match args.keyword().as_deref() {
        None | Some(b"TIMEOUT") => None,
        Some(b"ERROR") => Some(ClientError::Unblocked.into()),
        Some(_) => return Err(ClientError::UnblockReason.into()),
    };
    Ok((id?, error))
}

pub fn parse_reply_mode(mut args: Args<'_>) -> Result<ReplyMode, CommandError> {
    match args.keyword().as_deref() {
        Some(b"ON") => Ok(ReplyMode::On),
        Some(b"OFF") => Ok(ReplyMode::Off),
        Some(b"SKIP") => Ok(ReplyMode::Skip),
        _ => Err(CommandError::Syntax),
    }
}

/// Reads `ON` or `OFF`.
pub fn parse_switch(mut args: Args<'_>) -> Result<bool, CommandError> {
    match args.keyword().as_deref() {
        Some(b"ON") => Ok(true),
        Some(b"OFF") => Ok(false),
        _ => Err(CommandError::Syntax),
    }
}
