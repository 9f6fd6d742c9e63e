//! Loading a base and the logs after it, and mending what a crash has left of them.

use std::fs::{File, OpenOptions};

use levee_engine::Engine;
use levee_engine::log::Replayer;

use super::chain::{Chain, Link};
use super::{Progress, snapshot};
use crate::persistence::appender::Appender;
use crate::persistence::error::Context;
use crate::persistence::folder::{self, Generation, Part};
use crate::persistence::log_file::{LogReader, Preamble};
use crate::persistence::{Storage, StorageError};

impl Storage {
    pub(super) fn load_own_log(
        &mut self,
        base: Generation,
        parts: &[(Generation, Part)],
        engine: &mut Engine,
        progress: &mut Progress<'_>,
    ) -> Result<(), StorageError> {
        engine.persistence.base_bytes =
            snapshot::load(&self.folder.path(base, Part::Base), engine, progress)?;
        let replayer = Replayer::new(engine);
        let Chain { earlier, last, strays } =
            Chain::follow(&self.folder, parts, base, |reader| replay(reader, &replayer, engine, progress))?;
        replayer.finish(engine);

        for path in strays.into_iter().rev().map(|(generation, part)| self.folder.path(generation, part)) {
            tracing::warn!("dropping {}, which was begun just before a crash", path.display());
            folder::remove_if_present(&path)?;
        }
        for link in &earlier {
            self.mend(link)?;
        }
        let file = self.mend(&last)?;
        self.folder.remove_before(base)?;
        if engine.config().persistence.keeps_log {
            self.continue_log(file, last.generation, last.reader.preamble.is_none(), engine);
        }
        Ok(())
    }

    /// Cuts off a torn tail, syncs and confirms the rest, and opens the file for appending.
    fn mend(&self, link: &Link) -> Result<File, StorageError> {
        let (path, len) = (link.reader.path(), link.reader.good_len());
        let file = OpenOptions::new().append(true).open(path).doing("open", path)?;
        if link.is_torn {
            tracing::warn!(
                "cutting {} at byte {len}: its last record is torn, as by a crash in mid-write",
                path.display()
            );
            file.set_len(len).doing("cut", path)?;
        }
        file.sync_data().doing("sync", path)?;
        self.folder.confirm_log(link.generation)?;
        Ok(file)
    }

    /// Appends to a log that is all on the disk.
    pub(in crate::persistence) fn continue_log(
        &mut self,
        file: File,
        generation: Generation,
        is_empty: bool,
        engine: &mut Engine,
    ) {
        let effects = &mut engine.store.changes.effects;
        effects.enabled = true;
        self.log = Some(Appender::new(file, generation, effects.position(), is_empty, true));
        (self.next_generation, self.synced) = (generation.next(), effects.head());
    }
}

fn replay(
    reader: &mut LogReader,
    replayer: &Replayer,
    engine: &mut Engine,
    progress: &mut Progress<'_>,
) -> Result<(), StorageError> {
    let (start, effects) = (reader.position().unwrap_or_default(), &mut engine.store.changes.effects);
    if start != effects.position() {
        effects.resume_at(start);
    }
    while let (offset, Some(payload)) = (reader.good_len(), reader.next_record()?) {
        let applied = replayer.apply_record(engine, payload, progress.now());
        engine.store.changes.effects.adopt(payload);
        engine.store.changes.effects.cut(|_| {});
        applied.map_err(|fault| StorageError::unloadable(reader.path(), offset, fault))?;
        progress.advance(reader.good_len() - offset, engine)?;
    }
    engine.persistence.log_bytes += reader.good_len().saturating_sub(Preamble::LEN as u64);
    Ok(())
}
