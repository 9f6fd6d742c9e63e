//! Command handlers, a module for each family in the command table.
//!
//! A handler parses all its arguments before it changes anything, so that a refused command changes nothing.

mod acl;
mod bitmap;
mod cache;
mod client;
mod cluster;
mod connection;
mod deadline;
mod decimal;
mod filter;
mod geo;
mod hash;
mod hyperloglog;
mod import;
mod keys;
mod list;
mod lock;
mod members;
mod monitoring;
mod persistence;
mod pubsub;
mod relay;
mod scan;
mod scripting;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;
mod throttle;
mod timeout;
mod transaction;

use levee_common::command::{Command, CommandError, describe};
use levee_common::resp::Reply;

use crate::context::{Call, Context};
use crate::store::MemberWords;
use crate::{ClientId, Engine};

/// On failure the caller discards whatever the handler wrote, and sends the error.
type Outcome = Result<(), CommandError>;

#[inline(always)]
pub(crate) fn dispatch(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    match call.spec.command {
        Command::Import(_)
        | Command::Lock(_)
        | Command::Relay(_)
        | Command::Scripting(_)
        | Command::Txn(_)
            if let Err(refusal) = cx.check_internal(call.spec) =>
        {
            Err(refusal)
        }
        Command::Acl(command) => acl::run(command, cx, call, reply),
        // Only these families have commands on the whole keyspace, and the others do not pay for the test.
        Command::Cache(_)
        | Command::Import(_)
        | Command::Keys(_)
        | Command::Scripting(_)
        | Command::Server(_)
        | Command::Txn(_)
            if let Err(error) = cx.check_coverage(call.spec) =>
        {
            Err(error)
        }
        Command::Bitmap(command) => bitmap::run(command, cx, args, reply),
        Command::Cache(command) => cache::run(command, cx, call, reply),
        Command::Client(command) => client::run(command, cx, call, reply),
        Command::Cluster(command) => cluster::run(command, cx, args, reply),
        Command::Connection(command) => connection::run(command, cx, call, reply),
        Command::Filter(command) => filter::run(command, cx, call, reply),
        Command::Geo(command) => geo::run(command, &mut cx.engine.store, call, reply),
        Command::Hash(command) => hash::run(command, cx, args, reply),
        Command::HyperLogLog(command) => hyperloglog::run(command, cx, args, reply),
        Command::Import(command) => import::run(command, cx, args, reply),
        Command::Keys(command) => keys::run(command, cx, call, reply),
        Command::List(command) => list::run(command, cx, call, reply),
        Command::Lock(command) => lock::run(command, cx, call, reply),
        Command::Monitoring(command) => monitoring::run(command, cx, call, reply),
        Command::Persistence(command) => persistence::run(command, cx, args, reply),
        Command::PubSub(command) => pubsub::run(command, cx, call, reply),
        Command::Relay(command) => relay::run(command, cx, args, reply),
        Command::Scripting(command) => scripting::run(command, cx, call, reply),
        Command::Server(command) => server::run(command, cx, call, reply),
        Command::Set(command) => set::run(command, cx, args, reply),
        Command::SortedSet(command) => sorted_set::run(command, cx, call, reply),
        Command::Stream(command) => stream::run(command, cx, call, reply),
        Command::String(command) => string::run(command, cx, args, reply),
        Command::Table(command) => describe::answer(command, args, reply),
        Command::Throttle(_) => throttle::throttle(cx, args, reply),
        Command::Transaction(command) => transaction::run(command, cx, args, reply),
        Command::Txn(command) => crate::commit::steps::run(command, cx, args, reply),
    }
}

/// Which words of a request name the members of a collection that it looks up first, for prefetching.
#[inline(always)]
pub(crate) fn member_words(command: Command) -> MemberWords {
    match command {
        Command::Filter(command) => filter::member_words(command),
        Command::Hash(command) => hash::member_words(command),
        Command::Set(command) => set::member_words(command),
        Command::SortedSet(command) => sorted_set::member_words(command),
        // A stream's ends are prefetched whatever the request names, so any word will do.
        Command::Stream(_) => MemberWords::at(1),
        _ => MemberWords::default(),
    }
}

/// What a command that waits answers when its time is up, or when it may not wait.
pub(crate) fn answer_timeout(engine: &Engine, client: ClientId, command: Command, reply: &mut Reply) {
    match command {
        Command::Server(command) => server::answer_wait(engine, client, command, reply),
        Command::Cache(_) => cache::answer_busy(reply),
        Command::Lock(_) => reply.null(),
        _ => reply.null_array(),
    }
}

/// The running client's line of `CLIENT LIST`.
pub(crate) fn describe_client(cx: &Context<'_>) -> String {
    client::list::record(cx, cx.client).to_string()
}

/// Lists a container's subcommands, from the table.
pub(crate) fn help(container: Command, reply: &mut Reply) -> Outcome {
    describe::help(container, reply);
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
