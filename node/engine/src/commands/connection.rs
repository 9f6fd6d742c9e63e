//! Commands about the connection itself.

use levee_common::command::{Args, ConnectionCommand};
use levee_common::handshake::{self, Greeting};
use levee_common::resp::{Protocol, Reply};

use super::Outcome;
use super::server::database_index;
use crate::client::Mode;
use crate::cluster::Cluster;
use crate::context::Context;

pub fn run(
    command: ConnectionCommand,
    cx: &mut Context<'_>,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    match command {
        ConnectionCommand::Auth => handshake::auth(args, reply)?,
        ConnectionCommand::Echo => reply.bulk(args.bytes()?),
        ConnectionCommand::Hello => hello(cx, args, reply)?,
        ConnectionCommand::Ping => handshake::ping(args, cx.is_in_subscriber_mode(), reply)?,
        ConnectionCommand::Quit => {
            cx.client().mode.insert(Mode::CLOSING);
            reply.ok();
        }
        ConnectionCommand::Reset => reset(cx, reply),
        ConnectionCommand::Select => {
            cx.client().database = database_index(&cx.engine.store, args.parse()?)?;
            reply.ok();
        }
    }
    Ok(())
}

fn hello(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let greeting = Greeting {
        client_id: cx.client().serial.0,
        is_cluster: cx.engine.cluster.is_some(),
        is_replica: cx.engine.cluster.as_ref().and_then(Cluster::followed).is_some(),
    };
    cx.client().profile.identity.hello(args, greeting, reply)?;
    cx.client().reply.protocol = reply.protocol;
    Ok(())
}

fn reset(cx: &mut Context<'_>, reply: &mut Reply) {
    cx.engine.release(cx.client);
    let client = cx.client();
    client.mode &= Mode::HUNG_UP;
    client.database = 0;
    client.profile.identity.name = Box::default();
    (client.profile.accepts_replica_reads, client.profile.no_evict) = (false, false);
    (client.reply.protocol, reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    reply.status("RESET");
}
