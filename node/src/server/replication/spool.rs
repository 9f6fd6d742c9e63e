//! The log that arrives while a replica is busy with an image. It waits in a file, so that the master need not keep it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;

/// A queue of bytes, in a file without a name.
pub struct Spool {
    file: File,
    written: u64,
    read: u64,
}

impl Spool {
    pub fn create(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, written: 0, read: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.read == self.written
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.written)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    /// Moves up to `most` bytes to the end of `buffer`.
    pub fn pop(&mut self, buffer: &mut Vec<u8>, most: usize) -> io::Result<()> {
        let (start, len) = (buffer.len(), (self.written - self.read).min(most as u64));
        buffer.resize(start + len as usize, 0);
        self.file.read_exact_at(&mut buffer[start..], self.read)?;
        self.read += len;
        Ok(())
    }

    /// Freeing a long file takes a while, so another thread does it.
    pub fn discard(self) {
        thread::Builder::new().name("spool".into()).spawn(move || drop(self)).ok();
    }
}
