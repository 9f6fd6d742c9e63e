//! Reading one file of the log, and telling a torn tail from damage.
//!
//! ```text
//! "LEVEELOG" | version: u32 | start offset: u64 | its epoch: u64 | CRC-32C of these: u32 | records
//! ```

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use levee_engine::log::record::{self, Header};
use levee_engine::log::{LogOffset, LogPosition};

use super::StorageError;
use super::error::Context;

pub const MAGIC: &[u8; 8] = b"LEVEELOG";
const VERSION: u32 = 1;
const READ_SIZE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preamble {
    pub start: LogPosition,
}

impl Preamble {
    pub const LEN: usize = 32;

    pub fn encode(self) -> Vec<u8> {
        let fields = [&MAGIC[..], &VERSION.to_le_bytes(), &self.start.to_bytes()].concat();
        [&fields[..], &record::checksum(&fields).to_le_bytes()].concat()
    }

    fn parse(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let preamble = Self { start: LogPosition::from_bytes(*bytes[12..].first_chunk()?) };
        (preamble.encode() == bytes).then_some(preamble)
    }
}

/// What follows the last good record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    None,
    /// A write that a crash cut short, and so was never acknowledged.
    Torn,
    /// Bytes that are not what was written, with good records after them.
    Damaged,
}

pub struct LogReader {
    path: PathBuf,
    file: BufReader<File>,
    len: u64,
    /// `None` if the file ends, or is damaged, before the first record.
    pub preamble: Option<Preamble>,
    good_len: u64,
    payload: Vec<u8>,
}

impl LogReader {
    pub fn open(path: &Path) -> Result<Self, StorageError> {
        let file = File::open(path).doing("open", path)?;
        let len = file.metadata().doing("read", path)?.len();
        let (mut file, mut bytes) = (BufReader::with_capacity(READ_SIZE, file), [0; Preamble::LEN]);
        if len >= Preamble::LEN as u64 {
            file.read_exact(&mut bytes).doing("read", path)?;
        }
        let version = u32::from_le_bytes([bytes[8], bytes[9], bytes[10], bytes[11]]);
        if bytes.starts_with(MAGIC) && version > VERSION {
            return Err(StorageError::NewerFormat { path: path.into(), version });
        }
        let preamble = Preamble::parse(&bytes);
        let good_len = preamble.map_or(0, |_| Preamble::LEN as u64);
        Ok(Self { path: path.into(), file, len, preamble, good_len, payload: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it was made but never written to.
    pub fn is_blank(&self) -> bool {
        self.len == 0
    }

    /// The length of the file up to the end of the last record returned.
    pub fn good_len(&self) -> u64 {
        self.good_len
    }

    /// The offset in the log of the next record.
    pub fn offset(&self) -> Option<LogOffset> {
        self.offset_at(self.good_len)
    }

    fn offset_at(&self, position: u64) -> Option<LogOffset> {
        Some(LogOffset(self.preamble?.start.offset.0.wrapping_add(position - Preamble::LEN as u64)))
    }

    /// The next record's payload, or `None` after the last good one.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>, StorageError> {
        let is_good = self.read_record().doing("read", &self.path)?;
        Ok(is_good.then_some(&self.payload))
    }

    fn read_record(&mut self) -> io::Result<bool> {
        let mut bytes = [0; record::HEADER_LEN];
        let room = (self.len - self.good_len).checked_sub(bytes.len() as u64);
        let Some((offset, room)) = self.offset().zip(room) else { return Ok(false) };
        self.file.read_exact(&mut bytes)?;
        let Some(header) = Header::parse(&bytes, offset).filter(|header| header.payload_len <= room) else {
            return Ok(false);
        };
        self.payload.resize(header.payload_len as usize, 0);
        self.file.read_exact(&mut self.payload)?;
        let is_good = header.vouches_for(&self.payload);
        if is_good {
            self.good_len += bytes.len() as u64 + header.payload_len;
        }
        Ok(is_good)
    }

    /// Call this once [`next_record`](Self::next_record) has returned `None`.
    pub fn tail(&mut self) -> Result<Tail, StorageError> {
        Ok(match self.len - self.good_len {
            0 => Tail::None,
            _ if self.has_later_record().doing("read", &self.path)? => Tail::Damaged,
            _ => Tail::Torn,
        })
    }

    fn has_later_record(&mut self) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(self.good_len))?;
        let mut window = 0u128;
        for (read, byte) in (1..).zip(self.file.by_ref().bytes()) {
            window = window >> 8 | u128::from(byte?) << 120;
            let is_sign_of_life = match self.preamble {
                // Without offsets no record can be checked. A power cut leaves only zeros.
                None => window != 0 && self.len > Preamble::LEN as u64,
                // The length rules out nearly every place, far more cheaply than the checksum.
                Some(_) if read <= record::HEADER_LEN as u64 || window as u64 > self.len => false,
                Some(Preamble { start, .. }) => {
                    let position = self.good_len + read - (record::HEADER_LEN + Preamble::LEN) as u64;
                    Header::parse(&window.to_le_bytes(), LogOffset(start.offset.0.wrapping_add(position)))
                        .is_some()
                }
            };
            if is_sign_of_life {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn damage(&self, fault: impl ToString) -> StorageError {
        StorageError::DamagedLog { path: self.path.clone(), offset: self.good_len, fault: fault.to_string() }
    }
}
