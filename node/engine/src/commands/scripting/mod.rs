//! Running Lua scripts and functions, and managing them.

mod function;
mod script;

use levee_common::command::{Args, Command, CommandError, Flags, ScriptingCommand, ScriptingError};
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::context::{Call, Context};
use crate::lua::{Failure, Invocation, Kind, Program};

pub fn run(command: ScriptingCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use ScriptingCommand::*;
    let args = call.spec.args(call.request);
    match command {
        Eval | EvalRo => script::eval(cx, call, reply),
        EvalSha | EvalShaRo => script::eval_cached(cx, call, reply),
        FCall | FCallRo => function::call(cx, call, reply),
        FunctionDelete => function::delete(cx.engine, args, reply),
        FunctionDump => function::dump(cx.engine, reply),
        FunctionFlush => function::flush(cx.engine, call, reply),
        FunctionHelp => help(Command::Scripting(Function), reply),
        FunctionKill => kill(Kind::Function, cx, reply),
        FunctionList => function::list(cx.engine, args, reply),
        FunctionLoad => function::load(cx, args, reply),
        FunctionRestore => function::restore(cx, call, reply),
        FunctionStats => function::stats(cx, reply),
        ScriptCache => script::cache(cx, args, reply),
        ScriptExists => script::exists(cx.engine, args, reply),
        ScriptFlush => script::flush(cx.engine, args, reply),
        ScriptHelp => help(Command::Scripting(Script), reply),
        ScriptKill => kill(Kind::Script, cx, reply),
        ScriptLoad => script::load(cx, args, reply),
        ScriptShow => script::show(cx.engine, args, reply),
        Function | Script => Err(CommandError::Arity(call.spec.name)),
    }
}

fn kill(kind: Kind, cx: &mut Context<'_>, reply: &mut Reply) -> Outcome {
    cx.engine.lua.overrun.as_mut().ok_or(ScriptingError::NotBusy)?.kill(kind)?;
    reply.ok();
    Ok(())
}

/// Whether the arguments are nothing, `SYNC` or `ASYNC`. A flush is done at once in any case.
fn is_flush_mode(mut args: Args<'_>) -> bool {
    let _ = args.accept("SYNC") || args.accept("ASYNC");
    args.is_empty()
}

/// The keys and other arguments that a script is given.
struct Inputs<'a> {
    keys: &'a [&'a [u8]],
    arguments: &'a [&'a [u8]],
}

impl<'a> Inputs<'a> {
    #[inline]
    fn parse(call: Call<'a>) -> Result<Self, CommandError> {
        let mut args = Args::new(&call.request[2..]);
        let count = usize::try_from(args.parse::<i64>()?).map_err(|_| ScriptingError::NegativeKeys)?;
        Ok(Self { keys: args.several(count).ok_or(ScriptingError::TooManyKeys)?, arguments: args.rest() })
    }

    #[inline]
    fn invoke(
        self,
        program: Program,
        name: &[u8],
        cx: &mut Context<'_>,
        call: Call<'_>,
        reply: &mut Reply,
    ) -> Outcome {
        let (Self { keys, arguments }, request) = (self, call.request);
        let is_read_only = call.spec.is(Flags::READONLY);
        match (Invocation { program, name, request, keys, arguments, is_read_only }).run(cx, reply) {
            Ok(()) => {}
            Err(Failure::Own(error)) => return Err(error),
            Err(Failure::Relayed(error)) => {
                cx.engine.stats.commands[call.spec].failed += 1;
                reply.error(error);
            }
        }
        Ok(())
    }
}
