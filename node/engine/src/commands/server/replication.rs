//! What a master without replicas says about replication.

use levee_common::command::{CommandError, ServerCommand, ServerError};
use levee_common::resp::Reply;

use crate::client::blocking::Wait;
use crate::commands::{Outcome, answer_timeout, timeout};
use crate::context::{Call, Context};
use crate::value::Type;
use crate::{ClientId, Engine};

pub fn role(reply: &mut Reply) {
    reply.array(3);
    reply.bulk("master");
    reply.count(0);
    reply.array(0);
}

pub fn wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (replicas, timeout): (i64, _) = call.spec.args(call.request).parse()?;
    wait_unless(replicas <= 0, timeout, cx, call, reply)
}

pub fn wait_for_disk(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let local = args.parse::<i64>()?;
    if !(0..=1).contains(&local) {
        return Err(CommandError::OutOfRange(0, 1));
    }
    let replicas = args.parse::<i64>().ok().filter(|&count| count >= 0).ok_or(CommandError::Negative)?;
    let timeout = args.bytes()?;
    if local == 1 && !cx.engine.config.persistence.keeps_log {
        timeout::in_millis(timeout, cx.engine.store.now())?;
        return Err(ServerError::NoAppendOnlyFile.into());
    }
    let lacks_sync = local == 1 && !is_on_disk(cx.engine, cx.client);
    cx.engine.persistence.sync_is_wanted |= lacks_sync;
    wait_unless(!lacks_sync && replicas == 0, timeout, cx, call, reply)
}

fn wait_unless(
    is_met: bool,
    timeout: &[u8],
    cx: &mut Context<'_>,
    call: Call<'_>,
    reply: &mut Reply,
) -> Outcome {
    let deadline = timeout::in_millis(timeout, cx.engine.store.now())?;
    if is_met {
        answer_timeout(cx.engine, cx.client, call.spec.command, reply);
    } else {
        cx.block(
            Wait { keys: &[], value_type: Type::String, minds_removal: false, deadline, retry: call },
            reply,
        );
    }
    Ok(())
}

fn is_on_disk(engine: &Engine, client: ClientId) -> bool {
    engine.persistence.synced.is_some_and(|synced| synced >= engine.clients[client].dependency.offset)
}

/// Says how many copies have the client's writes.
pub fn answer_wait(engine: &Engine, client: ClientId, command: ServerCommand, reply: &mut Reply) {
    if command == ServerCommand::WaitAof {
        reply.array(2);
        reply.flag(is_on_disk(engine, client));
    }
    reply.count(0);
}
