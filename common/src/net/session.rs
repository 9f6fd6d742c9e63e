//! Drives rustls over a socket, so that it behaves as [`Stream`](super::Stream) promises.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;

/// The most text that one record holds.
const RECORD_BYTES: usize = 16 << 10;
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
    /// How much text is in a record that the socket has not taken whole. It is reported once that has left.
    unreported: usize,
    is_blocking: bool,
}

impl Session {
    pub fn new(state: impl Into<rustls::Connection>) -> Box<Self> {
        Box::new(Self { state: state.into(), undeciphered: Vec::new(), unreported: 0, is_blocking: false })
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

    /// Sends a record at a time, as only a whole one means anything to the other end.
    pub fn write(&mut self, tcp: &TcpStream, mut slices: &mut [IoSlice<'_>]) -> io::Result<usize> {
        let mut written = 0;
        loop {
            match self.flush(tcp) {
                Ok(()) => {}
                Err(_) if written > 0 => return Ok(written),
                Err(error) => return Err(error),
            }
            if self.state.is_handshaking() {
                return Err(ErrorKind::WouldBlock.into());
            }
            let sent = self.unreported.min(slices.iter().map(|slice| slice.len()).sum());
            IoSlice::advance_slices(&mut slices, sent);
            (written, self.unreported) = (written + sent, self.unreported - sent);
            self.unreported = match &*slices {
                [] => return Ok(written),
                [only] => self.state.writer().write(&only[..only.len().min(RECORD_BYTES)])?,
                several => self.state.writer().write_vectored(&first_record(several))?,
            };
        }
    }

    /// Without this alert, OpenSSL takes the end of a connection for an error.
    pub fn say_goodbye(&mut self, tcp: &TcpStream) {
        self.state.send_close_notify();
        self.send_protocol(tcp);
    }

    /// Sends the handshake or an alert, unless that would let out text that no write has reported.
    fn send_protocol(&mut self, tcp: &TcpStream) {
        if self.unreported == 0 {
            // The next write, or read, meets the same failure.
            self.flush(tcp).ok();
        }
    }

    fn flush(&mut self, mut tcp: &TcpStream) -> io::Result<()> {
        while self.state.wants_write() {
            self.state.write_tls(&mut tcp)?;
        }
        Ok(())
    }
}

fn first_record<'a>(slices: &'a [IoSlice<'_>]) -> Vec<IoSlice<'a>> {
    let mut room = RECORD_BYTES;
    let fitting = slices.iter().map_while(|slice| {
        let len = (room > 0).then(|| slice.len().min(room))?;
        room -= len;
        Some(IoSlice::new(&slice[..len]))
    });
    fitting.collect()
}
