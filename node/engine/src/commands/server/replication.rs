//! What a master without replicas says about replication.

use levee_common::command::{CommandError, ServerError};
use levee_common::resp::Reply;

use crate::client::blocking::Wait;
use crate::commands::{Outcome, answer_timeout, timeout};
use crate::context::{Call, Context};
use crate::value::Type;

pub fn role(reply: &mut Reply) {
    reply.array(3);
    reply.bulk("master");
    reply.count(0);
    reply.array(0);
}

pub fn wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (replicas, timeout) = call.spec.args(call.request).parse()?;
    wait_for_replicas(replicas, timeout, cx, call, reply)
}

pub fn wait_for_disk(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let local = args.parse::<i64>()?;
    if !(0..=1).contains(&local) {
        return Err(CommandError::OutOfRange(0, 1));
    }
    let replicas = args.parse::<i64>().ok().filter(|&count| count >= 0).ok_or(CommandError::Negative)?;
    let timeout = args.bytes()?;
    if local == 1 {
        timeout::in_millis(timeout, cx.engine.store.now())?;
        return Err(ServerError::NoAppendOnlyFile.into());
    }
    wait_for_replicas(replicas, timeout, cx, call, reply)
}

/// No replica will answer, so a wait for any lasts its whole timeout.
fn wait_for_replicas(
    count: i64,
    timeout: &[u8],
    cx: &mut Context<'_>,
    call: Call<'_>,
    reply: &mut Reply,
) -> Outcome {
    let deadline = timeout::in_millis(timeout, cx.engine.store.now())?;
    if count > 0 {
        cx.block(
            Wait { keys: &[], value_type: Type::String, minds_removal: false, deadline, retry: call },
            reply,
        );
    } else {
        answer_timeout(call.spec.command, reply);
    }
    Ok(())
}
