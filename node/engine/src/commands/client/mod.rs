//! `CLIENT` and its subcommands.

mod flow;

use levee_common::command::{Args, ClientCommand, Command};
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::context::Context;

pub fn run(command: ClientCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    match command {
        ClientCommand::Client | ClientCommand::Help => help(Command::Client(ClientCommand::Client), reply),
        ClientCommand::Pause => flow::pause(cx, args, reply),
        ClientCommand::Reply => flow::set_reply_mode(cx, args, reply),
        ClientCommand::Unblock => flow::unblock(cx, args, reply),
        ClientCommand::Unpause => {
            cx.engine.unpause();
            reply.ok();
            Ok(())
        }
    }
}
