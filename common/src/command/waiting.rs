//! The timeouts of commands that wait.

use super::{Command, CommandError, Flags, Group, ListCommand, SortedSetCommand, Spec};
use crate::number::{parse_double, parse_integer};

/// The longest `WAIT` of `CACHE.GET` and `LOCK.ACQUIRE`: about 24 days.
pub const MAX_WAIT_MILLIS: i64 = i32::MAX as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeoutUnit {
    /// With a fraction, if need be.
    Seconds,
    Millis,
}

impl TimeoutUnit {
    /// Reads a timeout as milliseconds.
    pub fn parse(self, text: &[u8]) -> Result<i64, CommandError> {
        let millis = match self {
            Self::Millis => parse_integer(text).ok_or(CommandError::TimeoutFormat("an integer"))?,
            Self::Seconds => match parse_double(text).ok_or(CommandError::TimeoutFormat("a float"))? * 1000.0
            {
                millis if millis >= i64::MAX as f64 => return Err(CommandError::TimeoutRange),
                millis => millis.ceil() as i64,
            },
        };
        if millis < 0 { Err(CommandError::TimeoutNegative) } else { Ok(millis) }
    }

    pub fn format(self, millis: u64) -> String {
        match self {
            Self::Millis => millis.to_string(),
            Self::Seconds => format!("{}.{:03}", millis / 1000, millis % 1000),
        }
    }
}

/// Where a request has its timeout, unless it returns at once.
pub fn timeout_word(spec: &Spec, request: &[&[u8]]) -> Option<(usize, TimeoutUnit)> {
    let after = |keyword: &str, from: usize, to: usize| {
        let is_timeout = |&at: &usize| {
            request[at - 1].eq_ignore_ascii_case(keyword.as_bytes()) && parse_integer(request[at]).is_some()
        };
        (from + 1..to).rfind(is_timeout).map(|at| (at, TimeoutUnit::Millis))
    };
    match (spec.command, spec.group) {
        _ if !spec.is(Flags::BLOCKING) => None,
        (Command::List(ListCommand::BLMPop) | Command::SortedSet(SortedSetCommand::BZMPop), _) => {
            Some((1, TimeoutUnit::Seconds))
        }
        (_, Group::List | Group::SortedSet) => Some((request.len() - 1, TimeoutUnit::Seconds)),
        (Command::Server(_), _) => Some((request.len() - 1, TimeoutUnit::Millis)),
        (_, Group::Stream) => {
            after("BLOCK", 1, spec.key_positions(request).next().map_or(request.len(), |(at, _)| at))
        }
        // A lock's owner may be called "wait".
        (_, group) => after("WAIT", if group == Group::Lock { 4 } else { 2 }, request.len())
            .filter(|&(at, _)| matches!(parse_integer(request[at]), Some(1..=MAX_WAIT_MILLIS))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::resolve;

    #[test]
    fn only_an_option_makes_some_commands_wait() {
        for (line, word) in [
            ("xread streams block 0", None),
            ("xread block 0 streams a $", Some(2)),
            ("cache.get wait", None),
            ("cache.get a lease 5 wait 0", None),
            ("cache.get a wait -1", None),
            ("cache.get a lease 5 Wait 1", Some(5)),
            ("lock.acquire a wait 100 shared", None),
            ("lock.acquire a me 100 wait 5 shared", Some(5)),
        ] {
            let request: Vec<_> = line.split(' ').map(str::as_bytes).collect();
            assert_eq!(timeout_word(resolve(&request).unwrap(), &request).map(|(at, _)| at), word, "{line}");
        }
    }
}
