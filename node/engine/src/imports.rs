//! The imports that are filling this shard, and the last batch of each that has run.
//!
//! The log and snapshots carry this, so a batch that is sent again after a failover does not run twice. While there is
//! any, no key is removed for having expired: the source may have extended it, in a write that has yet to arrive.

use std::collections::BTreeMap;

use levee_common::command::ImportError;

use crate::{Engine, UnixMillis};

const MAX_IMPORTS: usize = 4096;
/// An import that has died must not keep expired keys for ever.
const SILENCE_LIMIT_SECONDS: u64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ImportId(pub i64);

#[derive(Debug, Default)]
pub(crate) struct Imports(BTreeMap<ImportId, Import>);

#[derive(Debug, Default)]
struct Import {
    last_batch: i64,
    /// By this master's clock, so that a new one waits for as long again.
    silent_since: Option<UnixMillis>,
}

impl Imports {
    pub fn last_batch(&self, id: ImportId) -> Option<i64> {
        self.0.get(&id).map(|import| import.last_batch)
    }

    /// For a snapshot: `id: i64 | last batch: i64` for each.
    pub fn image(&self) -> Vec<u8> {
        self.0.iter().flat_map(|(id, import)| [id.0, import.last_batch]).flat_map(i64::to_le_bytes).collect()
    }
}

impl Engine {
    /// The number never falls, as a request may arrive late.
    pub(crate) fn mark_import(&mut self, id: ImportId, batch: i64) -> Result<(), ImportError> {
        if self.imports.0.len() >= MAX_IMPORTS && self.imports.last_batch(id).is_none() {
            return Err(ImportError::TooMany);
        }
        let import = self.imports.0.entry(id).or_default();
        *import = Import { last_batch: import.last_batch.max(batch), silent_since: None };
        self.heed_imports();
        Ok(())
    }

    pub(crate) fn end_import(&mut self, id: ImportId) {
        if self.imports.0.remove(&id).is_some() {
            self.store.changes.effects.append(0, &[b"IMPORT", b"END", id.0.to_string().as_bytes()]);
            self.heed_imports();
        }
    }

    /// Replaces them, unlogged, with those of an [image](Imports::image).
    pub(crate) fn restore_imports(&mut self, image: &[u8]) {
        let pairs = image
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .take(MAX_IMPORTS)
            .map(|pair| pair.map(i64::from_le_bytes));
        self.imports.0 =
            pairs.map(|[id, last_batch]| (ImportId(id), Import { last_batch, silent_since: None })).collect();
        self.heed_imports();
    }

    pub(crate) fn end_silent_imports(&mut self, now: UnixMillis) {
        let (is_master, mut silent) = (self.store.removes_expired, Vec::new());
        for (&id, import) in &mut self.imports.0 {
            import.silent_since = is_master.then(|| import.silent_since.unwrap_or(now));
            silent.extend(
                import
                    .silent_since
                    .filter(|&since| now.seconds_since(since) >= SILENCE_LIMIT_SECONDS)
                    .map(|_| id),
            );
        }
        silent.into_iter().for_each(|id| self.end_import(id));
    }

    /// A replay has a gate of its own. The real one is adjusted before the node serves again.
    fn heed_imports(&mut self) {
        let keeps_expired = !self.imports.0.is_empty();
        if std::mem::replace(&mut self.store.keeps_expired, keeps_expired) != keeps_expired
            && !self.gate.is_replaying()
        {
            self.adjust_gate(|_| {});
        }
    }
}
