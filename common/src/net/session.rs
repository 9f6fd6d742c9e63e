//! Drives rustls over a socket, so that it behaves as [`Stream`](super::Stream) promises.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;

/// The most text that one record holds.
const RECORD_BYTES: usize = 16 << 10;
/// A system call for each would cost as much as enciphering them.
const RECORDS_PER_WRITE: usize = 4;
/// Enough for the headers and tags of the records that fill a caller's buffer.
const OVERHEAD: usize = 1 << 10;

thread_local! {
    /// Left to itself, rustls would read 4 KB at a time, into a buffer that each connection keeps.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 128 << 10].into());
}

#[derive(Debug)]
pub struct Session {
    state: rustls::Connection,
    /// Records that have arrived, and whose text had no room.
    undeciphered: Vec<u8>,
    /// The records that the socket has not taken whole.
    leaving: VecDeque<Record>,
    /// All that the socket has taken.
    sent: u64,
    /// The text of records that have left, which no write has reported yet.
    unreported: usize,
    is_blocking: bool,
}

#[derive(Debug)]
struct Record {
    text_len: usize,
    /// Among all the bytes that are sent.
    end: u64,
}

impl Session {
    pub fn new(state: impl Into<rustls::Connection>) -> Box<Self> {
        let (mut state, (undeciphered, leaving, sent, unreported)) = (state.into(), Default::default());
        state.set_buffer_limit(None);
        Box::new(Self { state, undeciphered, leaving, sent, unreported, is_blocking: false })
    }

    pub fn set_blocking(&mut self, mut tcp: &TcpStream, is_blocking: bool) -> io::Result<()> {
        self.is_blocking = is_blocking;
        while is_blocking && self.state.is_handshaking() {
            self.state.complete_io(&mut tcp)?;
        }
        Ok(())
    }

    /// Gives `deliver` up to `room` bytes in all.
    pub fn read(
        &mut self,
        mut tcp: &TcpStream,
        room: usize,
        deliver: &mut dyn FnMut(&[u8]),
    ) -> io::Result<usize> {
        let (mut left, kept) = (room, std::mem::take(&mut self.undeciphered));
        let mut is_open = self.decipher(tcp, &kept, &mut left, deliver)?;
        let mut may_have_more = true;
        while is_open && left > 0 && (left == room || (may_have_more && !self.is_blocking)) {
            let step = SCRATCH.with_borrow_mut(|scratch| {
                let wanted = scratch.len().min(left + OVERHEAD);
                let len = tcp.read(&mut scratch[..wanted])?;
                may_have_more = len == wanted;
                io::Result::Ok(len > 0 && self.decipher(tcp, &scratch[..len], &mut left, deliver)?)
            });
            match step {
                Ok(goes_on) => is_open = goes_on,
                // Any error but the lack of bytes comes again with the next read.
                Err(_) if left < room => break,
                Err(error) => return Err(error),
            }
        }
        Ok(room - left)
    }

    /// Returns whether the other end may send more.
    fn decipher(
        &mut self,
        tcp: &TcpStream,
        mut records: &[u8],
        left: &mut usize,
        deliver: &mut dyn FnMut(&[u8]),
    ) -> io::Result<bool> {
        while *left > 0 {
            let mut reader = self.state.reader();
            match reader.fill_buf() {
                Ok([]) => return Ok(false),
                Ok(text) => {
                    let len = text.len().min(*left);
                    deliver(&text[..len]);
                    reader.consume(len);
                    *left -= len;
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if records.is_empty() => break,
                Err(_) => {
                    self.state.read_tls(&mut records)?;
                    let outcome = self.state.process_new_packets();
                    self.send_protocol(tcp);
                    outcome.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
                }
            }
        }
        self.undeciphered = records.into();
        Ok(true)
    }

    /// Reports a record's text once all of it has left, as only a whole one means anything to the other end.
    pub fn write(&mut self, tcp: &TcpStream, mut slices: &mut [IoSlice<'_>]) -> io::Result<usize> {
        let mut written = 0;
        loop {
            let flushed = self.flush(tcp);
            let sent = self.unreported.min(slices.iter().map(|slice| slice.len()).sum());
            IoSlice::advance_slices(&mut slices, sent);
            (written, self.unreported) = (written + sent, self.unreported - sent);
            match flushed {
                Err(_) if written > 0 => return Ok(written),
                Err(error) => return Err(error),
                Ok(()) if self.state.is_handshaking() => return Err(ErrorKind::WouldBlock.into()),
                Ok(()) if slices.is_empty() => return Ok(written),
                Ok(()) => self.encipher(slices)?,
            }
        }
    }

    fn encipher(&mut self, slices: &[IoSlice<'_>]) -> io::Result<()> {
        for index in 0..RECORDS_PER_WRITE {
            let text_len = self.state.writer().write_vectored(&record_text(slices, index * RECORD_BYTES))?;
            let waiting = self.state.process_new_packets().map_err(io::Error::other)?.tls_bytes_to_write();
            self.leaving.push_back(Record { text_len, end: self.sent + waiting as u64 });
            if text_len < RECORD_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// Without this alert, OpenSSL takes the end of a connection for an error.
    pub fn say_goodbye(&mut self, tcp: &TcpStream) {
        self.state.send_close_notify();
        self.send_protocol(tcp);
    }

    /// Sends the handshake or an alert, unless that would let out text that no write has reported.
    fn send_protocol(&mut self, tcp: &TcpStream) {
        if self.leaving.is_empty() {
            // The next write, or read, meets the same failure.
            self.flush(tcp).ok();
        }
    }

    fn flush(&mut self, mut tcp: &TcpStream) -> io::Result<()> {
        loop {
            while let Some(record) = self.leaving.pop_front_if(|record| record.end <= self.sent) {
                self.unreported += record.text_len;
            }
            if !self.state.wants_write() {
                return Ok(());
            }
            self.sent += self.state.write_tls(&mut tcp)? as u64;
        }
    }
}

/// As much as a record holds, after the first `skipped` bytes.
fn record_text<'a>(slices: &'a [IoSlice<'_>], mut skipped: usize) -> Vec<IoSlice<'a>> {
    let mut room = RECORD_BYTES;
    let fitting = slices.iter().map_while(|slice| {
        let (before, rest) = (room > 0).then(|| slice.split_at(slice.len().min(skipped)))?;
        let text = &rest[..rest.len().min(room)];
        (skipped, room) = (skipped - before.len(), room - text.len());
        Some(IoSlice::new(text))
    });
    fitting.collect()
}
