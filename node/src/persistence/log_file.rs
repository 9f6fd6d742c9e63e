//! Reading one file of the log, and telling a torn tail from damage.
//!
//! ```text
//! "LEVEELOG" | version: u32 | start offset: u64 | its epoch: u64 | CRC-32C of these: u32 | records
//! ```

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use levee_common::history::Epoch;
use levee_engine::log::record::{self, Header};
use levee_engine::log::{LogOffset, LogPosition};

use super::StorageError;
use super::error::Context;

pub const MAGIC: &[u8; 8] = b"LEVEELOG";
const VERSION: u32 = 3;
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

pub struct LogReader {
    path: PathBuf,
    file: BufReader<File>,
    len: u64,
    /// `None` if the file ends, or is damaged, before the first record.
    pub preamble: Option<Preamble>,
    good_len: u64,
    epoch: Epoch,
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
        // Every version starts alike, so that a damaged number is not taken for a later one.
        let is_intact =
            bytes.starts_with(MAGIC) && record::checksum(&bytes[..28]).to_le_bytes() == bytes[28..];
        if is_intact && version > VERSION {
            return Err(StorageError::NewerFormat { path: path.into(), version });
        }
        let preamble = Preamble::parse(&bytes);
        let good_len = preamble.map_or(0, |_| Preamble::LEN as u64);
        let epoch = preamble.map_or(Epoch::NONE, |preamble| preamble.start.epoch);
        Ok(Self { path: path.into(), file, len, preamble, good_len, epoch, payload: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The length of the file up to the end of the last record returned.
    pub fn good_len(&self) -> u64 {
        self.good_len
    }

    /// The place in the log of the next record.
    pub fn position(&self) -> Option<LogPosition> {
        Some(LogPosition { epoch: self.epoch, offset: self.offset()? })
    }

    fn offset(&self) -> Option<LogOffset> {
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
            self.epoch = record::marked_epoch(&self.payload).unwrap_or(self.epoch);
        }
        Ok(is_good)
    }

    /// Whether the last good record is followed by a write that a crash cut short. Anything else there is
    /// damage. Call this once [`next_record`](Self::next_record) has returned `None`.
    pub fn is_torn(&mut self) -> Result<bool, StorageError> {
        let has_tail = self.len > self.good_len;
        if !has_tail || !self.has_later_record().doing("read", &self.path)? {
            return Ok(has_tail);
        }
        match self.preamble {
            Some(_) => Err(self.damage("a record fails its checksum, and good ones follow it")),
            None => Err(self.damage("its preamble fails its checksum")),
        }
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use tempfile::NamedTempFile;

    use super::*;

    /// A file, and where its preamble and each of its records end.
    fn log_of(start: u64, payloads: &[Vec<u8>]) -> (Vec<u8>, Vec<usize>) {
        let (mut bytes, mut ends) = (
            Preamble { start: LogPosition { epoch: Epoch(3), offset: LogOffset(start) } }.encode(),
            vec![Preamble::LEN],
        );
        for payload in payloads {
            let mut record = [&[0; record::HEADER_LEN][..], payload].concat();
            record::seal(&mut record, LogOffset(start).plus(bytes.len() - Preamble::LEN));
            bytes.extend(record);
            ends.push(bytes.len());
        }
        (bytes, ends)
    }

    /// The good payloads, their end, and whether the rest is torn, or `None` if it is damaged.
    fn read(bytes: &[u8]) -> (Vec<Vec<u8>>, usize, Option<bool>) {
        let file = NamedTempFile::new().unwrap();
        file.as_file().write_all(bytes).unwrap();
        let mut reader = LogReader::open(file.path()).unwrap();
        let payloads = std::iter::from_fn(|| reader.next_record().unwrap().map(Vec::from)).collect();
        (payloads, reader.good_len() as usize, reader.is_torn().ok())
    }

    /// The same, for a log that is intact up to `len`.
    fn before(
        len: usize,
        payloads: &[Vec<u8>],
        ends: &[usize],
        tail: Option<bool>,
    ) -> (Vec<Vec<u8>>, usize, Option<bool>) {
        let whole = ends.iter().rposition(|&end| end <= len);
        (payloads[..whole.unwrap_or(0)].into(), whole.map_or(0, |whole| ends[whole]), tail)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3))]

        #[test]
        fn every_truncation_is_a_torn_tail(start in 0..1u64 << 50, payloads in vec(vec(1..=255u8, 1..30), 1..5)) {
            let (bytes, ends) = log_of(start, &payloads);
            for len in 0..=bytes.len() {
                let is_torn = len > 0 && !ends.contains(&len);
                prop_assert_eq!(read(&bytes[..len]), before(len, &payloads, &ends, Some(is_torn)));
            }
            // A power cut may leave a file longer than what was written to it.
            for len in (Preamble::LEN..=bytes.len()).chain([0]) {
                let padded = [&bytes[..len], &[0; 100]].concat();
                prop_assert_eq!(read(&padded), before(len, &payloads, &ends, Some(true)));
            }
        }

        #[test]
        fn every_bit_flip_is_noticed(start in 0..1u64 << 50, payloads in vec(vec(any::<u8>(), 1..20), 1..4)) {
            let (bytes, ends) = log_of(start, &payloads);
            for bit in 0..bytes.len() * 8 {
                let mut flipped = bytes.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                let is_in_last_record = bit / 8 >= ends[ends.len() - 2];
                prop_assert_eq!(read(&flipped), before(bit / 8, &payloads, &ends, is_in_last_record.then_some(true)));
            }
        }
    }

    #[test]
    fn a_torn_value_that_holds_a_log_is_no_damage() {
        let (inner, _) = log_of(0, &[b"one".into(), b"two".into()]);
        let (bytes, _) = log_of(0, &[inner]);
        assert_eq!(read(&bytes[..bytes.len() - 1]), (Vec::new(), Preamble::LEN, Some(true)));
    }

    #[test]
    fn a_later_format_is_refused() {
        let fields = [&MAGIC[..], &(VERSION + 1).to_le_bytes(), &[0; 16]].concat();
        let file = NamedTempFile::new().unwrap();
        file.as_file().write_all(&[&fields[..], &record::checksum(&fields).to_le_bytes()].concat()).unwrap();
        let opened = LogReader::open(file.path());
        assert!(matches!(opened, Err(StorageError::NewerFormat { version, .. }) if version == VERSION + 1));
    }
}
