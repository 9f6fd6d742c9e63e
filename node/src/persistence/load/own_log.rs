//! Loading a base and the logs after it, and mending what a crash has left of them.

use std::fs::{File, OpenOptions};
use std::path::PathBuf;

use levee_engine::Engine;
use levee_engine::log::Replayer;

use super::{Progress, snapshot};
use crate::persistence::appender::Appender;
use crate::persistence::error::Context;
use crate::persistence::folder::{self, Generation, Part};
use crate::persistence::log_file::{LogReader, Tail};
use crate::persistence::{Storage, StorageError};

/// A log that has been read to its last good record.
struct Replayed {
    generation: Generation,
    path: PathBuf,
    reader: LogReader,
    tail: Tail,
}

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
        let logs: Vec<_> =
            parts.iter().filter(|&&(generation, part)| generation >= base && part != Part::Base).collect();
        let (replayer, mut replayed) = (Replayer::new(engine), Vec::<Replayed>::new());
        for (index, &&(generation, part)) in logs.iter().enumerate() {
            let path = self.folder.path(generation, part);
            let mut reader = LogReader::open(&path)?;
            let (start, effects) =
                (reader.preamble.map(|preamble| preamble.start), &mut engine.store.changes.effects);
            let follows = match replayed.last() {
                Some(last) => {
                    last.tail == Tail::None
                        && last.reader.preamble.is_some()
                        && start == Some(effects.position())
                }
                None => {
                    effects.resume_at(start.unwrap_or_default());
                    generation == base
                }
            };
            if !follows {
                // Until a log is confirmed, nothing in it has been reported as being on the disk.
                let is_confirmed = logs[index..].iter().any(|(_, part)| *part == Part::Log);
                match replayed.last() {
                    Some(_) if !is_confirmed || reader.is_blank() => break,
                    Some(last) if last.generation.next() == generation => {
                        return Err(last.reader.damage("it ends before the next log begins"));
                    }
                    last => {
                        let missing = last.map_or(base, |last| last.generation.next());
                        return Err(StorageError::Missing(self.folder.path(missing, Part::Log)));
                    }
                }
            }
            let tail = replay(&mut reader, &replayer, engine, progress)?;
            engine.persistence.log_bytes += reader.good_len();
            replayed.push(Replayed { generation, path, reader, tail });
        }
        replayer.finish(engine);
        let last = replayed.last().ok_or_else(|| StorageError::Missing(self.folder.path(base, Part::Log)))?;

        for &&(generation, part) in logs[replayed.len()..].iter().rev() {
            tracing::warn!(
                "dropping {}, which was begun just before a crash",
                self.folder.path(generation, part).display()
            );
            folder::remove_if_present(&self.folder.path(generation, part))?;
        }
        let mut file = None;
        for log in &replayed {
            file = Some(log.mend()?);
            self.folder.confirm_log(log.generation)?;
        }
        self.folder.remove_before(base)?;
        if let Some(file) = file.filter(|_| engine.config().persistence.keeps_log) {
            self.continue_log(file, last.generation, last.reader.preamble.is_none(), engine);
        }
        Ok(())
    }

    /// Appends to a log that is all on the disk.
    pub(super) fn continue_log(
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
) -> Result<Tail, StorageError> {
    let path = reader.path().to_owned();
    loop {
        let offset = reader.good_len();
        let Some(payload) = reader.next_record()? else { break };
        let refused = |fault: String| StorageError::Unloadable { path: path.clone(), offset, fault };
        replayer.apply_record(engine, payload, progress.now()).map_err(|fault| refused(fault.to_string()))?;
        engine.store.changes.effects.adopt(payload);
        engine.store.changes.effects.cut(|_| {});
        progress.advance(reader.good_len() - offset, engine)?;
    }
    match reader.tail()? {
        Tail::Damaged => Err(reader.damage("a record fails its checksum, and good ones follow it")),
        tail => Ok(tail),
    }
}

impl Replayed {
    /// Cuts off a torn tail, syncs the rest, and opens the file for appending.
    fn mend(&self) -> Result<File, StorageError> {
        let (path, len) = (&self.path, self.reader.good_len());
        let file = OpenOptions::new().append(true).open(path).doing("open", path)?;
        if self.tail == Tail::Torn {
            tracing::warn!(
                "cutting {} at byte {len}: its last record is torn, as by a crash in mid-write",
                path.display()
            );
            file.set_len(len).doing("cut", path)?;
        }
        file.sync_data().doing("sync", path)?;
        Ok(file)
    }
}
