//! A non-blocking socket that remembers its readiness, so that no system call is spent on finding it out.

use std::io::{self, ErrorKind, Read, Write};

use levee_common::net::Stream;
use mio::event::Event;
use mio::{Registry, Token};

pub struct Socket {
    stream: Stream,
    readable: bool,
    writable: bool,
    /// The peer's close came with an event that will not repeat, so reading must go on to the end.
    closing: bool,
}

pub enum Received<'a> {
    Bytes(&'a [u8]),
    Nothing,
    End,
}

impl Socket {
    pub fn register(stream: Stream, registry: &Registry, token: Token) -> io::Result<Self> {
        stream.tcp().set_nodelay(true)?;
        stream.register(registry, token)?;
        Ok(Self { stream, readable: false, writable: false, closing: false })
    }

    pub fn note(&mut self, event: &Event) {
        self.closing |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.closing;
        self.writable |= event.is_writable() || event.is_write_closed();
    }

    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// Whether the peer has closed its side, though bytes may still be unread.
    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// Says that nothing more will be written. A failure shows in the next read.
    pub fn hang_up(&mut self) {
        _ = self.stream.hang_up();
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub fn read<'a>(&mut self, space: &'a mut [u8]) -> io::Result<Received<'a>> {
        if !self.readable {
            return Ok(Received::Nothing);
        }
        let outcome = self.stream.read(space);
        // A short read has emptied the socket, and any later byte brings a new event.
        self.readable = matches!(outcome, Ok(len @ 1..) if len == space.len() || self.closing);
        match outcome {
            Ok(0) => Ok(Received::End),
            Ok(len) => Ok(Received::Bytes(&space[..len])),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Received::Nothing),
            Err(error) => Err(error),
        }
    }

    /// Writes as much as the socket takes, and tells how much that was.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while self.writable && written < bytes.len() {
            match self.stream.write(&bytes[written..]) {
                Ok(len) => written += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                // Bytes that left must be reported, as they may be applied. An event will bring the error back.
                Err(_) if written > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(written)
    }
}
