//! `CLIENT` and its subcommands.

pub mod list;

use levee_common::clients::{self, ReplyMode, Tracker};
use levee_common::command::{Args, ClientCommand, Command};
use levee_common::resp::Reply;

use super::{Outcome, help, timeout};
use crate::UnixMillis;
use crate::client::{Mode, Serial};
use crate::context::{Call, Context, Nesting};

pub fn run(command: ClientCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use ClientCommand::*;
    let (args, tracker) = (call.spec.args(call.request), cx.engine.tracking.tracker(cx.client));
    match command {
        Caching => {
            Tracker::check_caching(tracker, args)?;
            // Inside a transaction it covers the rest of that, and no more.
            let reach = if cx.nesting == Nesting::Inner { Mode::CACHING } else { Mode::CACHING_NEXT };
            cx.client().mode.insert(reach);
        }
        Client | Help => return help(Command::Client(Client), reply),
        GetName => cx.client().profile.identity.get_name(reply),
        GetRedir => reply.integer(Tracker::redirect_id(tracker)),
        Id => reply.integer(cx.client().serial.0),
        Info => reply.text(list::record(cx, cx.client).to_string()),
        Kill => list::kill(cx, args, reply)?,
        List => list::list(cx, args, reply)?,
        NoEvict => cx.client().profile.no_evict = clients::parse_switch(args)?,
        NoTouch => cx.client().mode.set(Mode::NO_TOUCH, clients::parse_switch(args)?),
        Pause => pause(cx, call)?,
        ClientCommand::Reply => set_reply_mode(cx, args, reply)?,
        SetInfo => cx.client().profile.identity.set_info(args, reply)?,
        SetName => cx.client().profile.identity.set_name(args, reply)?,
        Tracking => match Tracker::parse(args, tracker, |id| cx.engine.clients.find(Serial(id)).is_some())? {
            Some(tracker) => cx.engine.start_tracking(cx.client, tracker),
            None => cx.engine.stop_tracking(cx.client),
        },
        TrackingInfo => {
            Tracker::describe(tracker, cx.engine.clients[cx.client].mode.contains(Mode::CACHING), reply)
        }
        Unblock => {
            let (id, error) = clients::parse_unblock(call.request)?;
            let client = cx.engine.clients.find(Serial(id));
            reply.flag(client.is_some_and(|client| cx.engine.unblock(client, error)));
        }
        Unpause => cx.engine.unpause(),
    }
    if matches!(command, Caching | NoEvict | NoTouch | Pause | Tracking | Unpause) {
        reply.ok();
    }
    Ok(())
}

fn pause(cx: &mut Context<'_>, call: Call<'_>) -> Outcome {
    let (paused, millis) = clients::parse_pause(call.request)?;
    match timeout::deadline(millis, cx.engine.store.now())? {
        UnixMillis::NEVER if millis == 0 => {}
        end if cx.nesting == Nesting::Inner => cx.engine.gate.pauses_to_come.push((paused, end)),
        end => cx.engine.pause(paused, end),
    }
    Ok(())
}

fn set_reply_mode(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mode = &mut cx.client().mode;
    match clients::parse_reply_mode(args)? {
        ReplyMode::On => {
            mode.remove(Mode::REPLY_OFF | Mode::REPLY_SKIP);
            reply.ok();
        }
        ReplyMode::Off => mode.insert(Mode::REPLY_OFF),
        ReplyMode::Skip => mode.set(Mode::REPLY_SKIP, !mode.contains(Mode::REPLY_OFF)),
    }
    Ok(())
}
