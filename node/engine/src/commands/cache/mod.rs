//! Cache-aside: reads that hand out a token, and fills that need one.

mod fill;
mod get;
mod warm;

use levee_common::command::{Args, CacheCommand, CacheError, CommandError, FromArg};
use levee_common::resp::Reply;

pub(super) use self::get::answer_busy;
use super::Outcome;
use crate::context::{Call, Context};
use crate::fills::FillToken;
use crate::warm_ups::Prefixes;

#[inline]
pub fn run(command: CacheCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let applied = match command {
        CacheCommand::Get => return get::get(cx, call, reply),
        CacheCommand::Absent => fill::absent(cx.engine, args)?,
        CacheCommand::Set => fill::set(cx.engine, args)?,
        CacheCommand::Release => {
            let (key, token) = args.parse()?;
            cx.engine.redeem(key, token).is_some()
        }
        CacheCommand::Void => {
            cx.engine.void_prefixes(&Prefixes::new(args.rest())?);
            reply.ok();
            return Ok(());
        }
        CacheCommand::WarmBegin => return warm::begin(cx.engine, args).map(|slots| reply.count(slots)),
        CacheCommand::WarmEnd => return warm::end(cx.engine, args).map(|slots| reply.count(slots)),
        CacheCommand::WarmHSet => warm::set_hash(cx.engine, args)?,
        CacheCommand::WarmSet => warm::set(cx.engine, args)?,
    };
    reply.flag(applied);
    Ok(())
}

impl FromArg<'_> for FillToken {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let number = str::from_utf8(args.bytes()?).ok().and_then(|digits| digits.parse().ok());
        Ok(Self(number.ok_or(CacheError::Token)?))
    }
}
