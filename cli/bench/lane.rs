//! One client's connection to one server: the requests of the current batch, and their replies.

use std::io::{ErrorKind, Read, Write};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use levee_common::net::Stream;
use levee_common::resp::{MalformedReply, ReplyScanner, Value};

const INITIAL_INPUT_SIZE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Request {
    /// Where it starts in the lane's output.
    pub start: usize,
    pub commands: usize,
    pub key: u32,
    pub redirections: u8,
}

/// How a request ended, judging by its first error or else its last reply.
pub enum Outcome {
    Hit,
    Miss,
    Other,
    Error(String),
}

pub struct Lane {
    pub stream: Stream,
    /// The whole batch, kept until it is answered because a request may have to be sent elsewhere.
    pub output: Vec<u8>,
    pub requests: Vec<Request>,
    written: usize,
    answered: usize,
    input: Vec<u8>,
    unread: Range<usize>,
    scanner: ReplyScanner,
    /// How many replies the oldest unanswered request has had, and the first error among them.
    replies: usize,
    error: Option<String>,
}

impl Lane {
    pub fn new(mut stream: Stream) -> Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            output: Vec::new(),
            requests: Vec::new(),
            written: 0,
            answered: 0,
            input: vec![0; INITIAL_INPUT_SIZE],
            unread: 0..0,
            scanner: ReplyScanner::default(),
            replies: 0,
            error: None,
        })
    }

    pub fn begin_batch(&mut self) {
        self.output.clear();
        self.requests.clear();
        (self.written, self.answered) = (0, 0);
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        while self.written < self.output.len() {
            match self.stream.write(&self.output[self.written..]) {
                Ok(size) => self.written += size,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads once, and says whether more may be waiting. A short read proves that nothing is, which saves
    /// the system call that would only report `WouldBlock`.
    pub fn fill(&mut self) -> Result<bool> {
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.input.len() {
            self.input.resize(self.input.len() * 2, 0);
        }
        match self.stream.read(&mut self.input[self.unread.end..]) {
            Ok(0) => bail!("the server closed the connection"),
            Ok(size) => self.unread.end += size,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(self.unread.end == self.input.len())
    }

    /// The oldest unanswered request, once all its replies have been read.
    #[inline]
    pub fn next_answer(&mut self) -> Result<Option<(Request, Outcome)>> {
        while let Some(size) = self.scanner.scan(&self.input[self.unread.clone()])? {
            let reply = &self.input[self.unread.start..][..size];
            self.unread.start += size;
            let request = self.requests.get(self.answered);
            let outcome = match reply {
                [b'$' | b'*', b'-', ..] | [b'_', ..] => Outcome::Miss,
                [b'$', ..] => Outcome::Hit,
                [b'>', ..] => continue,
                [b'-' | b'!', ..] => error_outcome(reply)?,
                [b'*', ..] if self.replies > 0 => transaction_outcome(reply)?,
                _ => Outcome::Other,
            };
            let request = *request.with_context(|| {
                format!("a reply came that no request asked for: {}", reply[..size.min(200)].escape_ascii())
            })?;
            self.replies += 1;
            if self.replies == request.commands {
                (self.replies, self.answered) = (0, self.answered + 1);
                return Ok(Some((request, self.error.take().map_or(outcome, Outcome::Error))));
            }
            if let Outcome::Error(error) = outcome {
                self.error.get_or_insert(error);
            }
        }
        Ok(None)
    }

    /// The bytes of the request answered last.
    pub fn answered_bytes(&self) -> &[u8] {
        let end = self.requests.get(self.answered).map_or(self.output.len(), |next| next.start);
        &self.output[self.requests[self.answered - 1].start..end]
    }
}

#[cold]
fn error_outcome(reply: &[u8]) -> Result<Outcome, MalformedReply> {
    match Value::decode(reply)? {
        Some((Value::Error(text), _)) => Ok(Outcome::Error(String::from_utf8_lossy(text).into_owned())),
        _ => Err(MalformedReply),
    }
}

/// `EXEC` reports its commands' errors inside an array.
fn transaction_outcome(array: &[u8]) -> Result<Outcome, MalformedReply> {
    let mut elements = array.splitn(2, |&byte| byte == b'\n').nth(1).ok_or(MalformedReply)?;
    while let Some(size) = ReplyScanner::default().scan(elements)? {
        if matches!(elements[0], b'-' | b'!') {
            return error_outcome(elements);
        }
        elements = &elements[size..];
    }
    Ok(Outcome::Other)
}
