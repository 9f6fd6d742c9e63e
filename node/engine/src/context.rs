//! The path of one command: admission, its handler, and the logging of its effect.

use levee_common::command::{
    ClientCommand, Command, CommandError, ConnectionCommand, Flags, Placement, PubSubCommand, PubSubError,
    Spec, TransactionCommand, TransactionError,
};
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use crate::client::{Client, Mode};
use crate::holds::Turn;
use crate::{ClientId, Engine, Host, cluster, commands};

const EXEC: Command = Command::Transaction(TransactionCommand::Exec);
const RESET: Command = Command::Connection(ConnectionCommand::Reset);
/// An error in its place would save nothing.
const SHORT_REPLY: usize = 128;

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub spec: &'static Spec,
    /// All its words, the command's name included.
    pub request: &'a [&'a [u8]],
    /// Always [`Placement::Keyless`] on a standalone node, which has no use for slots.
    pub placement: Placement,
}

/// How a command comes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// The client has just sent it.
    Outer,
    /// As part of a transaction or script.
    Inner,
    /// It was blocked, and one of its keys has changed.
    Retry,
}

/// Everything that a command can reach. Commands that only work on keys get just the store.
pub(crate) struct Context<'a> {
    pub engine: &'a mut Engine,
    pub host: &'a mut dyn Host,
    pub client: ClientId,
    pub nesting: Nesting,
}

impl Engine {
    #[inline]
    pub(crate) fn call_of<'a>(&self, spec: &'static Spec, request: &'a [&'a [u8]]) -> Call<'a> {
        // A client may leave shard channels wherever they belong now.
        let is_placed =
            self.cluster.is_some() && spec.command != Command::PubSub(PubSubCommand::SUnsubscribe);
        let placement = if is_placed { spec.placement(request) } else { Placement::Keyless };
        Call { spec, request, placement }
    }
}

impl Context<'_> {
    #[inline]
    pub fn client(&mut self) -> &mut Client {
        &mut self.engine.clients[self.client]
    }

    /// The context for the commands of a transaction or script.
    #[inline]
    pub fn inner(&mut self) -> Context<'_> {
        Context { engine: self.engine, host: self.host, client: self.client, nesting: Nesting::Inner }
    }

    /// The slot that a request works in, if this node serves it.
    #[inline]
    pub fn admit(&mut self, placement: Placement) -> Result<Slot, CommandError> {
        let Engine { cluster: Some(cluster), clients, gate, .. } = &*self.engine else {
            return Ok(Slot::default());
        };
        let client = &clients[self.client];
        match cluster::slot_of(placement, client.database)? {
            None => Ok(Slot::default()),
            Some(slot) if cluster.serves(slot) || gate.is_replaying() => Ok(slot),
            // The gate has turned writes away.
            Some(slot) if cluster.mirrors(slot) && client.profile.accepts_replica_reads => Ok(slot),
            Some(slot) => Err(cluster.redirect(slot)),
        }
    }

    /// Answers a request of a client in no special mode, while the gate is open.
    #[inline]
    pub fn serve_untracked(&mut self, call: Call<'_>, reply: &mut Reply) {
        match self.admit(call.placement) {
            Ok(slot) => self.run_handler(call, slot, reply),
            Err(error) => self.reject(Some(call.spec), error, reply),
        }
    }

    /// Answers a request that nothing holds back or queues.
    #[inline]
    pub fn serve_plainly(&mut self, call: Call<'_>, reply: &mut Reply) {
        match self.admit(call.placement) {
            Ok(slot) => self.execute(call, slot, reply),
            Err(error) => self.reject(Some(call.spec), error, reply),
        }
    }

    /// Answers any request that came from the client itself. Returns false if it must wait.
    #[inline(never)]
    pub fn serve(&mut self, call: Call<'_>, reply: &mut Reply) -> bool {
        let denial = self.access_refusal(call);
        let held = match self.take_turn(call, denial.is_some()) {
            Turn::Now => None,
            Turn::Later => return false,
            Turn::TryAgain => Some(CommandError::TryAgain),
        };
        self.client().last_command = Some(call.spec);
        let mode = self.client().mode;
        self.client().mode.remove(Mode::REPLY_SKIP);
        if mode.contains(Mode::TRACKING) && !mode.contains(Mode::QUEUING) {
            self.advance_caching(call.spec);
        }
        let start = reply.bytes.len();
        let refusal = denial.or_else(|| self.engine.refusal(self.client, call)).or(held);
        match refusal.or_else(|| self.engine.memory_refusal(self.client, call.spec)) {
            Some(refusal) => self.reject(Some(call.spec), refusal, reply),
            _ if self.is_in_subscriber_mode() && !call.spec.suits_subscribers() => {
                let refusal = PubSubError::SubscriberMode(call.spec.name).into();
                let error = self.admit(call.placement).err().unwrap_or(refusal);
                self.reject(Some(call.spec), error, reply);
            }
            _ if mode.contains(Mode::QUEUING) && call.spec.is_queued() => self.enqueue(call, reply),
            _ => {
                let touched =
                    std::mem::replace(&mut self.engine.store.touches, !mode.contains(Mode::NO_TOUCH));
                self.serve_plainly(call, reply);
                self.engine.store.touches = touched;
            }
        }
        let turns_replies_on = matches!(call.spec.command, Command::Client(ClientCommand::Reply) | RESET)
            && !self.client().mode.intersects(Mode::REPLY_OFF | Mode::REPLY_SKIP);
        if mode.intersects(Mode::REPLY_OFF | Mode::REPLY_SKIP) && !turns_replies_on {
            reply.bytes.truncate(start);
            let client = self.client();
            client.loans.truncate(start);
            // The reply that is to be skipped has yet to come.
            if client.mode.contains(Mode::AWAITING) {
                client.mode |= mode & Mode::REPLY_SKIP;
            }
        }
        true
    }

    /// A request that is denied need not wait, though it may have been waiting when its user was changed.
    #[inline]
    fn take_turn(&mut self, call: Call<'_>, is_denied: bool) -> Turn {
        if is_denied {
            self.engine.leave_line(self.client);
            return Turn::Now;
        }
        let turn = match self.must_await_peers(call.spec) {
            true => Turn::Later,
            false => self.engine.hold_if_needed(self.client, call),
        };
        if turn == Turn::Now { self.engine.await_slots(self.client, call) } else { turn }
    }

    /// Whether the client has subscriptions in RESP2, where it could not tell most replies from messages.
    pub fn is_in_subscriber_mode(&self) -> bool {
        let client = &self.engine.clients[self.client];
        client.mode & (Mode::SUBSCRIBED | Mode::ROUTED) == Mode::SUBSCRIBED && !client.reply.is_resp3()
    }

    /// What follows a subscription may set off a message elsewhere, so it waits as the confirmation does.
    fn must_await_peers(&self, spec: &Spec) -> bool {
        let client = &self.engine.clients[self.client];
        client.mode.contains(Mode::WITHHELD)
            // A router sends only so many before it has a reply.
            && !(client.mode.contains(Mode::ROUTED) && spec.suits_subscribers())
            && !(matches!(
                spec.command,
                Command::PubSub(PubSubCommand::Subscribe | PubSubCommand::PSubscribe)
            ) && self.engine.pubsub.peers.may_extend_hold(client.serial))
    }

    /// `CLIENT CACHING` lasts up to and through the next command that is not `CLIENT`'s.
    fn advance_caching(&mut self, spec: &Spec) {
        let mode = &mut self.client().mode;
        mode.set(Mode::CACHING, mode.contains(Mode::CACHING_NEXT));
        if !matches!(spec.command, Command::Client(_)) {
            mode.remove(Mode::CACHING_NEXT);
        }
    }

    fn enqueue(&mut self, call: Call<'_>, reply: &mut Reply) {
        let most_bytes = self.engine.request_limits().len;
        match self.admit(call.placement).and_then(|_| self.client().transaction.enqueue(call, most_bytes)) {
            Ok(()) => reply.status("QUEUED"),
            Err(error) => self.reject(Some(call.spec), error, reply),
        }
    }

    /// Runs an admitted command. One that fails leaves only its error in `reply`.
    #[inline]
    pub fn execute(&mut self, call: Call<'_>, slot: Slot, reply: &mut Reply) {
        if self.engine.gate.is_exporting {
            let database = self.client().database;
            self.engine.store.ready_export_for(database, call);
        }
        match self.engine.store.keeps_expired {
            true => self.run_during_import(call, slot, reply),
            false => self.run_handler(call, slot, reply),
        }
        if self.client().mode.contains(Mode::TRACKING) {
            self.engine.track_reads(self.client, call);
        }
    }

    /// A read only hides an expired key. A write has to remove it, and the source's later word on it is then lost.
    #[cold]
    fn run_during_import(&mut self, call: Call<'_>, slot: Slot, reply: &mut Reply) {
        let store = &mut self.engine.store;
        let is_read = call.spec.is(Flags::READONLY) && !matches!(call.spec.command, Command::Scripting(_));
        let spares = is_read && store.now() == store.present() && std::mem::take(&mut store.removes_expired);
        self.run_handler(call, slot, reply);
        self.engine.store.removes_expired |= spares;
    }

    #[inline]
    fn run_handler(&mut self, call: Call<'_>, slot: Slot, reply: &mut Reply) {
        let database = self.client().database;
        self.engine.store.begin_command(database, slot);
        let (start, logged_before) = (reply.bytes.len(), self.engine.store.changes.effects.head());
        let timing = self.engine.stats.commands[call.spec].should_time().then(|| self.start_timing(call));
        let mut outcome = commands::dispatch(self, call, reply);
        if reply.is_overfull() {
            outcome = self.cut_reply(call.spec, start, reply).and(outcome);
        }
        if let Some(start) = timing {
            self.end_timing(call, database, slot, start);
        }
        self.engine.store.end_command(call.request);
        self.engine.void_tokens(call);
        let Engine { store, settlement, clients, .. } = self.engine;
        if let head = store.changes.effects.head()
            && head > settlement.settled
        {
            settlement.note(call.spec, slot, logged_before, head, &mut clients[self.client].dependency);
        }
        self.engine.stats.count_call(call.spec, outcome.as_ref().err());
        if let Err(error) = outcome {
            reply.bytes.truncate(start);
            self.answer_error(Some(call.spec), error, reply);
        }
        // What a read changes, it has merely found expired.
        self.engine.announce_changes(|| call.spec.is(Flags::WRITE).then_some(self.client));
    }

    /// Deals with the reply from `start` on, which has made the client's output too large.
    #[cold]
    fn cut_reply(&mut self, spec: &Spec, start: usize, reply: &mut Reply) -> Result<(), CommandError> {
        self.engine.clients.check_output(self.client, reply.bytes.len());
        if spec.is(Flags::READONLY) {
            return Err(CommandError::ReplyTooLarge);
        }
        // A write's reply may hold the only copy of what was removed, so the first too many is still sent.
        if start > reply.limit && reply.bytes.len() - start > SHORT_REPLY {
            reply.bytes.truncate(start);
            reply.error(CommandError::ReplyDropped);
        }
        Ok(())
    }

    /// Refuses a request without running it, which spoils the transaction that it is part of.
    #[cold]
    pub fn reject(&mut self, spec: Option<&'static Spec>, mut error: CommandError, reply: &mut Reply) {
        if self.nesting == Nesting::Outer {
            self.client().last_command = spec;
            self.client().mode.remove(Mode::CACHING_NEXT);
        }
        if spec.is_some_and(|spec| spec.command == EXEC) {
            self.engine.end_transaction(self.client);
            let is_redirect =
                matches!(error, CommandError::Moved(..) | CommandError::ClusterDown | CommandError::TryAgain);
            if !is_redirect && !self.stops_router(spec, &error) {
                error = TransactionError::Refused(Box::new(error)).into();
            }
        } else if self.client().mode.contains(Mode::QUEUING) {
            self.client().transaction.is_spoilt = true;
        }
        self.engine.stats.count_rejection(spec, &error);
        self.answer_error(spec, error, reply);
    }

    /// Answers other clients from the middle of a long script, most of them with `refusal`.
    pub fn serve_others(&mut self, refusal: CommandError) {
        let (database, slot) = (self.engine.store.selected(), self.engine.store.slot());
        self.engine.adjust_gate(|gate| gate.busy = Some(refusal));
        self.host.serve_others(self.engine);
        self.engine.adjust_gate(|gate| gate.busy = None);
        self.engine.store.begin_command(database, slot);
    }
}
