//! Holding back and releasing commands and replies.

use levee_common::command::{Args, ClientError, CommandError};
use levee_common::resp::Reply;

use crate::UnixMillis;
use crate::client::gate::Paused;
use crate::client::{Mode, Serial};
use crate::commands::{Outcome, timeout};
use crate::context::{Context, Nesting};

pub fn pause(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let duration = args.bytes()?;
    let paused = match args.keyword().as_deref() {
        None | Some(b"ALL") => Paused::All,
        Some(b"WRITE") => Paused::Writes,
        Some(_) => return Err(ClientError::PauseMode.into()),
    };
    let now = cx.engine.store.now();
    match timeout::in_millis(duration, now)? {
        UnixMillis::NEVER if duration == b"0" => {}
        end if cx.nesting == Nesting::Inner => cx.engine.gate.pauses_to_come.push((paused, end)),
        end => cx.engine.pause(paused, end),
    }
    reply.ok();
    Ok(())
}

pub fn set_reply_mode(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mode = &mut cx.client().mode;
    match args.keyword().as_deref() {
        Some(b"ON") => {
            mode.remove(Mode::REPLY_OFF | Mode::REPLY_SKIP);
            reply.ok();
        }
        Some(b"OFF") => mode.insert(Mode::REPLY_OFF),
        Some(b"SKIP") => mode.set(Mode::REPLY_SKIP, !mode.contains(Mode::REPLY_OFF)),
        _ => return Err(CommandError::Syntax),
    }
    Ok(())
}

pub fn unblock(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let serial = args.parse();
    let error = match args.keyword().as_deref() {
        None | Some(b"TIMEOUT") => None,
        Some(b"ERROR") => Some(ClientError::Unblocked.into()),
        Some(_) => return Err(ClientError::UnblockReason.into()),
    };
    let client = cx.engine.clients.find(Serial(serial?));
    reply.flag(client.is_some_and(|client| cx.engine.unblock(client, error)));
    Ok(())
}
