//! The engine's side of keeping data: what commands ask of the node, and what the node tells them.

use std::collections::VecDeque;
use std::fmt::Display;
use std::mem;

use levee_common::command::{CommandError, PersistenceError};
use levee_common::handshake::{LEVEE_VERSION, REDIS_VERSION};

use crate::client::{Client, Mode, Serial};
use crate::log::{Dependency, LogOffset};
use crate::lua::Retention;
use crate::rdb::{Encoder, Memo};
use crate::replication::Serving;
use crate::store::{Backlog, KeyspaceStats, WalkStep};
use crate::{ClientId, Engine, Host, UnixMillis};

/// The node keeps this up to date, apart from the wishes, which commands set and the node clears.
#[derive(Debug, Default)]
pub struct Persistence {
    pub loading: Option<Loading>,
    pub keys_loaded: usize,
    pub saves: Series,
    pub rewrites: Series,
    /// The keyspace's count of changes when the last good save began.
    pub changes_saved: u64,
    /// Up to here the log is on the disk. `None` while a restart would not load it.
    pub synced: Option<LogOffset>,
    /// Someone waits for `synced` to reach the log's head.
    pub sync_is_wanted: bool,
    pub log_is_failing: bool,
    pub saves_are_failing: bool,
    pub base_bytes: u64,
    pub log_bytes: u64,
    /// Those of the log that are keys from another shard, which a rewrite would make no shorter.
    pub arrived_bytes: u64,
    pub(crate) errands: VecDeque<(Asker, Errand)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Loading {
    pub started_at: UnixMillis,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
}

/// The snapshots of one kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Series {
    pub is_wanted: bool,
    pub running_since: Option<UnixMillis>,
    pub completed: u64,
    pub last_completed_at: UnixMillis,
    pub last_seconds: Option<u64>,
    pub last_failed_at: Option<UnixMillis>,
}

/// Something that a client waits for the node to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    Save,
    /// Send a snapshot down the connection, and close it.
    Download,
    Shutdown(Shutdown),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shutdown {
    /// `None` leaves it to the `save` setting.
    pub saves: Option<bool>,
    /// Whether to stop even if data would be lost.
    pub is_forced: bool,
    /// Whether a member stops without first leaving its shard to the other copies.
    pub is_hasty: bool,
}

/// A client that waits for an errand, if it is still there.
#[derive(Clone, Copy, Debug)]
pub struct Asker(Serial);

impl Engine {
    pub(crate) fn send_on_errand(&mut self, id: ClientId, errand: Errand) {
        let asker = self.suspend(id);
        self.persistence.errands.push_back((asker, errand));
    }

    /// Has a client wait until it is [answered](Self::answer).
    pub(crate) fn suspend(&mut self, id: ClientId) -> Asker {
        self.clients[id].mode.insert(Mode::AWAITING);
        Asker(self.clients[id].serial)
    }

    pub fn next_errand(&mut self) -> Option<(Asker, Errand)> {
        self.persistence.errands.pop_front()
    }

    /// The first shutdown that is asked for, ahead of any other errand.
    pub fn take_shutdown(&mut self) -> Option<(Asker, Shutdown)> {
        let errands = &mut self.persistence.errands;
        let (index, how) = errands.iter().enumerate().find_map(|(index, (_, errand))| match errand {
            Errand::Shutdown(how) => Some((index, *how)),
            _ => None,
        })?;
        errands.remove(index).map(|(asker, _)| (asker, how))
    }

    pub fn client_of(&self, asker: Asker) -> Option<ClientId> {
        self.clients.find(asker.0)
    }

    pub fn answer(&mut self, asker: Asker, outcome: Result<(), impl Display>) {
        let Some(id) = self.client_of(asker) else { return };
        let Some(reply) = self.clients.attend(id).end_errand() else { return };
        match outcome {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error),
        }
    }

    /// Refuses most commands until [`end_loading`](Self::end_loading).
    pub fn begin_loading(&mut self, total_bytes: u64) {
        self.persistence.loading =
            Some(Loading { started_at: self.store.now(), total_bytes, loaded_bytes: 0 });
        self.adjust_gate(|gate| gate.is_loading = true);
    }

    /// Does a step of removing expired keys, which loading otherwise leaves alone.
    pub fn expire_while_loading(&mut self, now: UnixMillis) -> Backlog {
        self.store.set_time(now);
        if self.store.keeps_expired { Backlog::None } else { self.store.expire_some() }
    }

    pub fn end_loading(&mut self) {
        self.persistence.loading = None;
        self.persistence.keys_loaded = self.store.key_count();
        self.forget_calls();
        self.store.changes.stats = KeyspaceStats::default();
        self.adjust_gate(|gate| gate.is_loading = false);
    }

    /// Refuses writes, because the log cannot be kept for this reason; or with `None` accepts them again.
    pub fn set_log_fault(&mut self, cause: Option<String>) {
        self.persistence.log_is_failing = cause.is_some();
        let refusal = cause.map(|cause| CommandError::from(PersistenceError::LogFailing(cause.into())));
        self.adjust_gate(|gate| gate.log_fault = refusal);
    }

    pub fn set_saves_failing(&mut self, are_failing: bool) {
        self.persistence.saves_are_failing = are_failing;
        self.review_write_bar();
    }

    /// Whether a script is serving others, and so has logged only part of what it does.
    pub fn is_mid_script(&self) -> bool {
        self.gate.busy.is_some()
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.gate.is_congested
    }

    /// Makes writes wait, or lets them go on.
    pub fn set_congested(&mut self, is_congested: bool) {
        if self.gate.is_congested != is_congested {
            self.adjust_gate(|gate| gate.is_congested = is_congested);
            self.release_held();
        }
    }

    /// Notes that the log is safe up to `offset`.
    #[inline]
    pub fn settle(&mut self, offset: LogOffset) {
        self.settlement.settled = offset;
    }

    #[inline]
    pub fn settled(&self) -> LogOffset {
        self.settlement.settled
    }

    /// Notes that the log is on the disk up to `offset`, and answers those who waited for that.
    pub fn note_synced(&mut self, offset: Option<LogOffset>, host: &mut dyn Host) {
        self.persistence.synced = offset;
        self.retry_keyless_waits(host);
    }

    /// What the output that a client has been given since the last call rests on.
    #[inline]
    pub fn take_dependency(&mut self, id: ClientId) -> Dependency {
        let client = &mut self.clients[id];
        // What others' commands gave it could reflect any key.
        let was_given = mem::take(&mut client.was_attended) && self.gate.serving != Serving::Standby;
        let offset = if was_given { self.store.changes.effects.head() } else { client.dependency.offset };
        Dependency { offset, acknowledges: mem::take(&mut client.dependency.acknowledges) }
    }

    /// Closes the clients whose output is still withheld here, and rests on log that has not settled.
    pub fn kill_unsettled_subscribers(&mut self) {
        let is_unsettled = |client: &Client| {
            client.mode.contains(Mode::WITHHELD) && client.dependency.offset > self.settled()
        };
        let unsettled =
            Vec::from_iter(self.clients.iter().filter(|(_, client)| is_unsettled(client)).map(|(id, _)| id));
        unsettled.into_iter().for_each(|id| self.kill(id));
    }

    /// Starts a snapshot of this moment. The log must just have been cut.
    pub fn begin_snapshot(&mut self) {
        let mut output = Encoder::default();
        output.note("redis-ver", REDIS_VERSION);
        output.note("levee-ver", LEVEE_VERSION);
        output.note("ctime", (self.store.now().0 / 1000).to_string());
        self.library_sources().for_each(|source| output.function(source));
        for (source, retention) in self.lua.scripts.shared() {
            let is_loaded = retention == Retention::UntilFlushed;
            output.memo(if is_loaded { Memo::LoadedScript } else { Memo::RecentScript }, source);
        }
        let transactions = self.ledger_image();
        if !transactions.is_empty() {
            output.memo(Memo::Transactions, &transactions);
        }
        if self.store.keeps_expired {
            output.memo(Memo::Imports, &self.imports.image());
        }
        self.store.begin_walk(output);
        self.adjust_gate(|gate| gate.is_walking = true);
    }

    /// Does a step of the snapshot. Returns whether it has finished.
    pub fn step_snapshot(&mut self) -> bool {
        let step = self.store.step_walk();
        if step != WalkStep::Advanced {
            self.release_held();
        }
        step == WalkStep::Finished
    }

    /// Drops the snapshot, which must still be stepped until it has finished.
    pub fn abandon_snapshot(&mut self) {
        self.store.abandon_image();
        self.release_held();
    }

    /// Returns the last bytes of a finished snapshot, unless it was abandoned.
    pub fn end_snapshot(&mut self) -> Option<Encoder> {
        self.adjust_gate(|gate| gate.is_walking = false);
        self.store.end_walk()
    }
}
