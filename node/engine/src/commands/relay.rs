//! `RELAY`, which routers send.

use levee_common::command::{Args, Command, RelayCommand, RelayError};
use levee_common::relay::VERSION;
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::client::Mode;
use crate::context::Context;

pub fn run(command: RelayCommand, cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    match command {
        RelayCommand::Relay | RelayCommand::Help => help(Command::Relay(RelayCommand::Relay), reply)?,
        RelayCommand::Covers => {
            cx.client().profile.expected_slots = Some(args.parse::<i64>()?.cast_unsigned());
            reply.ok();
        }
        RelayCommand::Reclaim => {
            // The key brings the request to the wait's slot.
            let (_, receipt, seconds): (&[u8], i64, i64) = args.parse()?;
            if let Some(&abandoned) = cx.engine.waiters.by_receipt.get(&receipt) {
                cx.engine.kill(abandoned);
            }
            reply.flag(!cx.engine.wakings.may_hold(receipt, seconds));
        }
        RelayCommand::Report => super::monitoring::report(cx.engine, args, reply)?,
        RelayCommand::Start => {
            if args.parse::<i64>()? != VERSION {
                return Err(RelayError::Version(VERSION).into());
            }
            cx.client().profile.router = args.optional()?;
            cx.client().mode.insert(Mode::ROUTED);
            reply.integer(cx.client().serial.0);
        }
        RelayCommand::Woken => {
            cx.engine.wakings.add(args.parse()?);
            reply.ok();
        }
    }
    Ok(())
}
