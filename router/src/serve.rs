//! The long path of a request: any command, from a client in any mode.

use levee_common::acl::{Denial, Setting};
use levee_common::clients::Paused;
use levee_common::command::{
    self, AclError, ClientCommand, Command, CommandError, ConnectionCommand, Flags, PubSubError, Spec,
    StringCommand, TransactionCommand, TransactionError, timeout_word,
};
use levee_common::resp::encode_request;
use levee_common::slot::Slot;

use crate::dispatch::{Conversation, Dispatcher, Pause};
use crate::error::Failure;
use crate::link::{Dialect, Terms};
use crate::listening::Change;
use crate::merge::Merge;
use crate::plan::{self, PUBLISH, Plan, SCAN};
use crate::replies::Sent;
use crate::session::Mode;

pub const EXEC: Command = Command::Transaction(TransactionCommand::Exec);
const PING: Command = Command::Connection(ConnectionCommand::Ping);
const GET: Command = Command::String(StringCommand::Get);
const MUTED: Mode = Mode::REPLY_OFF.union(Mode::REPLY_SKIP);
/// Muted answers fill no buffer, so only this ends the turn of a client that asks for many.
const TURN_ANSWER_BYTES: usize = 256 << 10;

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'static Spec,
    pub words: &'a [&'a [u8]],
    pub encoded: &'a [u8],
}

/// What is to be done with a request now.
enum Action {
    Refuse(Failure),
    Deny(Denial),
    Enqueue(Plan),
    /// `EXEC`, of commands that one node can run as they are.
    RelayTransaction(Slot),
    StartErrand,
    Run(Plan),
}

impl Dispatcher {
    /// A request that has to wait changes nothing, and is offered again.
    #[inline(never)]
    pub fn serve(
        &mut self,
        client: &mut Conversation,
        resolved: Result<&'static Spec, CommandError>,
        words: &[&[u8]],
        encoded: &[u8],
    ) -> Result<(), Pause> {
        let (mode, mark) = (client.session.mode, client.replies.mark());
        if mode.contains(Mode::CLOSING) {
            return Err(Pause::Final);
        }
        if self.answered >= TURN_ANSWER_BYTES {
            return Err(Pause::NeedsRoom);
        }
        let mut is_muted = mode.intersects(MUTED);
        match resolved {
            Ok(spec) => {
                let request = Request { spec, words, encoded };
                let action = self.choose(client, request);
                self.await_turn(client, spec, &action)?;
                client.session.begin(spec);
                if self.feed.is_on
                    && !matches!(action, Action::Refuse(_) | Action::Deny(_) | Action::Enqueue(_))
                {
                    self.show(client, request);
                }
                self.act(client, request, action);
                is_muted &= match spec.command {
                    Command::Client(ClientCommand::Reply) => client.session.mode.intersects(MUTED),
                    Command::Connection(ConnectionCommand::Reset) => false,
                    // Confirmations are pushes.
                    Command::PubSub(_) => !spec.suits_subscribers() || mode.contains(Mode::QUEUING),
                    _ => true,
                };
            }
            Err(error) => {
                client.session.mode.remove(Mode::REPLY_SKIP | Mode::CACHING_NEXT);
                let spec =
                    if let CommandError::Arity(name) = error { command::find(name.as_bytes()) } else { None };
                self.refuse(client, spec, error.into());
            }
        }
        if is_muted {
            client.replies.mute(mark);
        }
        Ok(())
    }

    fn choose(&self, client: &Conversation, Request { spec, words, .. }: Request<'_>) -> Action {
        let (session, queue) = (&client.session, &client.session.transaction.queue);
        let is_queuing = session.mode.contains(Mode::QUEUING);
        let database = if is_queuing { queue.database } else { session.dialect.database };
        match plan::plan(spec, words, database, self.routes.home) {
            _ if session.mode.contains(Mode::ANONYMOUS) && !spec.is(Flags::NO_AUTH) => {
                let barred = session.login.check_origin(session.origin).err();
                Action::Refuse(barred.map_or(AclError::Anonymous.into(), Into::into))
            }
            _ if let Err(denial) = session.login.check(spec, words) => Action::Deny(denial),
            _ if session.is_in_subscriber_mode() && !spec.suits_subscribers() => {
                Action::Refuse(PubSubError::SubscriberMode(spec.name).into())
            }
            Err(failure) => Action::Refuse(failure),
            Ok(plan) if is_queuing && spec.is_queued() => Action::Enqueue(plan),
            Ok(_) if is_queuing && spec.command == EXEC => {
                session.transaction.sole_slot().map_or(Action::StartErrand, Action::RelayTransaction)
            }
            Ok(Plan::Errand)
                if is_queuing && spec.command != Command::Connection(ConnectionCommand::Reset) =>
            {
                Action::Run(Plan::Local)
            }
            Ok(Plan::Listen { topic, adds: true })
                if let Err(error) = session.subscriptions.check_room(topic, &words[1..]) =>
            {
                Action::Refuse(error.into())
            }
            Ok(Plan::Everywhere(_) | Plan::Errand | Plan::Atomic) => Action::StartErrand,
            Ok(Plan::Forward { slot, database })
                if timeout_word(spec, words).is_some()
                    || (spec.command == SCAN && database == 0)
                    || self.may_lack_script(slot, spec, words) =>
            {
                Action::StartErrand
            }
            Ok(plan) => Action::Run(plan),
        }
    }

    #[inline]
    pub fn may_lack_script(&self, slot: Slot, spec: &Spec, words: &[&[u8]]) -> bool {
        plan::script_digest(spec, words)
            .is_some_and(|it| !self.known_scripts.contains(&(self.routes.owner(slot), it)))
    }

    fn await_turn(&mut self, client: &mut Conversation, spec: &Spec, action: &Action) -> Result<(), Pause> {
        let writes = spec.is(Flags::WRITE | Flags::MAY_REPLICATE)
            || (spec.command == EXEC && client.session.transaction.queue.writes);
        if self.pause.is_some_and(|(paused, _)| paused == Paused::All || writes) {
            self.held.insert(client.id);
            return Err(Pause::Held);
        }
        let is_on_own_links = client.session.mode.intersects(Mode::ON_OWN_LINKS);
        let follows_messages = client.flight.end_of_messages == Some(client.replies.next_sequence());
        match action {
            Action::StartErrand => client.settle()?,
            Action::Run(Plan::Listen { .. }) if !is_on_own_links => client.settle()?,
            // Clients take its reply to mean that they have had the pushes which their earlier requests caused.
            Action::Run(Plan::Local) if is_on_own_links && spec.command == PING => client.settle()?,
            // What bounces is sent again as the user that the client is by then.
            Action::Run(Plan::Local) if spec.is(Flags::NO_AUTH) && self.access.since != 0 => {
                client.settle()?
            }
            // A subscriber must find what was written before the message.
            Action::Run(Plan::Home) if !follows_messages => client.settle()?,
            // A read from a replica must not see a write that was sent after it.
            _ if writes && client.flight.has_replica_reads => client.settle()?,
            _ => {}
        }
        client.flight.has_writes |= writes;
        Ok(())
    }

    fn act(&mut self, client: &mut Conversation, request: Request<'_>, action: Action) {
        let Request { spec, words, encoded } = request;
        let (dialect, preamble) = (client.session.dialect, client.session.preamble());
        let sent = |slot, database, is_part| {
            let preamble = u32::from(!preamble.is_empty());
            Sent {
                terms: Terms { preamble, ..plan::terms(spec, words, slot, database) },
                dialect: Dialect { database, ..dialect },
                is_part,
            }
        };
        let encode =
            |out: &mut Vec<u8>| [preamble, encoded].iter().for_each(|bytes| out.extend_from_slice(bytes));
        match action {
            Action::Refuse(failure) => self.refuse(client, Some(spec), failure),
            Action::Deny(denial) => {
                let setting = Setting::of_request(client.session.mode.contains(Mode::QUEUING));
                self.note_denial(client, denial, setting, request);
                let error = denial.error(client.session.login.user(), spec);
                self.refuse(client, Some(spec), error.into())
            }
            Action::Enqueue(plan) => match self.enqueue(client, request, plan) {
                Ok(()) => client.replies.push(b"+QUEUED\r\n"),
                Err(failure) => self.refuse(client, Some(spec), failure),
            },
            Action::RelayTransaction(slot) => {
                self.relay_transaction(client, sent(slot, dialect.database, false))
            }
            Action::StartErrand => self.start_errand(client, request),
            Action::Run(Plan::Forward { slot, database })
                if self.diverts_reads && may_divert(client, spec) =>
            {
                self.divert_read(client, request, sent(slot, database, false))
            }
            Action::Run(Plan::Forward { slot, database }) => {
                self.send(client, sent(slot, database, false), encode)
            }
            Action::Run(Plan::Home) => {
                self.send(client, sent(self.routes.home, 0, false), encode);
                client.flight.end_of_messages =
                    (spec.command == PUBLISH).then(|| client.replies.next_sequence());
            }
            Action::Run(Plan::Split { merge, step }) => {
                let (mut splitter, may_divert) =
                    (std::mem::take(&mut self.splitter), self.diverts_reads && may_divert(client, spec));
                let parts = splitter.split(words, step, |slot, words| {
                    let encode = |out: &mut Vec<u8>| {
                        out.extend_from_slice(preamble);
                        encode_request(out, words);
                    };
                    let sent = sent(slot, 0, true);
                    if may_divert {
                        self.send_to_replica(client, sent, encode)
                    } else {
                        self.send(client, sent, encode)
                    }
                });
                client.replies.gather(merge, parts, &splitter.key_parts);
                self.splitter = splitter;
            }
            Action::Run(Plan::Listen { topic, adds }) => {
                let awaited = client.replies.awaited();
                let confirmations =
                    self.change_subscriptions(client, Change { topic, adds, names: &words[1..] }, true);
                client.replies.push_as(Sent { is_part: true, ..Sent::default() }, &confirmations.bytes);
                client.replies.gather(Merge::Last, client.replies.awaited() - awaited + 1, &[]);
            }
            Action::Run(_) => {
                let mut reply = std::mem::take(&mut self.reply);
                reply.bytes.clear();
                self.answer(client, request, &mut reply);
                client.replies.push(&reply.bytes);
                self.answered += reply.bytes.len();
                self.reply = reply;
            }
        }
    }

    fn divert_read(&mut self, client: &mut Conversation, request: Request<'_>, mut sent: Sent) {
        if request.spec.command == GET && sent.dialect.database == 0 && self.near.covers(request.words[1]) {
            self.reply.bytes.clear();
            self.reply.protocol = sent.dialect.protocol;
            if self.near.answer(request.words[1], &mut self.reply) {
                return client.replies.push(&self.reply.bytes);
            }
            sent.terms.fills_near_cache = true;
        }
        self.send_to_replica(client, sent, |out| out.extend_from_slice(request.encoded));
    }

    /// Falls back on the master, as does a request that bounces.
    fn send_to_replica(&mut self, client: &mut Conversation, sent: Sent, encode: impl FnOnce(&mut Vec<u8>)) {
        let choice = client.session.id as usize / self.crew.threads();
        match self.crew.settings.reads_from_replicas.then(|| self.routes.replica(sent.terms.slot, choice)) {
            Some(Some(replica)) => {
                client.flight.has_replica_reads = true;
                self.send_to(replica, client, sent, encode);
            }
            _ => self.send(client, sent, encode),
        }
    }

    /// Refuses a request without running it, which spoils the transaction that it is part of.
    #[cold]
    fn refuse(&mut self, client: &mut Conversation, spec: Option<&Spec>, mut failure: Failure) {
        if spec.is_some_and(|spec| spec.command == EXEC) {
            self.end_transaction(client);
            if let Failure::Command(error) = failure {
                failure = TransactionError::Refused(Box::new(error)).into();
            }
        }
        client.session.transaction.queue.is_spoilt |= client.session.mode.contains(Mode::QUEUING);
        self.stats.count_rejection(spec, &failure);
        client.replies.push(&failure.encode());
    }
}

/// Whether something other than the master may answer a request. A client still sees its own writes in flight.
fn may_divert(client: &Conversation, spec: &Spec) -> bool {
    // Cursors and loaded scripts are each node's own.
    let is_portable = !spec.name.ends_with("scan") && !matches!(spec.command, Command::Scripting(_));
    let is_plain_read = spec.is(Flags::READONLY) && !spec.is(Flags::MASTER_ONLY) && !spec.keys.is_empty();
    let is_exacting = client.flight.has_writes
        || client.session.mode.intersects(Mode::ON_OWN_LINKS)
        || client.session.transaction.is_watching();
    is_plain_read && is_portable && !is_exacting
}
