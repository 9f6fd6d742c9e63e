//! `EVAL`, `EVALSHA` and `SCRIPT`.

use levee_common::command::{Args, ScriptingError};
use levee_common::resp::Reply;

use super::{Inputs, Outcome, is_flush_mode};
use crate::Engine;
use crate::context::{Call, Context};
use crate::lua::{Digest, Retention};

pub fn eval(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let inputs = Inputs::parse(call)?;
    let script = cx.engine.script(cx.host, call.request[1], Retention::WhileRecent)?;
    inputs.invoke(script.program, &script.digest, cx, call, reply)
}

pub fn eval_cached(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let digest = call.request[1];
    if digest.len() != size_of::<Digest>() {
        return Err(ScriptingError::NoScript.into());
    }
    let inputs = Inputs::parse(call)?;
    let script = cx.engine.lua.scripts.get(digest).ok_or(ScriptingError::NoScript)?;
    inputs.invoke(script.program, &script.digest, cx, call, reply)
}

pub fn load(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk(cx.engine.script(cx.host, args.bytes()?, Retention::UntilFlushed)?.digest);
    Ok(())
}

pub fn cache(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (source, replaced) = (args.bytes()?, args.optional::<&[u8]>()?);
    args.finish()?;
    replaced.inspect(|digest| cx.engine.lua.scripts.evict(digest));
    reply.bulk(cx.engine.script(cx.host, source, Retention::WhileRecent)?.digest);
    Ok(())
}

pub fn show(engine: &Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk(engine.lua.scripts.find(args.bytes()?).ok_or(ScriptingError::NoScript)?.source());
    Ok(())
}

pub fn exists(engine: &Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.array(args.len());
    args.rest().iter().for_each(|digest| reply.flag(engine.lua.scripts.contains(digest)));
    Ok(())
}

pub fn flush(engine: &mut Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !is_flush_mode(args) {
        return Err(ScriptingError::ScriptFlushMode.into());
    }
    engine.flush_scripts();
    reply.ok();
    Ok(())
}
