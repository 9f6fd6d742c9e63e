//! What holds back or refuses the commands of all clients: `CLIENT PAUSE`, a script that runs long, loading,
//! a failing disk, a snapshot, or not being a master at present.

use std::mem;

use levee_common::clients::Paused;
use levee_common::command::{
    Command, CommandError, Flags, PersistenceError, ScriptingCommand, ServerError, Spec, TransactionCommand,
};

use super::{Client, Mode, Serial};
use crate::context::Call;
use crate::holds::{ROUTED_PATIENCE_MS, Turn};
use crate::replication::Serving;
use crate::{ClientId, Engine, UnixMillis};

const EXEC: Command = Command::Transaction(TransactionCommand::Exec);
const WRITES: Flags = Flags::WRITE.union(Flags::MAY_REPLICATE);

/// Change it through [`Engine::adjust_gate`].
#[derive(Debug, Default)]
pub struct Gate {
    pause: Option<(Paused, UnixMillis)>,
    /// Asked for in the running transaction, whose writes still need expired keys to be removed.
    pub pauses_to_come: Vec<(Paused, UnixMillis)>,
    /// The answer to most commands while a script is serving them from the middle of its run.
    pub busy: Option<CommandError>,
    pub is_loading: bool,
    pub log_fault: Option<CommandError>,
    /// Why the settings forbid clients to write.
    write_bar: Option<CommandError>,
    pub serving: Serving,
    /// The answer to every write, which follows from those three.
    pub write_refusal: Option<CommandError>,
    pub is_walking: bool,
    /// Slots are being sent to another shard, and that needs to see commands before they run.
    pub is_exporting: bool,
    /// Writes wait, because what they leave behind is not being taken away fast enough.
    pub is_congested: bool,
    /// The same, on account of a replica.
    pub is_outrunning: bool,
    is_replaying: bool,
    /// Whether any of the above applies, worked out once for the sake of the usual request.
    is_closed: bool,
    /// These may have disconnected since.
    held: Vec<Serial>,
    /// When the first of them runs out of patience.
    review_at: Option<UnixMillis>,
}

impl Gate {
    pub fn for_replay() -> Self {
        Self { is_replaying: true, ..Self::default() }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closed
    }

    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.is_replaying
    }

    /// A script that is serving others goes on afterwards, and a replay has no present.
    #[inline]
    pub fn stops_time(&self) -> bool {
        self.busy.is_some() || self.is_replaying
    }

    fn forbids_writes(&self) -> bool {
        self.pause.is_some() || self.is_loading || self.log_fault.is_some() || self.serving == Serving::Paused
    }

    /// Whether blocked clients must stay blocked, even if their keys have changed. On standby, all are readers.
    pub fn holds_writes(&self) -> bool {
        self.forbids_writes() || self.stops_time()
    }

    pub fn next_review(&self) -> UnixMillis {
        self.review_at.unwrap_or(UnixMillis::NEVER)
    }

    pub fn pause_end(&self) -> UnixMillis {
        self.pause.map_or(UnixMillis::NEVER, |(_, end)| end)
    }

    fn holds(&self, client: &Client, spec: &Spec) -> bool {
        match self.pause {
            Some((Paused::All, _)) => true,
            _ if self.serving == Serving::Paused && uses_data(spec) => true,
            pause => {
                (pause.is_some() || self.is_congested || self.is_outrunning) && does(client, spec, WRITES)
            }
        }
    }
}

pub(crate) fn uses_data(spec: &Spec) -> bool {
    use ScriptingCommand::{ScriptCache, ScriptFlush, ScriptLoad};
    !spec.keys.is_empty()
        || spec.is(Flags::WRITE | Flags::READONLY)
        || matches!(spec.command, EXEC | Command::Scripting(ScriptCache | ScriptFlush | ScriptLoad))
}

/// Whether a command has one of the flags, or runs one that has.
pub(crate) fn does(client: &Client, spec: &Spec, flags: Flags) -> bool {
    spec.is(flags) || (spec.command == EXEC && client.transaction.has(flags))
}

impl Engine {
    pub(crate) fn adjust_gate(&mut self, adjust: impl FnOnce(&mut Gate)) {
        let gate = &mut self.gate;
        adjust(gate);
        let is_standby = gate.serving == Serving::Standby;
        let standby = is_standby.then_some(CommandError::ReadOnly);
        gate.write_refusal = standby.or_else(|| gate.log_fault.clone()).or_else(|| gate.write_bar.clone());
        let could_evict =
            mem::replace(&mut self.store.removes_expired, !gate.forbids_writes() && !is_standby);
        gate.is_closed = !self.store.removes_expired || gate.busy.is_some() || gate.is_walking;
        gate.is_closed |= gate.is_congested || gate.is_outrunning || gate.write_bar.is_some();
        gate.is_closed |= !self.holds.is_idle() || gate.is_exporting || self.store.keeps_expired;
        self.store.reconsider_eviction();
        if self.store.removes_expired != could_evict {
            self.reset_memory_limit();
        }
    }

    /// Applies `stop-writes-on-bgsave-error` and `min-replicas-to-write`.
    pub(crate) fn review_write_bar(&mut self) {
        let view = self.cluster.as_ref().and_then(|cluster| cluster.view.as_ref());
        let shard = view.and_then(|(me, topology)| topology.shard_of(*me));
        let (disk, in_sync) = (&self.config.persistence, shard.map_or(0, |(_, shard)| shard.in_sync.len()));
        let needs_saves = disk.failed_save_stops_writes && !disk.save_rules().is_empty();
        let bar = match self.persistence.saves_are_failing && needs_saves {
            true => Some(PersistenceError::SavesFailing.into()),
            false => (in_sync < self.config.min_replicas).then(|| ServerError::NoReplicas.into()),
        };
        if bar != self.gate.write_bar {
            self.adjust_gate(|gate| gate.write_bar = bar);
        }
    }

    pub(crate) fn refusal(&self, id: ClientId, call: Call<'_>) -> Option<CommandError> {
        let (gate, spec) = (&self.gate, call.spec);
        match &gate.busy {
            Some(busy) if !spec.is(Flags::ALLOW_BUSY) => Some(busy.clone()),
            _ if gate.is_loading && !spec.is(Flags::LOADING) => {
                // A former master that is taking a full copy may still have clients who think the slots are its own.
                let redirection =
                    self.standby_refusal(id, call).filter(|it| matches!(it, CommandError::Moved(..)));
                redirection.or(Some(CommandError::Loading))
            }
            _ if gate.serving == Serving::Standby
                && let Some(refusal) = self.standby_refusal(id, call) =>
            {
                Some(refusal)
            }
            _ => gate.write_refusal.as_ref().filter(|_| does(&self.clients[id], spec, Flags::WRITE)).cloned(),
        }
    }

    /// Has every held command try again.
    pub(crate) fn release_held(&mut self) {
        self.gate.review_at = None;
        for serial in mem::take(&mut self.gate.held) {
            if let Some(client) = self.clients.find(serial) {
                self.clients.attend(client).mode.remove(Mode::PAUSED);
            }
        }
    }

    /// A pause that is already on can only become stricter and longer.
    pub(crate) fn pause(&mut self, paused: Paused, end: UnixMillis) {
        let (old_paused, old_end) = self.gate.pause.unwrap_or((paused, end));
        self.adjust_gate(|gate| gate.pause = Some((paused.max(old_paused), end.max(old_end))));
    }

    pub(crate) fn unpause(&mut self) {
        self.adjust_gate(|gate| (gate.pause, gate.pauses_to_come) = (None, Vec::new()));
        self.release_held();
    }

    /// Suspends a client if its next command has to wait.
    pub(crate) fn hold_if_needed(&mut self, id: ClientId, call: Call<'_>) -> Turn {
        let is_walking = (self.gate.is_walking || self.gate.is_exporting) && self.gate.busy.is_none();
        let turn = match self.gate.holds(&self.clients[id], call.spec) && !self.passes_as_reader(id, call) {
            true => Turn::Later,
            false if is_walking => self.await_walk(id, call),
            false => Turn::Now,
        };
        if turn == Turn::Later {
            self.clients[id].mode.insert(Mode::PAUSED);
            self.gate.held.push(self.clients[id].serial);
        }
        turn
    }

    /// On a router's connection, others' requests wait behind this one. A transaction's steps have their own.
    fn await_walk(&mut self, id: ClientId, call: Call<'_>) -> Turn {
        let (disturbs, now) = (self.disturbs_walk(id, call), self.store.now());
        let client = &mut self.clients[id];
        let patience_end = client.patience_end.take().unwrap_or(UnixMillis(now.0 + ROUTED_PATIENCE_MS));
        match client.mode.contains(Mode::ROUTED) && !matches!(call.spec.command, Command::Txn(_)) {
            _ if !disturbs => Turn::Now,
            false => Turn::Later,
            true if patience_end.has_passed(now) => Turn::TryAgain,
            true => {
                client.patience_end = Some(patience_end);
                self.gate.review_at = Some(self.gate.next_review().min(patience_end));
                Turn::Later
            }
        }
    }

    /// Whether all that looks like a write in a request is scripts that have declared `no-writes`.
    fn passes_as_reader(&self, id: ClientId, call: Call<'_>) -> bool {
        let reads = |call: Call<'_>| !call.spec.is(WRITES) || self.runs_reading_script(call);
        let holds_reads =
            matches!(self.gate.pause, Some((Paused::All, _))) || self.gate.serving == Serving::Paused;
        let mut passes = !holds_reads && reads(call);
        if call.spec.command == EXEC {
            self.clients[id].transaction.queue.for_each(|call| passes &= reads(call));
        }
        passes
    }

    /// Whether a command would alter a big value that a walk still needs, which would mean copying it.
    fn disturbs_walk(&mut self, id: ClientId, call: Call<'_>) -> bool {
        if let Command::Txn(step) = call.spec.command {
            return self.step_disturbs_walk(step, call.request);
        }
        let (client, mut disturbs) = (&self.clients[id], false);
        let mut check = |call: Call<'_>| {
            disturbs |= self.gate.is_exporting && self.store.ready_export_for(client.database, call);
            disturbs |= self.store.is_needed_by_walk(client.database, call.spec, call.request);
        };
        match client.mode.contains(Mode::QUEUING) {
            false => check(call),
            true if call.spec.command == EXEC => client.transaction.queue.for_each(check),
            true => {}
        }
        disturbs
    }
}
