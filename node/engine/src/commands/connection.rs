//! Commands about the connection itself.

use levee_common::acl::Credentials;
use levee_common::command::{AclError, ConnectionCommand};
use levee_common::handshake::{self, Greeting, Hello};
use levee_common::resp::{Protocol, Reply};

use super::Outcome;
use super::server::database_index;
use crate::client::Mode;
use crate::cluster::Cluster;
use crate::context::{Call, Context};

pub fn run(command: ConnectionCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    match command {
        ConnectionCommand::Auth => {
            cx.log_in(Credentials::parse(args, cx.engine.users())?, call.request[0])?;
            reply.ok();
        }
        ConnectionCommand::Echo => reply.bulk(args.bytes()?),
        ConnectionCommand::Hello => hello(cx, Hello::parse(args)?, call.request[0], reply)?,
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

fn hello(cx: &mut Context<'_>, hello: Hello<'_>, command: &[u8], reply: &mut Reply) -> Outcome {
    match hello.credentials {
        Some(credentials) => cx.log_in(credentials, command)?,
        None if cx.client().login.is_anonymous() && cx.engine.users().is_some() => {
            return Err(AclError::AnonymousHello.into());
        }
        None => {}
    }
    let greeting = Greeting {
        client_id: cx.client().serial.0,
        is_cluster: cx.engine.cluster.is_some(),
        is_replica: cx.engine.cluster.as_ref().and_then(Cluster::followed).is_some(),
    };
    hello.answer(&mut cx.client().profile.identity, greeting, reply);
    cx.client().reply.protocol = reply.protocol;
    Ok(())
}

fn reset(cx: &mut Context<'_>, reply: &mut Reply) {
    cx.engine.release(cx.client);
    let origin = cx.client().profile.origin;
    let (login, client) = (cx.engine.access.first_login(origin), cx.client());
    client.mode &= Mode::HUNG_UP;
    client.log_in(login);
    client.database = 0;
    client.profile.identity.name = Box::default();
    (client.profile.accepts_replica_reads, client.profile.no_evict) = (false, false);
    (client.reply.protocol, reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    reply.status("RESET");
}
