//! Command handlers, a module for each family in the command table.
//!
//! A handler parses all its arguments before it changes anything, so that a refused command changes nothing.

mod connection;
mod deadline;
mod decimal;
mod keys;
mod scan;
mod server;
mod string;

use levee_common::command::{Command, CommandError};
use levee_common::resp::Reply;

use crate::context::{Call, Context};

/// On failure the caller discards whatever the handler wrote, and sends the error.
type Outcome = Result<(), CommandError>;

#[inline(always)]
pub(crate) fn dispatch(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    match call.spec.command {
        Command::Connection(command) => connection::run(command, cx, args, reply),
        Command::Keys(command) => keys::run(command, cx, args, reply),
        Command::Server(command) => server::run(command, cx, args, reply),
        Command::String(command) => string::run(command, &mut cx.engine.store, args, reply),
    }
}

/// Lists a container's subcommands, from the table.
fn help(container: Command, reply: &mut Reply) -> Outcome {
    let container = container.spec();
    let subcommands = levee_common::command::subcommands(container);
    reply.array(1 + 2 * subcommands.len());
    reply.status(&format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        container.name.to_uppercase()
    ));
    for subcommand in subcommands {
        reply.status(&subcommand.name[container.name.len() + 1..].to_uppercase());
        reply.status(&format!("    {}", subcommand.summary));
    }
    Ok(())
}

/// An integer's digits, for a value or the effect log.
struct Digits(itoa::Buffer);

impl Digits {
    #[inline]
    fn new() -> Self {
        Self(itoa::Buffer::new())
    }

    #[inline]
    fn of(&mut self, number: impl itoa::Integer) -> &[u8] {
        self.0.format(number).as_bytes()
    }
}
