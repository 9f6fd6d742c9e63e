//! The timeouts of commands that wait.

use super::{Command, CommandError, Flags, Group, ListCommand, SortedSetCommand, Spec};
use crate::number::{parse_double, parse_integer};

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
        _ => after("WAIT", 2, request.len()).filter(|&(at, _)| request[at] != b"0"),
    }
}
