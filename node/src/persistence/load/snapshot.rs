//! Loading an RDB file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use levee_engine::Engine;
use levee_engine::restore::Restorer;

use super::Progress;
use crate::persistence::StorageError;
use crate::persistence::error::Context;

/// Small enough to stay in the processor's cache between the kernel's copy and its use.
const READ_SIZE: usize = 256 << 10;

/// Returns the snapshot's length.
pub fn load(path: &Path, engine: &mut Engine, progress: &mut Progress<'_>) -> Result<u64, StorageError> {
    let file = File::open(path).doing("open", path)?;
    load_from(BufReader::with_capacity(READ_SIZE, file), path, engine, progress)
}

/// Reads no further than the snapshot's end.
pub fn load_from(
    reader: impl BufRead,
    path: &Path,
    engine: &mut Engine,
    progress: &mut Progress<'_>,
) -> Result<u64, StorageError> {
    let mut restorer =
        Restorer::new(reader, engine).map_err(|fault| StorageError::unloadable(path, 0, fault))?;
    let mut counted = 0;
    loop {
        let outcome = restorer.step(engine);
        let position = restorer.position();
        let is_done = outcome.map_err(|fault| StorageError::unloadable(path, position, fault))?;
        progress.advance(position - std::mem::replace(&mut counted, position), engine)?;
        if is_done {
            return Ok(position);
        }
    }
}
