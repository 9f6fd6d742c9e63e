//! The writes on their way to one shard, in numbered batches.
//!
//! The shard remembers the last number that it has applied, and so do its replicas. After a failover the batches
//! that were not answered are therefore sent again, and none runs twice.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use levee_common::history::Epoch;
use levee_common::resp::{MAX_BULK_LEN, encode_request};

use crate::cluster::MasterLink;
use crate::error::printable;
use crate::{Link, LinkError, Result, TransferError};

/// A batch runs in one piece, for some hundreds of microseconds.
const BATCH_BYTES: usize = 32 << 10;
/// Of a key and its value together. The rest of a request is for a batch that has begun, and the command's other words.
pub(crate) const MAX_ENTRY_BYTES: usize = MAX_BULK_LEN - BATCH_BYTES - 256;
/// How many may be unanswered: enough to cover the wait for a replica.
const WINDOW: usize = 8;
/// Well within the time after which a shard forgets an import.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Lane<'a> {
    master: MasterLink<'a>,
    import: String,
    pub open: Batch,
    last_number: u64,
    sealed_at: Instant,
    outbox: Outbox,
}

/// Commands in RESP, which start in database 0.
#[derive(Default)]
pub(crate) struct Batch {
    pub bytes: Vec<u8>,
    database: usize,
}

#[derive(Default)]
struct Outbox {
    unanswered: VecDeque<Vec<u8>>,
    /// How many of them the present link has taken, and how much of the next.
    written: (usize, usize),
    last_reply: Vec<u8>,
}

impl Batch {
    #[inline]
    pub fn push(&mut self, database: usize, words: &[&[u8]]) {
        if std::mem::replace(&mut self.database, database) != database {
            encode_request(&mut self.bytes, &["SELECT", itoa::Buffer::new().format(database)]);
        }
        encode_request(&mut self.bytes, words);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES
    }

    pub fn is_oversized(&self) -> bool {
        self.bytes.len() > MAX_BULK_LEN
    }
}

impl<'a> Lane<'a> {
    pub fn open(master: MasterLink<'a>, import: u64) -> Result<Self> {
        let (open, outbox) = Default::default();
        let mut lane = Self {
            master,
            import: import.to_string(),
            open,
            last_number: 0,
            sealed_at: Instant::now(),
            outbox,
        };
        lane.outbox.add(&["IMPORT", "MARK", &lane.import, "0"]);
        lane.drain_to(0)?;
        Ok(lane)
    }

    #[inline]
    pub fn push(&mut self, database: usize, words: &[&[u8]]) -> Result<()> {
        self.open.push(database, words);
        match self.open.is_full() {
            true if self.open.is_oversized() => {
                Err(TransferError::Oversized(printable(words.get(1).unwrap_or(&words[0]))))
            }
            true => self.seal(),
            false => Ok(()),
        }
    }

    /// Sends what has been pushed, or a sign of life if one is due.
    pub fn flush(&mut self) -> Result<()> {
        if self.open.bytes.is_empty() && self.sealed_at.elapsed() < HEARTBEAT { Ok(()) } else { self.seal() }
    }

    /// Returns once all that has been pushed is as safe as any acknowledged write.
    pub fn settle(&mut self) -> Result<()> {
        self.flush()?;
        self.drain_to(0)
    }

    /// Runs reads after all that has been pushed, with nothing expired. Returns the array of their replies.
    pub fn peek(&mut self, reads: &Batch) -> Result<&[u8]> {
        self.flush()?;
        self.outbox.add(&[&b"IMPORT"[..], b"PEEK", &reads.bytes]);
        self.drain_to(0)?;
        Ok(&self.outbox.last_reply)
    }

    /// That of the master which answered last.
    pub fn epoch(&self) -> Option<Epoch> {
        self.master.link.as_ref().map(|(epoch, _)| *epoch)
    }

    pub fn close(mut self) -> Result<()> {
        self.settle()?;
        self.outbox.add(&["IMPORT", "END", &self.import]);
        self.drain_to(0)
    }

    fn seal(&mut self) -> Result<()> {
        (self.last_number, self.sealed_at) = (self.last_number + 1, Instant::now());
        let number = self.last_number.to_string();
        self.outbox.add(&[
            &b"IMPORT"[..],
            b"APPLY",
            self.import.as_bytes(),
            number.as_bytes(),
            &self.open.bytes,
        ]);
        self.open = Batch { bytes: Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 4), database: 0 };
        // A big value makes for a window of its own, so that memory holds one at a time.
        let is_big =
            self.outbox.unanswered.back().is_some_and(|request| request.len() > WINDOW * BATCH_BYTES);
        self.drain_to(if is_big { 0 } else { WINDOW })
    }

    fn drain_to(&mut self, window: usize) -> Result<()> {
        if self.outbox.unanswered.is_empty() {
            return Ok(());
        }
        self.master.insist(|link, is_new| self.outbox.exchange(link, is_new, window))
    }
}

/// After a failure it lets the shard's keys expire again, if that takes no waiting. Otherwise the shard does so later.
impl Drop for Lane<'_> {
    fn drop(&mut self) {
        if let Some((_, link)) = self.master.link.as_mut().filter(|_| self.outbox.written.1 == 0)
            && link.send(&["IMPORT", "END", &self.import]).is_ok()
        {
            // To close with replies unread would reset the connection, and the request might be lost.
            (0..=self.outbox.written.0)
                .all(|_| matches!(link.raw_reply(), Ok(_) | Err(LinkError::Refused(_))));
        }
    }
}

impl Outbox {
    fn add(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.unanswered.push_back(request);
    }

    fn exchange(
        &mut self,
        link: &mut Link,
        is_new: bool,
        window: usize,
    ) -> std::result::Result<(), LinkError> {
        if is_new {
            self.written = (0, 0);
        }
        let (requests, bytes) = &mut self.written;
        while let Some(request) = self.unanswered.get(*requests) {
            match link.socket.write(&request[*bytes..]) {
                Ok(len) if *bytes + len == request.len() => (*requests, *bytes) = (*requests + 1, 0),
                Ok(len) => *bytes += len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        while self.unanswered.len() > window {
            let reply = link.raw_reply();
            *requests -= usize::from(matches!(reply, Ok(_) | Err(LinkError::Refused(_))));
            reply?.clone_into(&mut self.last_reply);
            self.unanswered.pop_front();
        }
        Ok(())
    }
}
