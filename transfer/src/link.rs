//! A blocking connection to a RESP server, which can also be read as bytes.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::time::Duration;

use levee_common::net::{Dialer, LinkError, Stream, text_of};
use levee_common::resp::{MAX_LINE_LEN, MalformedReply, ReplyScanner, Value, encode_request};

const MIN_READ_BYTES: u64 = 4 << 10;
const MAX_READ_BYTES: u64 = 256 << 10;
/// No reply or request is longer.
const MAX_BUFFER: usize = 2 << 30;

/// A read that ends in [`LinkError::Silent`] has lost nothing, and may be tried again.
pub struct Link {
    pub(crate) socket: Stream,
    /// Bytes, in all.
    pub(crate) received: u64,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    scanner: ReplyScanner,
}

impl Link {
    pub fn open(dialer: &Dialer, address: &str, patience: Duration) -> Result<Self, LinkError> {
        let socket = dialer.open_blocking(address, patience)?;
        Ok(Self { socket, received: 0, buffer: Vec::new(), start: 0, end: 0, scanner: Default::default() })
    }

    /// Whatever has arrived and has not been consumed is lost.
    pub fn into_stream(self) -> Stream {
        self.socket
    }

    pub(crate) fn set_patience(&self, patience: Duration) -> io::Result<()> {
        let tcp = self.socket.tcp();
        tcp.set_read_timeout(Some(patience)).and(tcp.set_write_timeout(Some(patience)))
    }

    /// Returns the text of a reply that is no aggregate.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<String, LinkError> {
        self.send(words)?;
        self.text()
    }

    /// Returns any reply but an error, which is [`LinkError::Refused`].
    pub fn ask(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value<'_>, LinkError> {
        self.send(words)?;
        self.reply()
    }

    pub(crate) fn text(&mut self) -> Result<String, LinkError> {
        text_of(self.raw_reply()?)
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> Result<(), LinkError> {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        Ok(self.socket.write_all(&request)?)
    }

    pub fn reply(&mut self) -> Result<Value<'_>, LinkError> {
        Ok(Value::decode(self.raw_reply()?)?.ok_or(MalformedReply)?.0)
    }

    pub(crate) fn raw_reply(&mut self) -> Result<&[u8], LinkError> {
        loop {
            if let Some(len) = self.scanner.scan(&self.buffer[self.start..self.end])? {
                self.start += len;
                return match &self.buffer[self.start - len..self.start] {
                    [b'-', text @ ..] => {
                        Err(LinkError::Refused(String::from_utf8_lossy(text).trim_end().into()))
                    }
                    reply => Ok(reply),
                };
            }
            self.read_more()?;
        }
    }

    /// The next line that is not empty. A server sends empty ones while it prepares a snapshot.
    pub(crate) fn line(&mut self) -> Result<String, LinkError> {
        loop {
            match self.unread().iter().position(|&byte| byte == b'\n') {
                None if self.unread().len() > MAX_LINE_LEN => return Err(MalformedReply.into()),
                None => self.read_more()?,
                Some(len) => {
                    let line = String::from_utf8_lossy(self.unread()[..len].trim_ascii_end()).into_owned();
                    self.start += len + 1;
                    match line.strip_prefix('-') {
                        Some(refusal) => return Err(LinkError::Refused(refusal.into())),
                        None if line.is_empty() => {}
                        None => return Ok(line),
                    }
                }
            }
        }
    }

    /// What has arrived and has not been consumed.
    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(crate) fn read_more(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end > MAX_BUFFER {
            return Err(io::Error::other("it sent more at once than any server does"));
        }
        // Most links carry only short replies, and there is one for each shard and thread.
        let room = self.received.clamp(MIN_READ_BYTES, MAX_READ_BYTES) as usize;
        if self.buffer.len() < self.end + room {
            self.buffer.resize(self.end + room, 0);
        }
        loop {
            match self.socket.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(len) => break (self.end, self.received) = (self.end + len, self.received + len as u64),
                // A socket with a time limit reports a signal even if its handler asks for a restart.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Read for Link {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl BufRead for Link {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.read_more()?;
        }
        Ok(self.unread())
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.start += len;
    }
}
