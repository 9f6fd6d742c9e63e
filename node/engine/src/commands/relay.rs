//! `RELAY`, which routers send.

use levee_common::acl::{DEFAULT_USER, Login, User};
use levee_common::command::{Args, Command, CommandError, RelayCommand, RelayError};
use levee_common::relay::VERSION;
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::client::Mode;
use crate::context::Context;

pub fn run(command: RelayCommand, cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    match command {
        RelayCommand::Relay | RelayCommand::Help => help(Command::Relay(RelayCommand::Relay), reply)?,
        RelayCommand::As => {
            let login = match *args.rest() {
                [] => Login::cluster(),
                [name] => cx.engine.access.login_for(name),
                [name, version, rights] => {
                    let version = Args::new(&[version]).within("the version", 0..=i64::MAX)?.cast_unsigned();
                    cx.engine
                        .access
                        .foretell(version, User::decode_rights(rights).ok_or(CommandError::Syntax)?);
                    cx.engine.access.login_for(name)
                }
                _ => return Err(CommandError::Syntax),
            };
            cx.client().log_in(login);
            reply.ok();
        }
        RelayCommand::Denied => {
            cx.engine.note_incident(args.parse()?);
            reply.ok();
        }
        RelayCommand::Users => reply.integer(cx.engine.access.version.cast_signed()),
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
            let login = cx.engine.access.login_for(DEFAULT_USER.as_bytes());
            cx.client().log_in(login);
            cx.client().mode.insert(Mode::ROUTED);
            // The router has a limit of its own on the clients that it opens connections for.
            cx.engine.clients.set_seated(cx.client, false);
            reply.integer(cx.client().serial.0);
        }
        RelayCommand::Woken => {
            cx.engine.wakings.add(args.parse()?);
            reply.ok();
        }
    }
    Ok(())
}
