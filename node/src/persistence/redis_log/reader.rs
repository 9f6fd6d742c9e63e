//! Reading the commands of one of Redis's append-only files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use levee_common::command::{self, Command, Spec, TransactionCommand};
use levee_common::resp::{Frame, RequestParser};

use crate::persistence::StorageError;
use crate::persistence::error::Context;

const READ_SIZE: u64 = 256 << 10;

pub struct Logged<'a> {
    pub offset: u64,
    pub spec: &'static Spec,
    pub words: &'a [&'a [u8]],
    pub bytes: &'a [u8],
}

pub struct CommandReader {
    path: PathBuf,
    /// Only the last file may end in mid-write, or be cut without leaving a gap.
    is_last: bool,
    position: u64,
    /// Where the transaction that is open began.
    transaction: Option<u64>,
}

impl CommandReader {
    /// The commands begin at `start`, after any snapshot.
    pub fn new(path: &Path, start: u64, is_last: bool) -> Self {
        Self { path: path.into(), is_last, position: start, transaction: None }
    }

    /// Visits each whole command, and returns where a torn tail begins, if there is one. A transaction that
    /// lacks its `EXEC` is part of that tail, though its commands have been visited.
    pub fn read(
        mut self,
        mut visit: impl FnMut(Logged<'_>) -> Result<(), StorageError>,
    ) -> Result<Option<u64>, StorageError> {
        let mut file = File::open(&self.path).doing("open", &self.path)?;
        file.seek(SeekFrom::Start(self.position)).doing("read", &self.path)?;
        let (mut parser, mut unread) = (RequestParser::default(), Vec::new());
        while file.by_ref().take(READ_SIZE).read_to_end(&mut unread).doing("read", &self.path)? > 0 {
            let used = self.read_from(&unread, &mut parser, &mut visit)?;
            unread.drain(..used);
        }
        match unread.is_empty() && self.transaction.is_none() {
            true => Ok(None),
            false if self.is_last => Ok(Some(self.good_len())),
            false => Err(self.damage("it ends in the middle of a write, and other files follow it")),
        }
    }

    fn read_from(
        &mut self,
        bytes: &[u8],
        parser: &mut RequestParser,
        visit: &mut impl FnMut(Logged<'_>) -> Result<(), StorageError>,
    ) -> Result<usize, StorageError> {
        let (mut rest, mut words) = (bytes, Vec::new());
        while let Some(first) = rest.first() {
            words.clear();
            let len = match (first, parser.parse(rest, &mut words)) {
                (b'*' | b'#', Ok(Frame::Incomplete)) => break,
                // An annotation, such as a timestamp.
                (b'#', Ok(Frame::Inline { len })) => len,
                (_, Ok(Frame::Array { len })) if !words.is_empty() => {
                    let spec = command::resolve(&words).map_err(|fault| self.unknown(fault))?;
                    self.follow_transaction(spec.command)?;
                    visit(Logged { offset: self.position, spec, words: &words, bytes: &rest[..len] })?;
                    len
                }
                _ => return Err(self.damage("what follows is not a command")),
            };
            rest = &rest[len..];
            self.position += len as u64;
        }
        Ok(bytes.len() - rest.len())
    }

    fn follow_transaction(&mut self, command: Command) -> Result<(), StorageError> {
        match (command, self.transaction) {
            (Command::Transaction(TransactionCommand::Multi), None) => self.transaction = Some(self.position),
            (Command::Transaction(TransactionCommand::Exec), Some(_)) => self.transaction = None,
            (Command::Transaction(_), _) => return Err(self.damage("MULTI and EXEC are not in pairs")),
            _ => {}
        }
        Ok(())
    }

    fn good_len(&self) -> u64 {
        self.transaction.unwrap_or(self.position)
    }

    fn unknown(&self, fault: impl ToString) -> StorageError {
        StorageError::unloadable(&self.path, self.position, fault)
    }

    fn damage(&self, fault: &str) -> StorageError {
        match self.is_last {
            true => StorageError::DamagedLog {
                path: self.path.clone(),
                offset: self.good_len(),
                fault: fault.into(),
            },
            false => StorageError::unloadable(&self.path, self.good_len(), fault),
        }
    }
}

#[cfg(test)]
mod tests {
    use levee_common::resp::encode_request;
    use tempfile::NamedTempFile;

    use super::*;

    fn read(bytes: &[u8], is_last: bool) -> Result<(Vec<u64>, Option<u64>), StorageError> {
        let (file, mut offsets) = (NamedTempFile::new().unwrap(), Vec::new());
        std::fs::write(&file, bytes).unwrap();
        let torn_at = CommandReader::new(file.path(), 0, is_last).read(|logged| {
            offsets.push(logged.offset);
            Ok(())
        })?;
        Ok((offsets, torn_at))
    }

    fn encode(commands: &[&str]) -> Vec<u8> {
        let mut bytes = Vec::new();
        commands.iter().for_each(|text| encode_request(&mut bytes, &text.split(' ').collect::<Vec<_>>()));
        bytes
    }

    #[test]
    fn every_truncation_falls_back_to_the_last_whole_write() {
        let writes = [
            encode(&["SET a 1"]),
            b"#TS:17\r\n".into(),
            encode(&["MULTI", "INCR a", "EXEC"]),
            encode(&["DEL a"]),
        ];
        let ends: Vec<_> = (0..=writes.len()).map(|count| writes[..count].concat().len()).collect();
        let bytes = writes.concat();
        for len in 0..=bytes.len() {
            let good = *ends.iter().rfind(|&&end| end <= len).unwrap();
            assert_eq!(read(&bytes[..len], true).unwrap().1, (good < len).then_some(good as u64));
            assert_eq!(read(&bytes[..len], false).is_ok(), good == len);
        }
    }

    #[test]
    fn a_command_may_span_many_reads() {
        let big = encode(&[&format!("SET a {}", "v".repeat(3 * READ_SIZE as usize))]);
        assert_eq!(read(&big.repeat(2), true).unwrap(), (vec![0, big.len() as u64], None));
    }

    #[test]
    fn damage_is_placed_before_the_transaction_that_it_is_in() {
        let good = encode(&["SET a 1"]);
        for rest in [&b"\0\0"[..], b"PING\r\n", b"*0\r\n", b"*1\r\n$x\r\n", &encode(&["MULTI", "MULTI"])] {
            for opening in [Vec::new(), encode(&["MULTI", "INCR a"])] {
                let error = read(&[&good, &opening, rest].concat(), true).unwrap_err();
                assert!(
                    matches!(error, StorageError::DamagedLog { offset, .. } if offset == good.len() as u64)
                );
            }
        }
    }
}
