//! Clients that wait for a key. When it changes their commands run again, longest waiting first.

mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use levee_common::clients::limits::cost_of_name;
use levee_common::command::{CommandError, Flags};
use levee_common::relay;
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use self::turns::Reminders;
pub(crate) use self::turns::Turn;
use super::Mode;
use super::key_map::KeyMap;
use super::saved::SavedCalls;
use crate::context::{Call, Context, Nesting};
use crate::relay::is_passing;
use crate::replication::Serving;
use crate::value::Type;
use crate::{ClientId, Engine, Host, UnixMillis, commands};

/// What a command that found nothing waits for.
pub(crate) struct Wait<'a> {
    pub keys: &'a [&'a [u8]],
    /// The command runs again when one of the keys changes and then holds this type.
    pub value_type: Type,
    /// Whether it also runs again when a key goes, or changes its type.
    pub minds_removal: bool,
    pub deadline: UnixMillis,
    /// The request to run, which must mean then what the original means now.
    pub retry: Call<'a>,
}

#[derive(Debug)]
pub struct Blocked {
    ticket: Ticket,
    slot: Slot,
    keys: Vec<Box<[u8]>>,
    interest: Interest,
    deadline: UnixMillis,
    retry: SavedCalls,
    /// What a router knows the wait by, if it could take something.
    receipt: Option<i64>,
}

impl Blocked {
    /// Each key has a line, which takes a few times what another name does.
    fn cost(&self) -> usize {
        self.retry.size() + self.keys.iter().map(|key| 3 * cost_of_name(key)).sum::<usize>()
    }
}

/// A place in line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket(u64);

/// Which changes to a key concern a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    /// Those that leave it holding the [`Type`] with this discriminant.
    Holding(u8),
    Any,
    /// Any, once it is the first to wait for this.
    Turn(Turn),
}

#[derive(Debug, Default)]
struct Line {
    slot: Slot,
    /// By interest first, so that a change never walks past those who wait for another type.
    clients: BTreeMap<(Interest, Ticket), ClientId>,
    is_ready: bool,
    /// Its places among the [`Reminders`].
    alarm: Option<UnixMillis>,
    starved_since: Option<Ticket>,
}

impl Line {
    fn next(&self, interest: Interest, after: Ticket) -> Option<(Ticket, ClientId)> {
        let (&(found, ticket), &client) = self.clients.range((interest, Ticket(after.0 + 1))..).next()?;
        (found == interest).then_some((ticket, client))
    }
}

#[derive(Debug, Default)]
pub struct Waiters {
    lines: KeyMap<Line>,
    deadlines: BTreeSet<(UnixMillis, ClientId)>,
    /// Those who wait not for a key, but for their writes to be copied.
    keyless: BTreeSet<ClientId>,
    ready: VecDeque<(usize, Box<[u8]>)>,
    /// Keys that became ready while their slots were held.
    deferred: Vec<(usize, Box<[u8]>)>,
    reminders: Reminders,
    last_ticket: Ticket,
    pub by_receipt: BTreeMap<i64, ClientId>,
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.deadlines.len()
    }

    /// How many wait with a timeout.
    pub fn timed_len(&self) -> usize {
        self.deadlines.range(..(UnixMillis::NEVER, ClientId(0))).count()
    }

    pub fn key_count(&self) -> usize {
        self.lines.len()
    }

    /// How many keys have someone waiting who also wakes when the key goes.
    pub fn key_count_minding_removal(&self) -> usize {
        self.lines.notes().filter(|line| line.next(Interest::Any, Ticket::default()).is_some()).count()
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn has_deferred_keys(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub fn recall_deferred_keys(&mut self) {
        self.ready.extend(self.deferred.drain(..));
    }

    pub fn next_deadline(&self) -> UnixMillis {
        let first = self.deadlines.first().map_or(UnixMillis::NEVER, |&(deadline, _)| deadline);
        first.min(self.reminders.next_alarm())
    }

    #[inline]
    pub fn key_changed(&mut self, database: usize, key: &[u8]) {
        if self.lines.get_mut(database, key).is_some_and(|line| !mem::replace(&mut line.is_ready, true)) {
            self.ready.push_back((database, key.into()));
        }
    }

    pub fn database_changed(&mut self, database: usize) {
        self.ready.extend(self.lines.in_database(database).map(|(key, _)| (database, key.into())));
    }

    fn add(&mut self, client: ClientId, database: usize, blocked: &Blocked) {
        self.deadlines.insert((blocked.deadline, client));
        self.by_receipt.extend(blocked.receipt.zip(Some(client)));
        self.keyless.extend(blocked.keys.is_empty().then_some(client));
        for key in &blocked.keys {
            let line = self.lines.get_or_default(database, key);
            line.slot = blocked.slot;
            line.clients.insert((blocked.interest, blocked.ticket), client);
        }
    }

    fn remove(&mut self, client: ClientId, database: usize, blocked: &Blocked) {
        self.deadlines.remove(&(blocked.deadline, client));
        self.keyless.remove(&client);
        blocked.receipt.map(|receipt| self.by_receipt.remove(&receipt));
        for key in &blocked.keys {
            self.lines.update(database, key, |line| {
                line.clients.remove(&(blocked.interest, blocked.ticket));
                if line.clients.is_empty() {
                    self.reminders.forget(database, key, line);
                }
                !line.clients.is_empty()
            });
            // It may have been all that held up the next.
            if let Interest::Turn(_) = blocked.interest {
                self.key_changed(database, key);
            }
        }
    }
}

impl Context<'_> {
    /// Inside a transaction or a script, a blocking command answers at once.
    pub fn can_block(&self) -> bool {
        self.nesting != Nesting::Inner
    }

    /// Suspends the client, or answers as for a timeout if it [cannot block](Self::can_block).
    pub fn block(&mut self, wait: Wait<'_>, reply: &mut Reply) {
        let Wait { keys, value_type, minds_removal, deadline, retry } = wait;
        let interest = if minds_removal { Interest::Any } else { Interest::Holding(value_type as u8) };
        self.suspend(keys, interest, deadline, retry, reply);
    }

    fn suspend(
        &mut self,
        keys: &[&[u8]],
        interest: Interest,
        deadline: UnixMillis,
        call: Call<'_>,
        reply: &mut Reply,
    ) {
        if !self.can_block() {
            return commands::answer_timeout(self.engine, self.client, call.spec.command, reply);
        }
        // The run that ends the wait is the one that counts.
        let calls = &mut self.engine.stats.commands[call.spec].calls;
        *calls = calls.wrapping_sub(1);
        if self.client().mode.contains(Mode::HUNG_UP) {
            return self.client().mode.insert(Mode::CLOSING);
        }
        self.client().mode.insert(Mode::BLOCKED);
        if self.nesting == Nesting::Retry {
            return;
        }
        let (engine, mut retry) = (&mut *self.engine, SavedCalls::default());
        retry.push(call);
        engine.waiters.last_ticket.0 += 1;
        let (ticket, slot) = (engine.waiters.last_ticket, engine.store.slot());
        let keys = keys.iter().map(|&key| key.into()).collect();
        let is_routed = engine.clients[self.client].mode.contains(Mode::ROUTED);
        let receipt = (is_routed && call.spec.is(Flags::WRITE)).then(|| fastrand::i64(..));
        receipt.inspect(|&receipt| relay::write_blocked(receipt, reply));
        let blocked = Blocked { ticket, slot, keys, interest, deadline, retry, receipt };
        engine.waiters.add(self.client, engine.store.selected(), &blocked);
        engine.clients[self.client].footprint.names += blocked.cost();
        engine.clients[self.client].blocked = Some(Box::new(blocked));
        engine.choose_events();
    }
}

impl Engine {
    /// Runs the commands that were waiting for keys which have changed, and those that they wake in turn.
    #[inline(never)]
    pub(crate) fn serve_waiters(&mut self, host: &mut dyn Host) {
        if self.gate.holds_writes() {
            return;
        }
        while let Some((database, key)) = self.next_starved().or_else(|| self.waiters.ready.pop_front()) {
            if self.gate.serving != Serving::Standby && self.store.held.covers(database, &key) {
                self.waiters.deferred.push((database, key));
                continue;
            }
            self.waiters.lines.update(database, &key, |line| {
                line.is_ready = false;
                true
            });
            let mut after = Ticket::default();
            while let Some((ticket, client)) = self.next_in_line(database, &key, after) {
                self.retry(client, host);
                after = ticket;
            }
            self.serve_turns(database, &key, host);
        }
    }

    pub(crate) fn retry_keyless_waits(&mut self, host: &mut dyn Host) {
        for client in Vec::from_iter(self.waiters.keyless.iter().copied()) {
            self.retry(client, host);
        }
    }

    fn next_in_line(&self, database: usize, key: &[u8], after: Ticket) -> Option<(Ticket, ClientId)> {
        let line = self.waiters.lines.get(database, key)?;
        let entry = self.store.peek_in(database, line.slot, key);
        let holding = entry.map(|entry| Interest::Holding(entry.value_type() as u8));
        holding.into_iter().chain([Interest::Any]).filter_map(|interest| line.next(interest, after)).min()
    }

    fn retry(&mut self, id: ClientId, host: &mut dyn Host) {
        let client = &mut self.clients[id];
        let Some(blocked) = client.blocked.take() else { return };
        client.mode.remove(Mode::BLOCKED);
        let (mut reply, earlier) = (Reply::new(client.reply.protocol), client.reply.bytes.len());
        let mut cx = Context { engine: self, host, client: id, nesting: Nesting::Retry };
        blocked.retry.for_each(|call| match cx.access_refusal(call) {
            Some(refusal) => cx.reject(Some(call.spec), refusal, &mut reply),
            None => cx.execute(call, blocked.slot, &mut reply),
        });
        if self.clients[id].mode.contains(Mode::BLOCKED) {
            self.clients[id].blocked = Some(blocked);
        } else {
            if let Some(receipt) = blocked.receipt {
                self.wakings.add(receipt);
                let mut digits = itoa::Buffer::new();
                let record = [b"RELAY", b"WOKEN", digits.format(receipt).as_bytes()];
                self.store.changes.effects.append(self.clients[id].database, &record);
            }
            // What the command pushed to its own client follows its reply.
            let pushed = self.clients[id].reply.bytes.split_off(earlier);
            self.resume(id, &blocked, &reply);
            self.clients[id].reply.bytes.extend(pushed);
        }
    }

    fn resume(&mut self, id: ClientId, blocked: &Blocked, reply: &Reply) {
        // One entry of a stream may wake any number of readers. What a pop has taken is never dropped here.
        let pops = blocked.retry.heads().any(|(spec, _)| spec.is(Flags::WRITE));
        let is_affordable = pops || reply.bytes.is_empty() || self.clients.afford(id, reply.bytes.len());
        let client = self.clients.attend(id);
        client.mode.remove(Mode::BLOCKED);
        client.footprint.names -= blocked.cost();
        if is_affordable && !client.mode.contains(Mode::REPLY_OFF) {
            client.reply.bytes.extend_from_slice(&reply.bytes);
        }
        self.waiters.remove(id, client.database, blocked);
        self.choose_events();
    }

    /// Ends a client's wait with an error, or as if it had timed out. Returns whether it was waiting.
    pub(crate) fn unblock(&mut self, id: ClientId, error: Option<CommandError>) -> bool {
        let Some(blocked) = self.clients[id].blocked.take() else { return false };
        let mut reply = Reply::new(self.clients[id].reply.protocol);
        for (spec, _) in blocked.retry.heads() {
            self.stats.count_call(spec, error.as_ref());
            match &error {
                Some(error) if self.clients[id].mode.contains(Mode::ROUTED) && is_passing(error) => {
                    self.clients[id].stop(error, &mut reply)
                }
                Some(error) => reply.error(error),
                None => commands::answer_timeout(self, id, spec.command, &mut reply),
            }
        }
        self.resume(id, &blocked, &reply);
        true
    }

    /// Ends the waits that can no longer succeed here.
    pub(crate) fn redirect_waiters(&mut self) {
        let is_standby = self.gate.serving == Serving::Standby;
        for (_, id) in self.waiters.deadlines.clone() {
            let (client, Some(cluster)) = (&self.clients[id], &self.cluster) else { return };
            let Some(blocked) = &client.blocked else { continue };
            let only_reads =
                blocked.retry.heads().all(|(spec, _)| !spec.is(Flags::WRITE | Flags::MASTER_ONLY));
            let may_stay = (cluster.serves(blocked.slot) && !is_standby)
                || (cluster.mirrors(blocked.slot) && client.profile.accepts_replica_reads && only_reads);
            match blocked.keys.is_empty() {
                true if is_standby => self.unblock(id, None),
                false if !may_stay => self.unblock(id, Some(cluster.redirect(blocked.slot))),
                _ => continue,
            };
        }
    }

    /// Takes a client out of line without an answer.
    pub(crate) fn abandon_wait(&mut self, id: ClientId) {
        if let Some(blocked) = self.clients[id].blocked.take() {
            self.resume(id, &blocked, &Reply::default());
        }
    }

    pub(crate) fn time_out_waiters(&mut self, now: UnixMillis) {
        while let Some(&(_, client)) = self.waiters.deadlines.first().filter(|(end, _)| end.has_passed(now)) {
            self.unblock(client, None);
        }
    }
}
