//! `ROLE`, `WAIT`, and the replication section of `INFO`.

use levee_common::command::{CommandError, ServerCommand, ServerError};
use levee_common::monitoring::Report;
use levee_common::resp::Reply;
use levee_common::topology::Member;

use crate::client::Mode;
use crate::client::blocking::Wait;
use crate::commands::{Outcome, answer_timeout, timeout};
use crate::context::{Call, Context, Nesting};
use crate::log::LogOffset;
use crate::replication::{Follower, Uplink};
use crate::value::Type;
use crate::{ClientId, Engine};

fn master(engine: &Engine) -> Option<&Member> {
    let cluster = engine.cluster.as_ref()?;
    cluster.view.as_ref()?.1.members.get(&cluster.followed()?)
}

fn followers(engine: &Engine) -> impl Iterator<Item = (&Member, &Follower)> {
    let members = |id| engine.cluster.as_ref()?.view.as_ref()?.1.members.get(id);
    engine
        .replication
        .followers
        .iter()
        .filter_map(move |follower| Some((members(&follower.member)?, follower)))
}

pub fn role(engine: &Engine, reply: &mut Reply) {
    let head = engine.store.changes.effects.head().0 as i64;
    if let Some(master) = master(engine) {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&master.host);
        reply.count(master.port.into());
        reply.bulk(match engine.replication.uplink {
            Uplink::Down => "connect",
            Uplink::TakingImage => "sync",
            Uplink::Up => "connected",
        });
        return reply.integer(head);
    }
    let online =
        Vec::from_iter(followers(engine).filter_map(|(member, follower)| Some((member, follower.written?))));
    reply.array(3);
    reply.bulk("master");
    reply.integer(head);
    reply.array(online.len());
    for (member, written) in online {
        reply.bulks([member.host.clone(), member.port.to_string(), written.to_string()]);
    }
}

pub fn info(cx: &Context<'_>, report: &mut Report) {
    let (engine, effects) = (&*cx.engine, &cx.engine.store.changes.effects);
    report.add("role", if master(engine).is_some() { "slave" } else { "master" });
    if let Some(master) = master(engine) {
        let uplink = engine.replication.uplink;
        report.add("master_host", &master.host);
        report.add("master_port", master.port);
        report.add("master_link_status", if uplink == Uplink::Up { "up" } else { "down" });
        report.add("master_sync_in_progress", u8::from(uplink == Uplink::TakingImage));
        report.add("slave_repl_offset", effects.head());
        report.add("slave_read_only", 1);
    }
    report.add("connected_slaves", followers(engine).count());
    for (index, (Member { host, port, .. }, follower)) in followers(engine).enumerate() {
        let (state, offset) =
            follower.written.map_or(("send_bulk", LogOffset(0)), |written| ("online", written));
        let lag = engine.store.now().seconds_since(follower.level_at);
        report.add(
            format_args!("slave{index}"),
            format!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    report.add("master_repl_offset", effects.head());
    report.add("master_repl_epoch", effects.position().epoch);
    report.add("repl_backlog_active", u8::from(effects.backlog.is_kept()));
    report.add("repl_backlog_size", engine.config.backlog_bytes);
    report.add("repl_backlog_first_byte_offset", effects.history().earliest);
    report.add("repl_backlog_histlen", effects.head().since(effects.history().earliest));
}

pub fn wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    if master(cx.engine).is_some() {
        return Err(ServerError::WaitOnReplica("WAIT").into());
    }
    let (replicas, timeout): (i64, _) = call.spec.args(call.request).parse()?;
    adopt_routed_writes(cx);
    let have_it = count_replicas(cx.engine, cx.client, ServerCommand::Wait);
    wait_unless(have_it as i64 >= replicas, timeout, cx, call, reply)
}

pub fn wait_for_disk(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    if master(cx.engine).is_some() {
        return Err(ServerError::WaitOnReplica("WAITAOF").into());
    }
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
    adopt_routed_writes(cx);
    let lacks_sync = local == 1 && !is_on_disk(cx.engine, cx.client);
    cx.engine.persistence.sync_is_wanted |= lacks_sync;
    let have_it = count_replicas(cx.engine, cx.client, ServerCommand::WaitAof);
    wait_unless(!lacks_sync && have_it as i64 >= replicas, timeout, cx, call, reply)
}

/// A router's client has sent its writes over other connections.
fn adopt_routed_writes(cx: &mut Context<'_>) {
    if cx.nesting == Nesting::Outer && cx.client().mode.contains(Mode::ROUTED) {
        cx.engine.hold_output(cx.client);
    }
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
    reply.count(count_replicas(engine, client, command));
}

fn count_replicas(engine: &Engine, client: ClientId, command: ServerCommand) -> usize {
    let reached = |follower: &Follower| {
        if command == ServerCommand::WaitAof { follower.synced } else { follower.written }
    };
    let needed = Some(engine.clients[client].dependency.offset);
    engine.replication.followers.iter().filter(|follower| reached(follower) >= needed).count()
}
