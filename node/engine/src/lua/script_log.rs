//! Passing the script cache on to replicas, restarts and new shards.

use levee_common::command::ScriptingError;

use super::scripts::{Script, digest};
use super::{Digest, Retention};
use crate::Engine;
use crate::log::StoppedClock;
use crate::replication::Serving;

/// Every snapshot starts with the scripts that are passed on. Any beyond this stay on their node.
const MAX_SHARED_BYTES: usize = 16 << 20;

impl Engine {
    /// A replica's own cache is no part of its shard's history. In a replay, nothing is encoded.
    fn logs_scripts(&self) -> bool {
        self.gate.serving == Serving::Open && !self.gate.is_loading && self.gate.log_fault.is_none()
    }

    /// Logs a script that is new or newly pinned. A replica sees no use of its scripts, so it is told which made way.
    pub(super) fn share_script(&mut self, script: &Script, evicted: Option<Digest>) {
        let fits = self.lua.scripts.shared_bytes + script.source().len() <= MAX_SHARED_BYTES;
        if self.logs_scripts() && (fits || script.is_shared.get() || self.gate.is_replaying()) {
            let words = [b"SCRIPT", verb(script.retention.get()), script.source()];
            let words = Vec::from_iter(words.into_iter().chain(evicted.as_ref().map(|digest| &digest[..])));
            self.store.changes.effects.append(0, &words);
            self.lua.scripts.mark_shared(script);
        }
    }

    /// Caches a script from a snapshot, without logging it.
    pub(crate) fn restore_script(
        &mut self,
        source: &[u8],
        retention: Retention,
    ) -> Result<(), ScriptingError> {
        if !self.lua.scripts.contains(&digest(source)) {
            let (script, _) = self.compile_script(&mut StoppedClock, source, retention)?;
            self.lua.scripts.mark_shared(&script);
        }
        Ok(())
    }

    pub(crate) fn flush_scripts(&mut self) {
        self.lua.scripts.flush();
        if self.logs_scripts() {
            self.store.changes.effects.append(0, &[b"SCRIPT", b"FLUSH"]);
        }
    }
}

pub(crate) fn verb(retention: Retention) -> &'static [u8] {
    match retention {
        Retention::UntilFlushed => b"LOAD",
        Retention::WhileRecent => b"CACHE",
    }
}
