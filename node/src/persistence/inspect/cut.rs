//! Giving up the end of a log, so that the rest can be loaded.

use std::fs::{self, File, OpenOptions};
use std::path::{Path, PathBuf};

use super::live_log;
use crate::persistence::StorageError;
use crate::persistence::error::Context;
use crate::persistence::folder::{self, Part};
use crate::persistence::intact::Proof;

/// A file as it was before the cut, under its new name.
pub struct Kept {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// Shortens a log to `len`. Any that follow it are moved aside, as they would leave a gap.
pub fn cut(path: &Path, len: u64) -> Result<Vec<Kept>, StorageError> {
    let (mut kept, mut _lock) = (Vec::new(), None);
    if let Some((folder, generation)) = live_log(path)? {
        _lock = Some(folder.lock()?);
        Proof::new(&folder).withdraw()?;
        let later =
            folder.parts()?.into_iter().filter(|&(later, part)| later > generation && part != Part::Base);
        for from in later.rev().map(|(generation, part)| folder.path(generation, part)) {
            let to = unused_name(&from);
            folder::rename_durably(&from, &to)?;
            kept.push(Kept { from, to });
        }
    }
    let to = unused_name(path);
    fs::copy(path, &to).and_then(|_| File::open(&to)?.sync_all()).doing("keep the original as", &to)?;
    folder::sync_folder_of(&to)?;
    let file = OpenOptions::new().write(true).open(path).doing("open", path)?;
    file.set_len(len).and_then(|()| file.sync_all()).doing("cut", path)?;
    kept.push(Kept { from: path.into(), to });
    Ok(kept)
}

fn unused_name(path: &Path) -> PathBuf {
    let mut names = (1..).map(|number| path.with_added_extension(format!("original-{number}")));
    names.find(|name| !name.exists()).expect("there is no end to them")
}
