//! Moving slots to another shard: what the source's engine sends, and how the target's takes it in.
//!
//! The stream is made of the log's own records. The target applies each and adds it to its log as it is, which
//! takes it to the disk and the replicas. When the slots change hands is for the node to decide.

mod arrival;
mod export;
mod outbox;
mod pieces;
mod stream_pieces;
mod transit;

use levee_common::command::Flags;
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

pub use self::arrival::Room;
pub(crate) use self::export::Export;
pub use self::export::ExportState;
pub use self::pieces::{Assembly, PieceSink};
pub(crate) use self::stream_pieces::graft_groups;
use crate::context::Call;
use crate::log::record::Kind;
use crate::lua::script_verb;
use crate::rdb::payload;
use crate::store::Store;
use crate::{Engine, cluster};

impl Store {
    /// The export is kept in the log, which shows it each effect.
    fn with_export<R>(&mut self, action: impl FnOnce(&mut Export, &mut Self) -> R) -> Option<R> {
        let mut export = self.changes.effects.export.take()?;
        let result = action(&mut export, self);
        self.changes.effects.export = Some(export);
        Some(result)
    }

    /// Must precede a command while the gate says so. Returns whether the command had better wait.
    #[inline(never)]
    pub(crate) fn ready_export_for(&mut self, database: usize, call: Call<'_>) -> bool {
        match cluster::slot_of(call.placement, database) {
            Ok(Some(slot)) if call.spec.is(Flags::WRITE | Flags::MAY_REPLICATE) => {
                self.with_export(|export, store| export.ready_for(database, slot, call, store)) == Some(true)
            }
            // It may write to any slot.
            Ok(None) if call.spec.is(Flags::MAY_REPLICATE) && !call.spec.keys.is_empty() => {
                self.changes.effects.export.as_ref().is_some_and(|export| export.is_overfull)
            }
            _ => false,
        }
    }
}

impl Engine {
    /// Starts the stream of these slots' keys. A shard's first slots bring it the functions and scripts too.
    /// The log must just have been cut.
    pub fn begin_export(&mut self, slots: &SlotSet, carries_code: bool) {
        self.store.changes.effects.enable();
        let mut export = Box::new(Export::new(slots, carries_code, &self.store));
        for (source, retention) in self.lua.scripts.shared().filter(|_| carries_code) {
            export.outbox.tail().command(0, &[b"SCRIPT", script_verb(retention), source]);
        }
        self.store.changes.effects.export = Some(export);
        self.tend_export();
    }

    pub fn end_export(&mut self) {
        self.store.changes.effects.export = None;
        self.adjust_gate(|gate| gate.is_exporting = false);
        self.release_held();
    }

    pub fn export_state(&self) -> Option<ExportState> {
        self.store.changes.effects.export.as_ref().map(|export| export.state(&self.store))
    }

    /// Adds some tens of microseconds' worth of keys to the stream, and returns their length there.
    pub fn step_export(&mut self) -> usize {
        let Some((bytes, has_released)) = self.store.with_export(|export, store| export.step(store)) else {
            return 0;
        };
        if has_released {
            self.release_held();
        }
        bytes
    }

    /// Holds back the slots' writers while the stream is too long. Call it each turn, before taking records.
    pub fn tend_export(&mut self) {
        let Some(mut export) = self.store.changes.effects.export.take() else { return };
        if std::mem::take(&mut export.lacks_libraries) {
            let libraries = payload::of_libraries(self.library_sources());
            export.outbox.tail().command(0, &[&b"FUNCTION"[..], b"RESTORE", &libraries, b"FLUSH"]);
        }
        let (was_overfull, is_watching) = (export.is_overfull, export.review());
        if was_overfull && !export.is_overfull {
            self.release_held();
        }
        self.store.changes.effects.export = Some(export);
        if self.gate.is_exporting != is_watching {
            self.adjust_gate(|gate| gate.is_exporting = is_watching);
        }
    }

    /// The next record of the stream, with room for its header.
    pub fn take_exported(&mut self) -> Option<Vec<u8>> {
        self.store.changes.effects.export.as_mut()?.outbox.take()
    }

    /// Only for decisions that have settled: the target would commit other shards on the strength of its copies.
    pub fn send_decisions(&mut self, slots: &SlotSet) {
        let decisions = self.export_decisions(|slot| slots.contains(slot));
        if !decisions.is_empty() {
            self.store.with_export(|export, _| export.outbox.record(&decisions));
        }
    }

    /// Puts a mark of the node's in the stream, after the last fencing token.
    pub fn mark_export(&mut self, mark: &[u8]) {
        self.tend_export();
        self.store.with_export(|export, store| {
            export.outbox.tail().encoder(Kind::Keys).last_fence(store.last_fence);
            export.outbox.record(mark);
        });
    }

    /// What a client has begun in slots that have left would be left waiting, or believing that nothing changes.
    pub(crate) fn part_with(&mut self, is_lost: impl Fn(Slot) -> bool) {
        self.unsubscribe_from_slots(&is_lost);
        self.forget_loads(|load| is_lost(load.slot));
        self.spoil_watches(is_lost);
        self.invalidate_all();
    }
}
