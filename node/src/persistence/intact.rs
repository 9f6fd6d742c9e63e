//! The proof that a folder's log has every write that it was ever said to have.
//!
//! What a process has written survives its death, but not its machine's. So the proof is a file that names the
//! machine's present boot, or says that the log was synced and closed. Without it a copy yields to the others.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use super::StorageError;
use super::error::Context;
use super::folder::{self, Folder};

const FILE_NAME: &str = "intact";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const CLOSED: &str = "1 closed\n";

pub struct Proof {
    path: PathBuf,
    /// What the file holds while the node runs. Where the system has no boot id, no later run can match it.
    while_open: String,
    is_given: bool,
}

impl Proof {
    pub fn new(folder: &Folder) -> Self {
        let boot = fs::read_to_string(BOOT_ID).unwrap_or_else(|_| format!("{:032x}\n", fastrand::u128(..)));
        Self {
            path: folder.logs().join(FILE_NAME),
            while_open: format!("1 open in boot {boot}"),
            is_given: false,
        }
    }

    /// Whether the last run left one. From here on a power cut voids it.
    pub fn inherit(&mut self) -> Result<bool, StorageError> {
        self.is_given =
            fs::read_to_string(&self.path).is_ok_and(|text| text == CLOSED || text == self.while_open);
        if self.is_given {
            self.write(&self.while_open, true)?;
        }
        Ok(self.is_given)
    }

    /// It must be withdrawn before anything is acknowledged that the log lacks. Failing to give it is safe.
    #[inline]
    pub fn set(&mut self, is_given: bool) {
        if std::mem::replace(&mut self.is_given, is_given) != is_given {
            let outcome = if is_given { self.write(&self.while_open, false) } else { self.withdraw() };
            outcome.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    pub fn withdraw(&self) -> Result<(), StorageError> {
        folder::remove_if_present(&self.path)
    }

    /// For a log that is all on the disk, and will get no more.
    pub fn close(&self) -> Result<(), StorageError> {
        if self.is_given { self.write(CLOSED, true) } else { Ok(()) }
    }

    fn write(&self, text: &str, is_durable: bool) -> Result<(), StorageError> {
        let mut file = folder::create_private(&self.path).doing("create", &self.path)?;
        file.write_all(text.as_bytes()).doing("write to", &self.path)?;
        if is_durable { file.sync_all().doing("sync", &self.path) } else { Ok(()) }
    }
}
