//! Commands about the server as a whole.

mod config;
mod databases;
mod info;
mod memory;
mod replication;

use levee_common::command::{Args, Command, CommandError, ServerCommand, ServerError};
use levee_common::resp::Reply;

pub use self::databases::database_index;
use super::{Outcome, help};
use crate::client::Mode;
use crate::context::{Call, Context};

pub fn run(command: ServerCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use ServerCommand::*;
    let (args, store) = (call.spec.args(call.request), &mut cx.engine.store);
    match command {
        Config | ConfigHelp => help(Command::Server(Config), reply)?,
        ConfigGet => config::get(&cx.engine.config, args, reply),
        ConfigResetStat => config::reset_stats(cx.engine, reply),
        ConfigSet => config::set(cx, args, reply)?,
        DbSize => reply.count(store.database().len()),
        FlushAll => databases::flush(0..store.databases().len(), cx.engine, args, reply)?,
        FlushDb => databases::flush(store.selected()..store.selected() + 1, cx.engine, args, reply)?,
        Info => info::info(cx, args, reply),
        Memory | MemoryHelp => help(Command::Server(Memory), reply)?,
        MemoryDoctor => memory::doctor(reply),
        MemoryPurge => memory::purge(reply),
        MemoryStats => memory::stats(cx, reply),
        MemoryUsage => memory::usage(store, args, reply)?,
        Role => replication::role(reply),
        Shutdown => shut_down(cx, args)?,
        SwapDb => databases::swap(cx.engine, args, reply)?,
        Time => {
            let now = cx.host.clock();
            reply.array(2);
            reply.bulk_integer(now.as_secs());
            reply.bulk_integer(now.subsec_micros());
        }
        Wait => replication::wait(cx, call, reply)?,
        WaitAof => replication::wait_for_disk(cx, call, reply)?,
    }
    Ok(())
}

/// Success has no reply: the connection ends with the process.
fn shut_down(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (count, mut saves, mut skips_saving, mut aborts) = (args.len(), false, false, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"SAVE" => saves = true,
            b"NOSAVE" => skips_saving = true,
            b"ABORT" => aborts = true,
            b"NOW" | b"FORCE" => {}
            _ => return Err(CommandError::Syntax),
        }
    }
    match &cx.engine.gate.busy {
        _ if (saves && skips_saving) || (aborts && count > 1) => Err(CommandError::Syntax),
        _ if aborts => Err(ServerError::NoShutdown.into()),
        Some(busy) if !skips_saving => Err((**busy).clone()),
        _ if saves => Err(ServerError::NoSnapshots.into()),
        _ => {
            cx.client().mode.insert(Mode::PAUSED);
            cx.host.shut_down();
            Ok(())
        }
    }
}
