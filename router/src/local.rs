//! The commands that the router answers itself, as a standalone server would.

use std::net::SocketAddr;
use std::time::SystemTime;

use levee_common::command::{Command, CommandError, ConnectionCommand, ServerCommand, Spec};
use levee_common::resp::Reply;

use crate::error::Failure;
use crate::link::Dialect;
use crate::links::DATABASES;

pub struct Process {
    pub connections: u64,
    pub connected_clients: usize,
    pub commands: u64,
}

impl Process {
    pub fn new(_address: SocketAddr) -> Self {
        Self { connections: 0, connected_clients: 0, commands: 0 }
    }
}

/// What a client has set on its connection.
#[derive(Debug, Default)]
pub struct Session {
    pub id: u64,
    pub dialect: Dialect,
    pub has_quit: bool,
}

impl Session {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }
}

pub fn answer(
    spec: &'static Spec,
    request: &[&[u8]],
    session: &mut Session,
    _process: &Process,
    reply: &mut Reply,
) -> Result<(), Failure<'static>> {
    let mut args = spec.args(request);
    match spec.command {
        Command::Connection(ConnectionCommand::Ping) => match args.rest() {
            [] => reply.status("PONG"),
            [message] => reply.bulk(message),
            _ => return Err(CommandError::Arity(spec.name).into()),
        },
        Command::Connection(ConnectionCommand::Echo) => reply.bulk(args.bytes()?),
        Command::Connection(ConnectionCommand::Quit) => {
            session.has_quit = true;
            reply.ok();
        }
        Command::Connection(ConnectionCommand::Select) => {
            let database = u8::try_from(args.parse::<i64>()?).ok().filter(|&database| database < DATABASES);
            session.dialect.database = database.ok_or(CommandError::DatabaseIndex)?;
            reply.ok();
        }
        Command::Server(ServerCommand::Time) => {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            reply.array(2);
            reply.bulk_integer(now.as_secs());
            reply.bulk_integer(now.subsec_micros());
        }
        _ => return Err(Failure::Unsupported(spec.name)),
    }
    Ok(())
}
