//! `maxmemory`: making room below it, and refusing whatever may take more memory once there is none.
//!
//! Writers pay for the room that they take, a short step at a time. One whose step was not enough gives up its turn,
//! so memory stays bounded however fast clients write, and readers never wait for long.

use levee_common::command::{Command, CommandError, Flags, Spec, TransactionCommand, TxnCommand};
use levee_common::slot::Slot;

use crate::client::Mode;
use crate::cluster::Cluster;
use crate::log::Settlement;
use crate::store::{Store, Warden};
use crate::structures::{heap, reclaim};
use crate::{Backlog, ClientId, Engine, Host};

/// A limit that no key fits in refuses the first key too.
const SMALLEST_KEY: usize = 8;
/// Eviction goes this far below the limit, so that it runs in batches and most writes take the short path.
const MAX_HEADROOM: usize = 4096;
/// Holes and spare memory are each let be until they exceed this part of the limit, and so many bytes.
const HOLE_PARTS: usize = 40;
const SPARE_PARTS: usize = 128;
const PETTY_BYTES: usize = 1 << 20;
/// Beyond that, the heap is compacted once for each such part of the limit that holes grow by.
const PARTS_PER_PASS: f64 = 32.0;
/// Writers wait some tens of milliseconds at most. Any more is left to the background.
const MAX_STEPS_OWED: f64 = 2048.0;
/// While all that could be evicted is in held slots, writes may pass the limit by this part of it. A hold can be stuck.
const OVERDRAFT_PARTS: usize = 32;

#[derive(Default)]
pub(crate) struct MemoryLimit {
    /// From this use on, commands that may take memory leave the short path.
    alarm: usize,
    /// What writers must keep to. It is the limit, except while a surplus that they did not cause is worked off.
    ceiling: usize,
    /// The holes beyond what is tolerated, for which compaction has been owed.
    holes_charged: usize,
    compaction_steps_owed: f64,
}

/// Whether a command may take memory, or run others that do.
#[inline(always)]
pub(crate) fn may_take_memory(spec: &Spec) -> bool {
    spec.is(Flags::DENYOOM | Flags::MAY_REPLICATE)
        || matches!(spec.command, EXEC | Command::Txn(TxnCommand::Prepare | TxnCommand::Decide))
}

const EXEC: Command = Command::Transaction(TransactionCommand::Exec);

impl Engine {
    #[inline(always)]
    pub(crate) fn is_short_of_memory(&self) -> bool {
        heap::used() >= self.memory.alarm
    }

    /// Follows a change of the settings, or of whether this node may evict.
    pub(crate) fn reset_memory_limit(&mut self) {
        self.memory.ceiling = self.config.memory.limit.max(heap::used());
        // The holes that are there already are no writer's doing.
        (self.memory.holes_charged, self.memory.compaction_steps_owed) = (usize::MAX, 0.0);
        self.set_alarm();
    }

    fn set_alarm(&mut self) {
        self.memory.alarm = match self.config.memory.limit {
            0 => usize::MAX,
            // The gate is closed to all but a replay, which is never refused.
            _ if !self.store.removes_expired => usize::MAX,
            limit if limit < SMALLEST_KEY || self.is_untidy() => 0,
            limit => limit + 1,
        };
    }

    /// Does a step of the work that a writer owes. Returns whether it may go on.
    pub(crate) fn make_room(&mut self) -> bool {
        let ceiling = if self.store.may_evict() { self.memory.ceiling } else { self.config.memory.limit };
        self.gate.stops_time() || !self.relieve(ceiling)
    }

    /// Ends a run, so that what it has added shows in no later reading.
    #[inline]
    pub(crate) fn review_memory(&mut self, host: &mut dyn Host) {
        if self.config.memory.limit > 0 {
            self.charge_for_holes();
        }
        if self.is_short_of_memory() && !self.gate.stops_time() {
            self.relieve(self.config.memory.limit);
            self.serve_waiters(host);
        }
    }

    pub(crate) fn maintain_memory(&mut self) -> Backlog {
        let (limit, usage) = (self.config.memory.limit, heap::usage());
        let has_more = limit > 0 && self.relieve(limit)
            || usage.spare > usage.used / 8 + 8 * PETTY_BYTES && heap::shed();
        if has_more { Backlog::Heavy } else { Backlog::None }
    }

    /// Does a step towards using no more than `ceiling`, with little resident beyond. Returns whether more are due.
    fn relieve(&mut self, ceiling: usize) -> bool {
        if heap::used() > ceiling && !reclaim::step() && self.store.may_evict() {
            self.evict_some(ceiling);
        }
        self.memory.ceiling = self.memory.ceiling.min(heap::used()).max(self.config.memory.limit);
        if self.has_excess_spare() {
            for _ in 0..8 {
                heap::shed();
            }
        } else if self.memory.compaction_steps_owed >= 1.0 {
            self.store.compact_some();
            self.memory.compaction_steps_owed -= 1.0;
        }
        self.set_alarm();
        self.is_untidy() || heap::used() > ceiling && (reclaim::waiting() > 0 || self.store.may_evict())
    }

    fn evict_some(&mut self, ceiling: usize) {
        let (limit, ghost_bytes) = (self.config.memory.limit, self.store.ghost_bytes());
        let mut warden = SlotWarden { cluster: self.cluster.as_ref(), settlement: &mut self.settlement };
        self.store.evict_some(ceiling - (limit / 512).min(MAX_HEADROOM), &mut warden);
        // The ghosts' table comes all at once, and is no writer's doing.
        self.memory.ceiling += self.store.ghost_bytes().saturating_sub(ghost_bytes);
        self.announce_changes(|| None);
    }

    fn is_untidy(&self) -> bool {
        self.memory.compaction_steps_owed >= 1.0 || self.has_excess_spare()
    }

    fn has_excess_spare(&self) -> bool {
        let (limit, usage) = (self.config.memory.limit, heap::usage());
        usage.reserved > limit + limit / HOLE_PARTS && usage.spare > limit / SPARE_PARTS + 2 * PETTY_BYTES
    }

    /// When sizes shift, what is freed leaves holes that nothing new fits, as fast as clients write. Only a rise is
    /// charged for, so holes that cannot be closed cost no time, and neither does a page that comes and goes.
    #[inline]
    fn charge_for_holes(&mut self) {
        let (limit, usage) = (self.config.memory.limit, heap::usage());
        let tolerated = limit.max(usage.used) + limit / HOLE_PARTS + PETTY_BYTES;
        let excess = (usage.used + usage.holes).saturating_sub(tolerated);
        let rise = excess.saturating_sub(self.memory.holes_charged);
        self.memory.holes_charged = self.memory.holes_charged.clamp(excess, excess + PETTY_BYTES / 4);
        if rise > 0 && self.memory.ceiling == limit {
            let (pass, owed) = (self.store.compaction_steps() as f64, &mut self.memory.compaction_steps_owed);
            *owed =
                (*owed + pass * PARTS_PER_PASS * rise as f64 / limit as f64).min(pass).min(MAX_STEPS_OWED);
        }
        self.set_alarm();
    }

    /// What the log holds was accepted once, so a replay has no limit. Nor has a committed part.
    #[inline]
    pub(crate) fn check_memory(&self) -> Result<(), CommandError> {
        let limit = self.config.memory.limit;
        let is_full = || limit > 0 && heap::used().max(SMALLEST_KEY) > limit;
        while is_full()
            && !self.gate.is_replaying()
            && self.holds.committing.is_none()
            && !self.store.may_evict()
            && !(self.store.may_evict_soon() && heap::used() <= limit + limit / OVERDRAFT_PARTS + PETTY_BYTES)
        {
            // A script that has just deleted a big value expects to have its room.
            if !reclaim::step() {
                return Err(CommandError::OutOfMemory);
            }
        }
        Ok(())
    }

    /// The most that a command should take at once, if it knows beforehand how much it needs.
    pub(crate) fn room_for_value(&self) -> usize {
        match self.config.memory {
            _ if self.config.memory.limit == 0 || self.gate.is_replaying() => usize::MAX,
            // Other keys can make way, but a value that would displace most of them is a mistake.
            memory if self.store.may_evict() => {
                memory.limit.saturating_sub(heap::used()).max(memory.limit / 2)
            }
            memory => memory.limit.saturating_sub(heap::used()),
        }
    }

    /// A transaction is judged before it starts, as it must run whole.
    pub(crate) fn memory_refusal(&self, client: ClientId, spec: &Spec) -> Option<CommandError> {
        // A router must be able to bring its clients' subscriptions to a new master.
        let is_exempt = spec.is(Flags::PUBSUB) && self.clients[client].mode.contains(Mode::ROUTED);
        let grows = spec.is(Flags::DENYOOM) && !is_exempt
            || spec.command == EXEC && self.clients[client].transaction.has(Flags::DENYOOM);
        if grows { self.check_memory().err() } else { None }
    }
}

/// Keeps eviction to the slots that this node serves, so that keys on their way in or out are left alone.
struct SlotWarden<'a> {
    cluster: Option<&'a Cluster>,
    settlement: &'a mut Settlement,
}

impl SlotWarden<'_> {
    #[inline(always)]
    fn slot(&self, database: usize, slot: Slot) -> Slot {
        if database == 0 || self.cluster.is_none() { slot } else { Slot::of_database(database as u32) }
    }
}

impl Warden for SlotWarden<'_> {
    #[inline(always)]
    fn permits(&self, database: usize, slot: Slot) -> bool {
        self.cluster.is_none_or(|cluster| cluster.serves(self.slot(database, slot)))
    }

    /// A miss that the eviction causes waits for the log like any other read, or a failover could take it back.
    #[inline]
    fn note_eviction(&mut self, store: &Store, database: usize, slot: Slot) {
        self.settlement.note_write(self.slot(database, slot), store.changes.effects.head());
    }
}
