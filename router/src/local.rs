//! The commands that the router answers itself, as a standalone server would.

use std::time::SystemTime;

use levee_common::command::{
    self, Args, ClientCommand, Command, CommandError, ConnectionCommand, ServerCommand, Spec,
    TransactionCommand, TransactionError, describe,
};
use levee_common::glob::Pattern;
use levee_common::handshake::{self, Greeting};
use levee_common::resp::Reply;

use crate::error::Failure;
use crate::links::DATABASES;
use crate::process::Process;
use crate::session::Session;

type Outcome = Result<(), Failure<'static>>;

pub fn answer(
    spec: &'static Spec,
    args: Args<'_>,
    session: &mut Session,
    process: &Process,
    reply: &mut Reply,
) -> Outcome {
    match spec.command {
        Command::Transaction(command) => return transaction(command, session, reply),
        Command::Connection(command @ (ConnectionCommand::Quit | ConnectionCommand::Reset)) => {
            connection(command, args, session, reply)?;
        }
        _ if session.is_in_transaction => return Err(Failure::Transaction),
        Command::Connection(command) => connection(command, args, session, reply)?,
        Command::Client(ClientCommand::GetName) => session.identity.get_name(reply),
        Command::Client(ClientCommand::Id) => reply.integer(session.id),
        Command::Client(ClientCommand::Info) => reply.text(session.describe()),
        Command::Client(ClientCommand::SetInfo) => session.identity.set_info(args, reply)?,
        Command::Client(ClientCommand::SetName) => session.identity.set_name(args, reply)?,
        Command::Server(ServerCommand::ConfigGet) => {
            Pattern::check_all(args.rest())?;
            process.config_get(args.rest(), reply);
        }
        Command::Server(ServerCommand::Info) => process.info(args.rest(), reply),
        Command::Server(ServerCommand::Time) => time(reply),
        Command::Table(command) => describe::answer(command, args, reply)?,
        _ => match spec.name.strip_suffix("|help").and_then(|name| command::find(name.as_bytes())) {
            Some(container) => describe::help(container.command, reply),
            None => return Err(Failure::Unsupported(spec.name)),
        },
    }
    Ok(())
}

fn connection(
    command: ConnectionCommand,
    mut args: Args<'_>,
    session: &mut Session,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    match command {
        ConnectionCommand::Auth => handshake::auth(args, reply)?,
        ConnectionCommand::Echo => reply.bulk(args.bytes()?),
        ConnectionCommand::Hello => {
            session.identity.hello(
                args,
                Greeting { client_id: session.id, is_cluster: false, is_replica: false },
                reply,
            )?;
            session.dialect.protocol = reply.protocol;
        }
        ConnectionCommand::Ping => match args.rest() {
            [] => reply.status("PONG"),
            [message] => reply.bulk(message),
            _ => return Err(CommandError::Arity("ping")),
        },
        ConnectionCommand::Quit => {
            session.has_quit = true;
            reply.ok();
        }
        ConnectionCommand::Reset => {
            session.reset();
            reply.status("RESET");
        }
        ConnectionCommand::Select => {
            let database = u8::try_from(args.parse::<i64>()?).ok().filter(|&database| database < DATABASES);
            session.dialect.database = database.ok_or(CommandError::DatabaseIndex)?;
            reply.ok();
        }
    }
    Ok(())
}

/// Clients send a transaction in one piece, so refusing `MULTI` would let its commands run one by one.
/// Each of them is refused instead, and `EXEC` aborts, as on a server that cannot queue them.
fn transaction(command: TransactionCommand, session: &mut Session, reply: &mut Reply) -> Outcome {
    let refusal = |error| Err(CommandError::Transaction(error).into());
    match (command, session.is_in_transaction) {
        (TransactionCommand::Multi, false) => session.is_in_transaction = true,
        (TransactionCommand::Multi, true) => return refusal(TransactionError::Nested),
        (TransactionCommand::Discard, false) => return refusal(TransactionError::NotStarted("DISCARD")),
        (TransactionCommand::Discard, true) => session.is_in_transaction = false,
        (TransactionCommand::Exec, false) => return refusal(TransactionError::NotStarted("EXEC")),
        (TransactionCommand::Exec, true) => {
            session.is_in_transaction = false;
            return Err(Failure::Aborted);
        }
        (TransactionCommand::Unwatch, false) => {}
        (TransactionCommand::Watch | TransactionCommand::Unwatch, _) => return Err(Failure::Transaction),
    }
    reply.ok();
    Ok(())
}

fn time(reply: &mut Reply) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    reply.array(2);
    reply.bulk_integer(now.as_secs());
    reply.bulk_integer(now.subsec_micros());
}
