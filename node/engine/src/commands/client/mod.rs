//! `CLIENT` and its subcommands.

mod flow;
mod kill;
mod list;
mod tracking;

use levee_common::command::{Args, ClientCommand, ClientError, Command, CommandError, Excerpt};
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::client::Mode;
use crate::context::{Call, Context};

pub fn run(command: ClientCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    match command {
        ClientCommand::Pause | ClientCommand::Unblock if args.len() > 2 => {
            return Err(ClientError::ExtraArguments(Excerpt::new(call.request[1])).into());
        }
        ClientCommand::Caching => tracking::set_caching(cx, args, reply)?,
        ClientCommand::Client | ClientCommand::Help => help(Command::Client(ClientCommand::Client), reply)?,
        ClientCommand::GetName => cx.client().profile.identity.get_name(reply),
        ClientCommand::GetRedir => {
            reply.integer(tracking::redirect_id(cx.engine.tracking.tracker(cx.client)))
        }
        ClientCommand::Id => reply.integer(cx.client().serial.0),
        ClientCommand::Info => reply.text(list::describe(cx, cx.client)),
        ClientCommand::Kill => kill::kill(cx, args, reply)?,
        ClientCommand::List => list::list(cx, args, reply)?,
        ClientCommand::NoEvict => cx.client().profile.no_evict = switch(args, reply)?,
        ClientCommand::NoTouch => cx.client().mode.set(Mode::NO_TOUCH, switch(args, reply)?),
        ClientCommand::Pause => flow::pause(cx, args, reply)?,
        ClientCommand::Reply => flow::set_reply_mode(cx, args, reply)?,
        ClientCommand::SetInfo => cx.client().profile.identity.set_info(args, reply)?,
        ClientCommand::SetName => cx.client().profile.identity.set_name(args, reply)?,
        ClientCommand::Tracking => tracking::set_tracking(cx, args, reply)?,
        ClientCommand::TrackingInfo => tracking::describe(cx, reply),
        ClientCommand::Unblock => flow::unblock(cx, args, reply)?,
        ClientCommand::Unpause => {
            cx.engine.unpause();
            reply.ok();
        }
    }
    Ok(())
}

/// Reads and acknowledges `ON` or `OFF`.
fn switch(mut args: Args<'_>, reply: &mut Reply) -> Result<bool, CommandError> {
    let is_on = args.accept("ON");
    if !is_on && !args.accept("OFF") {
        return Err(CommandError::Syntax);
    }
    reply.ok();
    Ok(is_on)
}
