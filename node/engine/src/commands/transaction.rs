//! `MULTI`, `EXEC` and their companions.

use std::mem;

use levee_common::command::{Args, TransactionCommand, TransactionError};
use levee_common::resp::Reply;

use super::Outcome;
use crate::client::Mode;
use crate::context::Context;

pub fn run(command: TransactionCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    use TransactionCommand::*;
    match (command, cx.client().mode.contains(Mode::QUEUING)) {
        (Multi, false) => cx.client().mode.insert(Mode::QUEUING),
        (Multi, true) => return Err(TransactionError::Nested.into()),
        (Exec, true) => {
            let outcome = exec(cx, reply);
            cx.engine.end_transaction(cx.client);
            return outcome;
        }
        (Exec, false) => return Err(TransactionError::NotStarted("EXEC").into()),
        (Discard, true) => cx.engine.end_transaction(cx.client),
        (Discard, false) => return Err(TransactionError::NotStarted("DISCARD").into()),
        (Watch, false) => cx.engine.watch(cx.client, args.rest())?,
        (Watch, true) => return Err(TransactionError::WatchInside.into()),
        (Unwatch, _) => cx.engine.unwatch(cx.client),
    }
    reply.ok();
    Ok(())
}

fn exec(cx: &mut Context<'_>, reply: &mut Reply) -> Outcome {
    if cx.engine.cluster.is_some() {
        let placement = cx.client().transaction.placement();
        cx.admit(placement)?;
    }
    if cx.client().transaction.is_spoilt {
        return Err(TransactionError::EarlierError.into());
    }
    if !cx.engine.watches_hold(cx.client) {
        reply.null_array();
        return Ok(());
    }
    cx.engine.unwatch(cx.client);
    cx.client().mode.remove(Mode::QUEUING);
    let queue = mem::take(&mut cx.client().transaction.queue);
    reply.array(queue.len());
    // Each is admitted again, as a `SELECT` among them changes where the later ones belong.
    let mut inner = cx.inner();
    queue.for_each(|call| match inner.check_queued(call) {
        Ok(()) => inner.serve_plainly(call, reply),
        Err(refusal) => inner.reject(Some(call.spec), refusal, reply),
    });
    cx.client().transaction.queue = queue;
    while let Some((paused, end)) = cx.engine.gate.pauses_to_come.pop() {
        cx.engine.pause(paused, end);
    }
    Ok(())
}
