//! Commands about the server as a whole.

mod config;
mod databases;
mod info;
mod memory;
mod outliers;
mod replication;

use levee_common::command::{Command, ServerCommand};
use levee_common::resp::Reply;

pub use self::databases::database_index;
pub use self::replication::answer_wait;
use super::{Outcome, help};
use crate::context::{Call, Context};

pub fn run(command: ServerCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use ServerCommand::*;
    let (args, store) = (call.spec.args(call.request), &mut cx.engine.store);
    match command {
        Config | ConfigHelp => help(Command::Server(Config), reply)?,
        ConfigGet => config::get(cx.engine, args, reply)?,
        ConfigResetStat => config::reset_stats(cx.engine, reply),
        ConfigRewrite => config::rewrite(cx, reply)?,
        ConfigSet => config::set(cx, args, reply)?,
        DbSize => reply.count(store.database().own_len()),
        FlushAll => databases::flush(0..store.databases().len(), cx.engine, args, reply)?,
        FlushDb => databases::flush(store.selected()..store.selected() + 1, cx.engine, args, reply)?,
        Info => info::info(cx, args, reply),
        Memory | MemoryHelp => help(Command::Server(Memory), reply)?,
        MemoryBigKeys => outliers::big_keys(cx.engine, args, reply)?,
        MemoryDoctor => memory::doctor(cx, reply),
        MemoryHotKeys => outliers::hot_keys(cx.engine, args, reply)?,
        MemoryMallocStats => memory::malloc_stats(reply),
        MemoryPurge => memory::purge(reply),
        MemoryStats => memory::stats(cx, reply),
        MemoryUsage => memory::usage(store, args, reply)?,
        Role => replication::role(cx.engine, reply),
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
