//! `redis.call` and `redis.pcall`.

use std::mem;

use levee_common::command::{self, CommandError, Flags, Placement, ScriptingError};
use levee_common::number::DoubleDigits;
use levee_common::resp::{MAX_BULK_LEN, MAX_REQUEST_LEN, Reply, recycle};
use levee_common::slot::Slot;

use super::{push_error, session};
use crate::context::{Call, Context};
use crate::lua::from_reply::push_reply;
use crate::lua::invocation::Session;
use crate::lua::{Raise, Returned, Run, ScriptFlags, Stack, Value};

/// Kept between calls, so that one allocates nothing.
#[derive(Default)]
pub struct CallBuffers {
    words: Vec<&'static [u8]>,
    /// The text of the arguments that are numbers, and for each its index and length.
    digits: Vec<u8>,
    numbers: Vec<(usize, usize)>,
    pub reply: Reply,
}

impl CallBuffers {
    /// Gives `action` a native function's arguments as a request, and an empty reply.
    #[inline]
    pub(super) fn with_request<R>(
        &mut self,
        stack: &Stack<'_>,
        action: impl FnOnce(&[&[u8]], &mut Reply) -> R,
    ) -> Result<R, ScriptingError> {
        let (mut words, mut size): (Vec<&[u8]>, _) = (mem::take(&mut self.words), 0);
        self.digits.clear();
        self.numbers.clear();
        for at in 1..=stack.arguments() {
            words.push(match stack.argument(at) {
                Value::String(word) if word.len() > MAX_BULK_LEN => return Err(ScriptingError::CallTooLarge),
                Value::String(word) => word,
                Value::Number(number) => {
                    let start = self.digits.len();
                    // Adding zero turns -0 into 0.
                    self.digits.extend_from_slice(DoubleDigits::new().of(number + 0.0));
                    self.numbers.push((words.len(), self.digits.len() - start));
                    &[]
                }
                _ => return Err(ScriptingError::CallArgument),
            });
            size += words[at - 1].len();
        }
        match words.len() {
            0 => return Err(ScriptingError::CallEmpty),
            _ if size > MAX_REQUEST_LEN => return Err(ScriptingError::CallTooLarge),
            _ => {}
        }
        let mut digits = &self.digits[..];
        for &(index, len) in &self.numbers {
            (words[index], digits) = digits.split_at(len);
        }
        self.reply.bytes.clear();
        let result = action(&words, &mut self.reply);
        self.words = recycle(words);
        Ok(result)
    }
}

pub fn call(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    if push_outcome(stack, run)? { Ok(1) } else { Err(Raise::top()) }
}

pub fn protected_call(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    push_outcome(stack, run).map(|_| 1)
}

/// Runs a command and pushes its reply. Returns whether that is anything but an error.
#[inline]
fn push_outcome(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<bool, Raise> {
    // A killed script runs on a little if the kill hit one of its coroutines, and it must not write.
    if run.is_stopped {
        run.check()?;
    }
    let session = session(&mut run.task)?;
    let mut cx = session.context(run.engine, run.host);
    let called = run.workspace.call.with_request(stack, |request, reply| {
        // What is longer would not fit into Lua.
        (reply.protocol, reply.limit) = (session.protocol, cx.engine.config.script_memory_limit);
        execute(&mut cx, session, request, reply);
    });
    if let Err(error) = called {
        return push_error(stack, run, error.to_string()).map(|_| false);
    }
    let bytes = mem::take(&mut run.workspace.call.reply.bytes);
    let error = if let [b'-', text @ .., _, _] = &bytes[..] { Some(text) } else { None };
    if let Some(text) = error {
        session.last_command_error = Some(text.into());
    }
    let succeeded = push_reply(stack, run, &mut &bytes[..]).map(|_| error.is_none());
    run.workspace.call.reply.bytes = bytes;
    succeeded
}

#[inline]
fn execute(cx: &mut Context<'_>, session: &mut Session<'_>, request: &[&[u8]], reply: &mut Reply) {
    let (spec, refusal) = match command::resolve(request) {
        Ok(spec) => {
            let call = cx.engine.call_of(spec, request);
            match admit(cx, session, call) {
                Ok(slot) => {
                    session.has_written |= spec.is(Flags::WRITE);
                    return cx.execute(call, slot, reply);
                }
                Err(refusal) => (Some(spec), refusal),
            }
        }
        Err(CommandError::Arity(name)) => (command::find(name.as_bytes()), ScriptingError::CallArity.into()),
        Err(_) => (None, ScriptingError::CallUnknown.into()),
    };
    cx.engine.stats.count_rejection(spec, &refusal);
    reply.error(refusal);
}

#[inline]
fn admit(cx: &mut Context<'_>, session: &mut Session<'_>, call: Call<'_>) -> Result<Slot, CommandError> {
    let flags = session.invocation.program.flags;
    if call.spec.is(Flags::NOSCRIPT) {
        return Err(ScriptingError::CallForbidden.into());
    }
    cx.check_in_script(call)?;
    session.check_write(cx.engine, call.spec)?;
    let slot = cx.admit(call.placement).map_err(|error| match error {
        CommandError::CrossSlot => ScriptingError::CallAcrossSlots(call.spec.name),
        CommandError::ClusterDown => ScriptingError::CallClusterDown,
        _ => ScriptingError::CallElsewhere,
    })?;
    if cx.engine.strays_into_hold(cx.client, call) {
        return Err(ScriptingError::CallHeld.into());
    }
    let keeps_to_one_slot = !flags.intersects(ScriptFlags::UNDECLARED | ScriptFlags::ALLOW_CROSS_SLOT);
    if keeps_to_one_slot && call.placement != Placement::Keyless && *session.slot.get_or_insert(slot) != slot
    {
        return Err(ScriptingError::CallOtherSlot.into());
    }
    Ok(slot)
}
