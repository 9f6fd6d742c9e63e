//! `FCALL` and `FUNCTION`.

use levee_common::command::{Args, CommandError, Excerpt, KeysError, ScriptingError};
use levee_common::glob;
use levee_common::resp::Reply;

use super::{Inputs, Outcome, is_flush_mode};
use crate::Engine;
use crate::context::{Call, Context};
use crate::lua::{Kind, Loading, Merge};
use crate::rdb::payload::{self, Payload};

const LANGUAGE: &str = "LUA";

pub fn call(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let function = cx.engine.lua.libraries.function(call.request[1]).ok_or(ScriptingError::NoFunction)?;
    let inputs = Inputs::parse(call).map_err(|error| match error {
        CommandError::NotInteger => ScriptingError::KeyCount.into(),
        other => other,
    })?;
    inputs.invoke(function.program, &function.name, cx, call, reply)
}

pub fn load(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut loading = Loading::New;
    while args.len() > 1 {
        if !args.accept("REPLACE") {
            return Err(ScriptingError::LoadOption(Excerpt::whole(args.bytes()?)).into());
        }
        loading = Loading::Replacing;
    }
    reply.bulk(cx.engine.load_library(cx.host, args.bytes()?, loading)?);
    cx.engine.store.changed();
    Ok(())
}

pub fn delete(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !engine.lua.libraries.delete(args.bytes()?) {
        return Err(ScriptingError::NoLibrary.into());
    }
    engine.store.changed();
    reply.ok();
    Ok(())
}

pub fn flush(engine: &mut Engine, call: Call<'_>, reply: &mut Reply) -> Outcome {
    match call.spec.args(call.request) {
        args if args.len() > 1 => {
            return Err(ScriptingError::FunctionArity(Excerpt::new(call.request[1])).into());
        }
        args if !is_flush_mode(args) => return Err(ScriptingError::FunctionFlushMode.into()),
        _ => engine.lua.libraries.flush(),
    }
    engine.store.changed();
    reply.ok();
    Ok(())
}

pub fn dump(engine: &Engine, reply: &mut Reply) -> Outcome {
    reply.bulk(payload::of_libraries(engine.library_sources()));
    Ok(())
}

pub fn restore(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let bytes = args.bytes()?;
    let merge = match args.keyword().as_deref() {
        _ if !args.is_empty() => {
            return Err(ScriptingError::FunctionArity(Excerpt::new(call.request[1])).into());
        }
        None | Some(b"APPEND") => Merge::Append,
        Some(b"REPLACE") => Merge::Replace,
        Some(b"FLUSH") => Merge::Flush,
        Some(_) => return Err(ScriptingError::RestorePolicy.into()),
    };
    let payload = Payload::verify(bytes).ok_or(KeysError::PayloadSeal)?;
    let sources = payload.libraries().map_err(|_| ScriptingError::NotLibraries)?;
    cx.engine.merge_libraries(cx.host, &sources, merge)?;
    cx.engine.store.changed();
    reply.ok();
    Ok(())
}

pub fn list(engine: &Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.keyword() {
        match &*word {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(args.bytes().map_err(|_| ScriptingError::ListPattern)?.to_ascii_lowercase());
            }
            _ => return Err(ScriptingError::ListArgument(Excerpt::whole(word.raw)).into()),
        }
    }
    let pattern = pattern.as_deref().map(glob::Pattern::checked).transpose()?;
    let is_wanted = |name: &[u8]| pattern.is_none_or(|pattern| pattern.matches(&name.to_ascii_lowercase()));
    let libraries: Vec<_> = engine.lua.libraries.iter().filter(|(name, _)| is_wanted(name)).collect();
    reply.array(libraries.len());
    for (name, library) in libraries {
        reply.map(3 + usize::from(with_code));
        for word in [b"library_name", name, b"engine", LANGUAGE.as_bytes(), b"functions"] {
            reply.bulk(word);
        }
        reply.array(library.functions.len());
        for function in &library.functions {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&function.name);
            reply.bulk("description");
            reply.bulk_or_null(function.description.as_deref());
            reply.bulk("flags");
            reply.set(function.program.flags.names().count());
            function.program.flags.names().for_each(|flag| reply.status(flag));
        }
        if with_code {
            reply.bulk("library_code");
            reply.bulk(&library.source);
        }
    }
    Ok(())
}

pub fn stats(cx: &mut Context<'_>, reply: &mut Reply) -> Outcome {
    let lua = &cx.engine.lua;
    reply.map(2);
    reply.bulk("running_script");
    match &lua.overrun {
        None => reply.null(),
        Some(overrun) if overrun.kind == Kind::Script => return Err(overrun.refusal().into()),
        Some(overrun) => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&overrun.name);
            reply.bulk("command");
            reply.bulks(&overrun.request);
            reply.bulk("duration_ms");
            reply.count(cx.host.clock().saturating_sub(overrun.started).as_millis() as usize);
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(LANGUAGE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(lua.libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(lua.libraries.function_count());
    Ok(())
}
