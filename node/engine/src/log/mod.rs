//! The effect log: every change to the keyspace, as commands that give the same result whenever they run.
//!
//! Deadlines in it are absolute, random choices are spelled out, and expiry appears as deletion. It is
//! encoded once, here, for all its readers. It is cut into records only between commands, and a record counts
//! whole or not at all, which is what keeps a transaction or a script atomic.

mod backlog;
pub mod record;
mod replay;
mod settlement;

use levee_common::history::History;
pub use levee_common::history::{Epoch, LogOffset, LogPosition};
use levee_common::resp::encode_request;

use self::backlog::{Backlog, Segment};
pub(crate) use self::replay::StoppedClock;
pub use self::replay::{ReplayError, Replayer};
pub use self::settlement::Dependency;
pub(crate) use self::settlement::Settlement;
use crate::migration::Export;

#[derive(Debug)]
pub struct EffectLog {
    /// Nothing is encoded while nobody reads.
    pub enabled: bool,
    /// Whole records, and then the open one with room for its header.
    newest: Segment,
    /// How much of that is whole records, and how much [`cut`](Self::cut) has shown.
    sealed: usize,
    shown: usize,
    /// Each record starts in database 0.
    database: usize,
    /// Where each epoch that is still kept begins. Never empty.
    epochs: Vec<LogPosition>,
    pub backlog: Backlog,
    /// The slots that are moving to another shard. It is shown each effect, so the log stays enabled.
    pub(crate) export: Option<Box<Export>>,
}

impl Default for EffectLog {
    fn default() -> Self {
        let (newest, backlog) = Default::default();
        Self {
            enabled: false,
            newest,
            sealed: 0,
            shown: 0,
            database: 0,
            epochs: vec![LogPosition::default()],
            backlog,
            export: None,
        }
    }
}

impl EffectLog {
    #[inline]
    pub(crate) fn append(&mut self, database: usize, command: &[&[u8]]) {
        if self.enabled {
            self.encode(database, command);
        }
    }

    fn encode(&mut self, database: usize, command: &[&[u8]]) {
        let bytes = &mut self.newest.bytes;
        if bytes.len() == self.sealed {
            bytes.extend_from_slice(&[0; record::HEADER_LEN]);
        }
        if std::mem::replace(&mut self.database, database) != database {
            encode_request(bytes, &["SELECT", itoa::Buffer::new().format(database)]);
        }
        encode_request(bytes, command);
        if let Some(export) = &mut self.export {
            export.note(database, command);
        }
    }

    pub fn is_exporting(&self) -> bool {
        self.export.is_some()
    }

    /// The end of all that has been logged.
    #[inline]
    pub fn head(&self) -> LogOffset {
        self.newest.end()
    }

    pub fn position(&self) -> LogPosition {
        LogPosition { epoch: self.epochs[self.epochs.len() - 1].epoch, offset: self.head() }
    }

    /// The bytes logged since the last cut.
    #[inline]
    pub fn open_len(&self) -> usize {
        self.newest.bytes.len() - self.shown
    }

    /// Continues a log that ends at `position`, and forgets what is kept of this one.
    pub fn resume_at(&mut self, position: LogPosition) {
        assert_eq!(self.open_len(), 0, "the open record would move");
        self.backlog.clear();
        (self.newest, self.epochs) = (Segment { start: position.offset, bytes: Vec::new() }, vec![position]);
        (self.sealed, self.shown) = (0, 0);
    }

    /// Starts encoding. After a time without, it leaves a gap, so that nothing takes what follows for the sequel.
    pub fn enable(&mut self) {
        if !std::mem::replace(&mut self.enabled, true) {
            self.resume_at(LogPosition { offset: self.head().plus(1), ..self.position() });
        }
    }

    /// Marks what follows as a new master's.
    pub fn begin_epoch(&mut self, epoch: Epoch) {
        match self.enabled {
            true => self.adopt(&record::epoch_mark(epoch)),
            false => self.resume_at(LogPosition { epoch, offset: self.head() }),
        }
    }

    /// Adds a whole record, as another log has it.
    pub fn adopt(&mut self, payload: &[u8]) {
        self.seal();
        if let Some(epoch) = record::marked_epoch(payload) {
            self.epochs.push(LogPosition { epoch, offset: self.head() });
        }
        self.newest.bytes.extend_from_slice(&[0; record::HEADER_LEN]);
        self.newest.bytes.extend_from_slice(payload);
        self.seal();
    }

    /// Ends the open record, if it holds anything.
    #[inline]
    pub fn seal(&mut self) {
        let Segment { start, bytes } = &mut self.newest;
        if bytes.len() > self.sealed {
            record::seal(&mut bytes[self.sealed..], start.plus(self.sealed));
            (self.sealed, self.database) = (bytes.len(), 0);
        }
    }

    /// Ends the open record, and shows `read` the records that it has not seen, if there are any.
    #[inline]
    pub fn cut(&mut self, read: impl FnOnce(&[u8])) {
        if self.open_len() > 0 {
            self.seal();
            read(&self.newest.bytes[self.shown..]);
            self.backlog.retire(&mut self.newest);
            (self.sealed, self.shown) = (self.newest.bytes.len(), self.newest.bytes.len());
            while self.epochs.get(1).is_some_and(|next| next.offset < self.earliest()) {
                self.epochs.remove(0);
            }
        }
    }

    fn earliest(&self) -> LogOffset {
        self.backlog.start().unwrap_or(self.newest.start)
    }

    pub fn history(&self) -> History<'_> {
        History { epochs: &self.epochs, earliest: self.earliest(), head: self.head() }
    }

    /// The next bytes of whole records from an offset within the [history](Self::history). Empty at its end.
    #[inline]
    pub fn read_from(&self, offset: LogOffset) -> &[u8] {
        match offset >= self.newest.start {
            true => &self.newest.bytes[offset.since(self.newest.start).min(self.sealed)..self.sealed],
            false => self.backlog.read_from(offset),
        }
    }
}
