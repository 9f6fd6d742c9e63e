//! Requests that take several steps. Each runs as a task, once its client's earlier requests are answered, and
//! the later ones wait for it.

mod acl;
mod calls;
mod clients;
mod commit;
mod config;
mod division;
mod everywhere;
mod info;
mod listening;
mod monitoring;
mod msetnx;
mod scan;
mod scripts;
pub mod transfer;
mod waiting;

use std::time::Instant;

use levee_common::command::{
    AclCommand, ClientCommand, Command, ConnectionCommand, Flags, PersistenceCommand, ServerCommand,
};
use levee_common::resp::{Reply, RequestParser};

use self::calls::Call;
use crate::client::ClientId;
use crate::dispatch::{Conversation, Dispatcher};
use crate::error::Failure;
use crate::listening::Change;
use crate::plan::{self, MSETNX, Plan, SCAN};
use crate::replies::Sent;
use crate::serve::{EXEC, Request};
use crate::session::{Busy, Mode};
use crate::tasks::SharedWorker;
use crate::worker::Worker;

/// An encoded reply, which may be a node's error.
type Outcome = Result<Vec<u8>, Failure>;

const OK: &[u8] = b"+OK\r\n";

pub struct Errand {
    worker: SharedWorker,
    client: ClientId,
    /// Whether its requests are the router's means to an end that the client has the right to.
    is_on_own_account: bool,
}

impl Dispatcher {
    pub fn start_errand(&mut self, client: &mut Conversation, Request { spec, encoded, .. }: Request<'_>) {
        let (id, sequence, encoded) = (client.id, client.replies.next_sequence(), encoded.to_vec());
        client.session.busy = Some(Busy::Working);
        client.replies.expect(Sent::default(), 0);
        client.fence();
        self.tasks.spawn(async move |worker| {
            let (errand, mut words) = (Errand { worker, client: id, is_on_own_account: false }, Vec::new());
            RequestParser::default().parse(&encoded, &mut words).expect("it has been parsed before");
            let (request, start) = (Request { spec, words: &words, encoded: &encoded }, Instant::now());
            let outcome =
                if spec.command == EXEC { errand.exec().await } else { errand.perform(request).await };
            let mut worker = errand.worker.borrow_mut();
            if matches!(spec.command, Command::Client(_) | Command::Monitoring(_)) {
                worker.dispatcher.stats.count_call(spec, Some(start.elapsed()), outcome.is_err());
            }
            if let Err(failure) = &outcome {
                worker.dispatcher.stats.count_error(failure);
            }
            let Some(Conversation { session, replies, .. }) =
                worker.clients.redeem(id).map(|it| &mut it.conversation)
            else {
                return;
            };
            session.busy = None;
            match outcome {
                Ok(reply) => replies.arrive(sequence, b"", &reply),
                Err(Failure::Gone) => {
                    session.mode.insert(Mode::CLOSING);
                    replies.arrive(sequence, b"", b"");
                }
                Err(failure) => replies.arrive(sequence, b"", &failure.encode()),
            }
        });
    }
}

impl Errand {
    async fn perform(&self, request: Request<'_>) -> Outcome {
        let Request { spec, words, .. } = request;
        let plan = self.with(|shared, client| {
            plan::plan(spec, words, client.session.dialect.database, shared.routes.home)
        })?;
        match (plan?, spec.command) {
            (Plan::Forward { slot, database }, _) if spec.is(Flags::BLOCKING) => {
                self.wait(request, Call::in_database(request, slot, database)).await
            }
            (Plan::Forward { .. }, SCAN) => self.scan(request).await,
            (Plan::Forward { slot, database }, _) => {
                self.provide_script(slot, request).await?;
                self.call(Call::in_database(request, slot, database)).await
            }
            (Plan::Everywhere(merge), _) => self.everywhere(request, merge).await,
            (Plan::Atomic, MSETNX) => self.set_all_if_absent(request).await,
            (Plan::Atomic, _) => self.on_own_account().transfer(request).await,
            (Plan::Listen { topic, adds }, _) => {
                self.listen(Change { topic, adds, names: &words[1..] }).await
            }
            (Plan::Errand, Command::Client(ClientCommand::Tracking)) => {
                self.set_tracking(spec.args(words)).await
            }
            (Plan::Errand, Command::Client(command)) => self.act_on_clients(command, request).await,
            (Plan::Errand, Command::Transaction(_)) => {
                self.watch(&words[1..], self.with(|_, client| client.session.dialect.database)?).await
            }
            (Plan::Errand, Command::Acl(AclCommand::Log)) => self.acl_log(request).await,
            (Plan::Errand, Command::Acl(_)) => self.change_users(request).await,
            (_, Command::Connection(ConnectionCommand::Reset)) => {
                self.forget_client().await?;
                self.stop_monitoring()?;
                self.answer(request)
            }
            (_, Command::Persistence(PersistenceCommand::Shutdown)) => self.shut_down(spec.args(words)).await,
            (_, Command::Server(ServerCommand::ConfigGet)) => self.get_config(request).await,
            (_, Command::Server(ServerCommand::ConfigSet)) => self.set_config(request).await,
            (_, Command::Server(ServerCommand::ConfigResetStat)) => {
                self.reset_own_stats().await?;
                self.reset_everywhere(request).await
            }
            (_, Command::Server(ServerCommand::Info)) => self.info(request).await,
            (_, Command::Server(ServerCommand::MemoryStats)) => self.memory_stats(request).await,
            (_, Command::Server(ServerCommand::MemoryDoctor | ServerCommand::MemoryMallocStats)) => {
                self.describe_shards(request).await
            }
            (Plan::Errand, Command::Monitoring(command)) => self.observe(command, request).await,
            _ => self.answer(request),
        }
    }

    fn on_own_account(&self) -> Self {
        Self { worker: self.worker.clone(), client: self.client, is_on_own_account: true }
    }

    fn answer(&self, request: Request<'_>) -> Outcome {
        let mut reply = Reply::default();
        self.with(|shared, client| shared.answer(client, request, &mut reply))?;
        Ok(reply.bytes)
    }

    /// Fails once the client has gone.
    fn with<T>(&self, act: impl FnOnce(&mut Dispatcher, &mut Conversation) -> T) -> Result<T, Failure> {
        let Worker { clients, dispatcher, .. } = &mut *self.worker.borrow_mut();
        Ok(act(dispatcher, &mut clients.schedule(self.client).ok_or(Failure::Gone)?.conversation))
    }

    /// An empty reply in the client's protocol.
    fn reply(&self) -> Result<Reply, Failure> {
        self.with(|_, client| Reply::new(client.session.dialect.protocol))
    }

    fn write(&self, write: impl FnOnce(&mut Reply)) -> Outcome {
        let mut reply = self.reply()?;
        write(&mut reply);
        Ok(reply.bytes)
    }
}
