//! The commands that the router answers at once and by itself, as a standalone server would.

use std::time::Instant;

use levee_common::acl::{self, Credentials, Login};
use levee_common::clients::{self, ReplyMode, Tracker};
use levee_common::clock::wall_clock;
use levee_common::command::{
    self, AclCommand, AclError, Args, ClientCommand, ClusterError, Command, CommandError, ConnectionCommand,
    ServerCommand, TransactionCommand, TransactionError, describe,
};
use levee_common::handshake::{self, Greeting, Hello};
use levee_common::resp::Reply;

use crate::dispatch::{Conversation, Dispatcher};
use crate::error::Failure;
use crate::links::DATABASES;
use crate::replies::Sequence;
use crate::serve::Request;
use crate::session::{Mode, Session};

type Outcome = Result<(), Failure>;

impl Dispatcher {
    pub fn answer(&mut self, client: &mut Conversation, request: Request<'_>, reply: &mut Reply) {
        let dialect = client.session.dialect;
        reply.protocol = dialect.protocol;
        let start = self.stats.should_time(request.spec).then(Instant::now);
        let outcome = self.run(client, request, reply);
        self.stats.count_call(request.spec, start.map(|start| start.elapsed()), outcome.is_err());
        if let Err(failure) = outcome {
            self.stats.count_error(&failure);
            reply.error(failure);
        }
        if client.session.dialect != dialect {
            client.fence();
            let has_sent = client.replies.next_sequence() != Sequence::default();
            client.session.has_wandered |= has_sent && client.session.dialect.database != dialect.database;
        }
    }

    fn run(
        &mut self,
        client: &mut Conversation,
        Request { spec, words, .. }: Request<'_>,
        reply: &mut Reply,
    ) -> Outcome {
        use TransactionCommand::{Discard, Exec, Multi, Unwatch, Watch};
        let (args, is_queuing) = (spec.args(words), client.session.mode.contains(Mode::QUEUING));
        match spec.command {
            Command::Cluster(_) => return Err(CommandError::from(ClusterError::Disabled).into()),
            _ if let Some(container) =
                spec.name.strip_suffix("|help").and_then(|it| command::find(it.as_bytes())) =>
            {
                describe::help(container.command, reply)
            }
            Command::Acl(AclCommand::Load | AclCommand::Save) => return Err(AclError::NoFileInCluster.into()),
            Command::Acl(command) => {
                acl::answer(command, words, &self.access.users, &client.session.login, reply)?
            }
            Command::Client(ClientCommand::Info) => reply.text(client.record(self.now).to_string()),
            Command::Client(command) => answer_client(command, args, &mut client.session, reply)?,
            Command::Connection(command) => self.answer_connection(command, client, words, reply)?,
            Command::Table(command) => describe::answer(command, args, reply)?,
            Command::Transaction(command @ (Discard | Exec | Multi | Unwatch | Watch)) => {
                match (command, is_queuing) {
                    (Multi, false) => {
                        client.session.mode.insert(Mode::QUEUING);
                        client.session.transaction.queue.database = client.session.dialect.database;
                    }
                    (Multi, true) => return Err(TransactionError::Nested.into()),
                    (Discard, true) => self.end_transaction(client),
                    (Discard, false) => return Err(TransactionError::NotStarted("DISCARD").into()),
                    (Unwatch, _) => self.unwatch(client),
                    (Watch, _) => return Err(TransactionError::WatchInside.into()),
                    _ => return Err(TransactionError::NotStarted("EXEC").into()),
                }
                reply.ok();
            }
            Command::Server(ServerCommand::Role) => {
                reply.array(3);
                reply.bulk("master");
                reply.count(0);
                reply.array(0);
            }
            Command::Server(ServerCommand::Time) => {
                let now = wall_clock();
                reply.array(2);
                reply.bulk_integer(now.as_secs());
                reply.bulk_integer(now.subsec_micros());
            }
            Command::Server(ServerCommand::SwapDb) => {
                return Err(Failure::Unavailable(spec.name, "databases live on different shards"));
            }
            Command::Persistence(_) => {
                return Err(Failure::Unavailable(
                    spec.name,
                    "`levee export` writes the cluster as one RDB file",
                ));
            }
            _ => return Err(Failure::Unavailable(spec.name, "it is about one node, so send it there")),
        }
        Ok(())
    }

    fn answer_connection(
        &mut self,
        command: ConnectionCommand,
        client: &mut Conversation,
        words: &[&[u8]],
        reply: &mut Reply,
    ) -> Outcome {
        let (mut args, session) = (Args::new(&words[1..]), &mut client.session);
        match command {
            ConnectionCommand::Auth => {
                self.log_in(client, Credentials::parse(args, Some(&self.access.users))?, words[0])?;
                reply.ok();
            }
            ConnectionCommand::Echo => reply.bulk(args.bytes()?),
            ConnectionCommand::Hello => {
                let hello = Hello::parse(args)?;
                match hello.credentials {
                    Some(credentials) => self.log_in(client, credentials, words[0])?,
                    None if session.login.is_anonymous() => return Err(AclError::AnonymousHello.into()),
                    None => {}
                }
                let session = &mut client.session;
                let greeting = Greeting { client_id: session.id, is_cluster: false, is_replica: false };
                hello.answer(&mut session.identity, greeting, reply);
                session.dialect.protocol = reply.protocol;
            }
            ConnectionCommand::Ping => handshake::ping(args, session.is_in_subscriber_mode(), reply)?,
            ConnectionCommand::Quit => {
                session.mode.insert(Mode::CLOSING);
                reply.ok();
            }
            // Its errand has ended whatever the nodes were doing for the client.
            ConnectionCommand::Reset => {
                (session.mode, session.dialect, session.identity.name, session.no_evict) = Default::default();
                session.log_in(Login::new(&self.access.users, session.origin));
                reply.status("RESET");
            }
            ConnectionCommand::Select => {
                session.dialect.database = database_index(args)?;
                reply.ok();
            }
        }
        Ok(())
    }
}

pub fn database_index(mut args: Args<'_>) -> Result<u8, CommandError> {
    let index = i32::try_from(args.parse::<i64>()?)
        .or(Err(CommandError::OutOfRange(i32::MIN.into(), i32::MAX.into())))?;
    u8::try_from(index).ok().filter(|&index| index < DATABASES).ok_or(CommandError::DatabaseIndex)
}

fn answer_client(
    command: ClientCommand,
    args: Args<'_>,
    session: &mut Session,
    reply: &mut Reply,
) -> Outcome {
    use ClientCommand::{Caching, GetName, GetRedir, Id, NoEvict, NoTouch, SetInfo, SetName, TrackingInfo};
    let tracker = session.tracker.as_ref();
    match command {
        Caching => {
            Tracker::check_caching(tracker, args)?;
            session.mode.insert(Mode::CACHING_NEXT);
        }
        GetName => session.identity.get_name(reply),
        GetRedir => reply.integer(Tracker::redirect_id(tracker)),
        Id => reply.integer(session.id),
        NoEvict => session.no_evict = clients::parse_switch(args)?,
        NoTouch => session.dialect.no_touch = clients::parse_switch(args)?,
        ClientCommand::Reply => match clients::parse_reply_mode(args)? {
            ReplyMode::On => {
                session.mode.remove(Mode::REPLY_OFF | Mode::REPLY_SKIP);
                reply.ok();
            }
            ReplyMode::Off => session.mode.insert(Mode::REPLY_OFF),
            ReplyMode::Skip => session.mode.set(Mode::REPLY_SKIP, !session.mode.contains(Mode::REPLY_OFF)),
        },
        SetInfo => session.identity.set_info(args, reply)?,
        SetName => session.identity.set_name(args, reply)?,
        TrackingInfo => Tracker::describe(tracker, session.mode.contains(Mode::CACHING), reply),
        _ => describe::help(Command::Client(ClientCommand::Client), reply),
    }
    if matches!(command, Caching | NoEvict | NoTouch) {
        reply.ok();
    }
    Ok(())
}
