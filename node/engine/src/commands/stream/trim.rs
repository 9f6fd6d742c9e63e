//! `XTRIM`, and the trimming options that it shares with `XADD`.

use levee_common::command::{Args, CommandError, StreamError};
use levee_common::resp::Reply;

use super::effects::log_joined;
use super::{TRIMMED, delete, ids, stream_mut};
use crate::commands::{Digits, Outcome};
use crate::store::{OpenKey, Store};
use crate::value::stream::{Goal, References, Trim, Trimmed};

#[derive(Default)]
pub struct TrimOptions {
    goal: Option<Goal>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads the option called `name`, if it is one of these.
    #[inline]
    pub fn take(&mut self, name: &[u8], args: &mut Args<'_>) -> Result<bool, CommandError> {
        match name {
            b"MAXLEN" | b"MINID" if !args.is_empty() => {
                if self.goal.is_some() {
                    return Err(StreamError::TwoGoals.into());
                }
                self.is_approximate = args.len() > 1 && !args.accept("=") && args.accept("~");
                self.goal = Some(match name {
                    b"MAXLEN" => Goal::MaxLen(amount(args, "MAXLEN")?),
                    _ => Goal::MinId(ids::plain(args.bytes()?)?),
                });
            }
            b"LIMIT" if !args.is_empty() => self.limit = Some(amount(args, "LIMIT")?),
            _ => return Ok(delete::take_references(name, &mut self.references)),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(&self, store: &Store) -> Result<Option<Trim>, StreamError> {
        let limit = match self.limit {
            // Redis logs an approximate trim as the exact one that it came to, and leaves the limit in.
            Some(_) if store.now() != store.present() => usize::MAX,
            Some(1..) if self.goal.is_none() => return Err(StreamError::LimitWithoutGoal),
            Some(_) if !self.is_approximate => return Err(StreamError::LimitOnExactTrim),
            Some(limit @ 1..) => limit,
            None if self.is_approximate => match store.limits.stream_block_entries {
                0 => 10_000,
                entries => entries.saturating_mul(100).min(1_000_000),
            },
            _ => usize::MAX,
        };
        let (is_approximate, references) = (self.is_approximate, self.references.unwrap_or_default());
        Ok(self.goal.map(|goal| Trim { goal, is_approximate, limit, references }))
    }
}

#[inline]
fn amount(args: &mut Args<'_>, option: &'static str) -> Result<usize, CommandError> {
    usize::try_from(args.parse::<i64>()?).map_err(|_| StreamError::NegativeOption(option).into())
}

/// Logs a command with the options of an exact trim that does what `trimmed` did.
pub fn log_with_trim(key: &mut OpenKey<'_>, name: &[u8], trim: &Trim, trimmed: Trimmed, tail: [&[&[u8]]; 2]) {
    let (mut digits, lowest_text);
    let head: [&[u8]; 4] = match trimmed.reached {
        Goal::MaxLen(most) => {
            digits = Digits::new();
            [name, key.key(), b"MAXLEN", digits.of(most)]
        }
        Goal::MinId(lowest) => {
            lowest_text = lowest.text();
            [name, key.key(), b"MINID", &lowest_text]
        }
    };
    let references: &[&[u8]] = match trim.references {
        References::Keep => &[],
        References::Delete => &[b"DELREF"],
        References::Respect => &[b"ACKED"],
    };
    log_joined(key, &[&head, references, tail[0], tail[1]]);
}

pub fn trim(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, mut options) = (args.bytes()?, TrimOptions::default());
    while let Some(name) = args.keyword() {
        if !options.take(&name, &mut args)? {
            return Err(CommandError::Syntax);
        }
    }
    if options.goal.is_none() && matches!(options.limit, None | Some(0)) {
        return Err(StreamError::NoGoal.into());
    }
    let trim = options.finish(store)?.ok_or(StreamError::NoGoal)?;
    let mut key = store.open(key);
    let trimmed = stream_mut(&mut key)?.and_then(|stream| stream.trim(&trim));
    if let Some(trimmed) = trimmed {
        key.changed(TRIMMED);
        log_with_trim(&mut key, b"XTRIM", &trim, trimmed, [&[], &[]]);
    }
    reply.count(trimmed.map_or(0, |trimmed| trimmed.count));
    Ok(())
}
