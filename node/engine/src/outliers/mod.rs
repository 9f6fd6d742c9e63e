//! The keys that are used most and those that take most memory. Both are tracked all the time, in fixed room.
//!
//! They learn from the calls that are sampled for their time anyway, so other calls pay nothing for them.

mod big;
mod hot;

use levee_common::command::Command;
use levee_common::slot::Slot;

pub(crate) use self::big::BigKeys;
pub(crate) use self::hot::HotKeys;
use crate::Engine;
use crate::context::Call;

/// How many of each are kept.
pub(crate) const KEPT: usize = 128;
/// A longer key is not copied, and so never listed.
const MAX_KEY_LEN: usize = 4096;

impl Engine {
    /// Takes a call that has just run to stand for `calls` like it.
    #[cold]
    pub(crate) fn note_sampled_call(&mut self, call: Call<'_>, database: usize, slot: Slot, calls: u64) {
        // A script's own commands are sampled too.
        if call.spec.keys.is_empty() || matches!(call.spec.command, Command::Scripting(_)) {
            return;
        }
        let keys = || call.spec.keys_of(call.request);
        let count = keys().count();
        let Some(key) =
            keys().nth(self.store.random.usize(..count.max(1))).filter(|key| key.len() <= MAX_KEY_LEN)
        else {
            return;
        };
        self.hot_keys.note(database, key, (calls * count as u64) as f64);
        if let Some(entry) = self.store.peek_in(database, slot, key) {
            self.big_keys.note(database, entry);
        }
    }
}
