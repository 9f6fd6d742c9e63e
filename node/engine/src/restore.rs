//! Filling an engine from a snapshot.

use std::io::BufRead;

use levee_common::command::{CommandError, ScriptingError};

use crate::Engine;
use crate::log::StoppedClock;
use crate::lua::Retention;
use crate::rdb::{DecodeError, Decoder, Item, Memo};
use crate::store::Arrival;

/// Enough for the cache misses of their insertion to overlap.
const BATCH_KEYS: usize = 32;
const STEP_BYTES: u64 = 256 << 10;
/// Room is made for one key at most for each so many bytes being loaded, whatever a snapshot announces.
const PLAUSIBLE_KEY_BYTES: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("it has keys in database {0}, so set `databases` higher than that")]
    Database(usize),
    #[error("the key '{}' is in it twice", .0.escape_ascii())]
    Duplicate(Vec<u8>),
    #[error("one of its function libraries is refused: {0}")]
    Library(#[from] ScriptingError),
    #[error("one of its scripts is refused: {0}")]
    Script(ScriptingError),
    #[error("its unfinished transactions cannot be read: {0}")]
    Transactions(CommandError),
}

pub struct Restorer<R> {
    decoder: Decoder<R>,
    batch: Vec<Arrival>,
    plausible_keys: u64,
}

impl<R: BufRead> Restorer<R> {
    /// Tables are sized ahead only after [`Engine::begin_loading`], which says how many bytes there are.
    pub fn new(reader: R, engine: &Engine) -> Result<Self, RestoreError> {
        Ok(Self {
            decoder: Decoder::new(reader, engine.store.limits)?,
            batch: Vec::new(),
            plausible_keys: engine
                .persistence
                .loading
                .map_or(0, |loading| loading.total_bytes / PLAUSIBLE_KEY_BYTES),
        })
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.decoder.position()
    }

    /// Loads about a millisecond's worth, expired keys included. Returns whether the snapshot has ended.
    pub fn step(&mut self, engine: &mut Engine) -> Result<bool, RestoreError> {
        let (end, mut has_ended) = (self.position() + STEP_BYTES, false);
        while !has_ended && self.position() < end {
            match self.decoder.next_item()? {
                Some(Item::Key { database, .. }) if database >= engine.store.databases().len() => {
                    return Err(RestoreError::Database(database));
                }
                Some(Item::Key { database, entry }) => {
                    let mut arrival = engine.store.expect(database, entry);
                    arrival.hint = self.decoder.hint();
                    self.batch.push(arrival);
                }
                Some(Item::Sizes { database, keys }) => {
                    let keys = keys.min(self.plausible_keys);
                    self.plausible_keys -= keys;
                    engine.store.make_room(database, keys as usize);
                }
                Some(Item::Function(source)) => engine.restore_library(&mut StoppedClock, &source)?,
                Some(Item::Memo(Memo::Transactions, image)) => {
                    engine.restore_ledger(&image).map_err(RestoreError::Transactions)?
                }
                Some(Item::Memo(Memo::Imports, image)) => engine.restore_imports(&image),
                Some(Item::Memo(Memo::StreamDatabase, _)) => {}
                Some(Item::Memo(memo, source)) => {
                    let is_loaded = memo == Memo::LoadedScript;
                    let retention = if is_loaded { Retention::UntilFlushed } else { Retention::WhileRecent };
                    engine.restore_script(&source, retention).map_err(RestoreError::Script)?
                }
                None => has_ended = true,
            }
            if self.batch.len() == BATCH_KEYS || has_ended {
                engine
                    .store
                    .restore(&mut self.batch)
                    .map_err(|entry| RestoreError::Duplicate(entry.key().into()))?;
            }
        }
        engine.store.note_fence(self.decoder.last_fence());
        Ok(has_ended)
    }
}
