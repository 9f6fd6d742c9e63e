//! Commands about the connection itself.

use levee_common::command::{Args, CommandError, ConnectionCommand};
use levee_common::resp::Reply;

use super::Outcome;
use super::server::database_index;
use crate::client::Mode;
use crate::context::Context;

pub fn run(
    command: ConnectionCommand,
    cx: &mut Context<'_>,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    match command {
        ConnectionCommand::Echo => reply.bulk(args.bytes()?),
        ConnectionCommand::Ping => match args.rest() {
            [] => reply.status("PONG"),
            [message] => reply.bulk(message),
            _ => return Err(CommandError::Arity("ping")),
        },
        ConnectionCommand::Quit => {
            cx.client().mode.insert(Mode::CLOSING);
            reply.ok();
        }
        ConnectionCommand::Select => {
            cx.client().database = database_index(&cx.engine.store, args.parse()?)?;
            reply.ok();
        }
    }
    Ok(())
}
