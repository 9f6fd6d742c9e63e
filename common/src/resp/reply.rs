//! Writing replies in a connection's protocol version.

use std::fmt::Display;
use std::io::Write;

use super::inline::prepend_header;
use super::{put_bulk, put_header, put_line};
use crate::number::DoubleDigits;

/// The most that a read may return.
pub const MAX_REPLY_LEN: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// Encoded replies. Callers name RESP3's types; RESP2 connections get the nearest older form.
#[derive(Debug)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
    /// The length past which it [is overfull](Self::is_overfull).
    pub limit: usize,
}

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::default())
    }
}

/// The start of an aggregate whose length is known only after its elements are written.
#[must_use]
#[derive(Debug)]
pub struct Deferred(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), protocol, limit: MAX_REPLY_LEN }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// Whether it has outgrown what a read may return. A short request that names one big value many times
    /// would otherwise take any amount of memory.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.bytes.len() > self.limit
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    /// A bulk string without its bytes. Returns the position at which they belong.
    pub fn bulk_frame(&mut self, len: usize) -> usize {
        put_header(&mut self.bytes, b'$', len);
        self.bytes.extend_from_slice(b"\r\n");
        self.bytes.len() - 2
    }

    /// A simple string. The text must be the server's own, as it cannot hold a line break.
    #[inline]
    pub fn status(&mut self, text: &str) {
        put_line(&mut self.bytes, b'+', text.as_bytes());
    }

    /// An error, starting with its code. Line breaks become spaces, so quoted input cannot forge a reply.
    #[cold]
    pub fn error(&mut self, error: impl Display) {
        self.bytes.push(b'-');
        let start = self.bytes.len();
        write!(self.bytes, "{error}").expect("writing to memory cannot fail");
        for byte in self.bytes[start..].iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')) {
            *byte = b' ';
        }
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(value) => self.count(value),
            Err(_) if value == -1 => self.bytes.extend_from_slice(b":-1\r\n"),
            Err(_) => put_line(&mut self.bytes, b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    /// An integer that counts something.
    #[inline]
    pub fn count(&mut self, count: usize) {
        put_header(&mut self.bytes, b':', count);
    }

    /// The integer 1 or 0, which is how commands say yes or no in both versions.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    /// How modules say yes or no, which in RESP3 has a type of its own.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        let letters = if self.is_resp3() {
            [b'#', [b'f', b't'][usize::from(value)]]
        } else {
            [b':', b'0' + u8::from(value)]
        };
        self.bytes.extend_from_slice(&[letters[0], letters[1], b'\r', b'\n']);
    }

    #[inline]
    pub fn double(&mut self, value: f64) {
        let mut digits = DoubleDigits::new();
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits.of(value)),
            Protocol::Resp3 => put_line(&mut self.bytes, b',', digits.of(value)),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        put_bulk(&mut self.bytes, bytes.as_ref());
    }

    pub fn bulk_integer(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Text meant for people, which RESP3 clients show without quoting.
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        put_header(&mut self.bytes, b'=', text.as_ref().len() + 4);
        for part in [b"txt:", text.as_ref(), b"\r\n"] {
            self.bytes.extend_from_slice(part);
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.null_as(b"$-1\r\n");
    }

    #[inline]
    pub fn null_array(&mut self) {
        self.null_as(b"*-1\r\n");
    }

    #[inline]
    fn null_as(&mut self, resp2: &[u8; 5]) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(resp2),
            Protocol::Resp3 => self.bytes.extend_from_slice(b"_\r\n"),
        }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        put_header(&mut self.bytes, b'*', len);
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        let marker = self.marker_or_array(b'~');
        put_header(&mut self.bytes, marker, len);
    }

    #[inline]
    pub fn push(&mut self, len: usize) {
        let marker = self.marker_or_array(b'>');
        put_header(&mut self.bytes, marker, len);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => put_header(&mut self.bytes, b'%', pairs),
        }
    }

    /// An array of bulk strings.
    pub fn bulks<T: AsRef<[u8]>>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Marks where a header will go. Inner aggregates must be finished before outer ones.
    pub fn defer(&self) -> Deferred {
        Deferred(self.bytes.len())
    }

    pub fn finish_array(&mut self, start: Deferred, len: usize) {
        prepend_header(&mut self.bytes, start.0, b'*', len);
    }

    /// Puts whatever `header` writes in front of the elements written since `start`.
    pub fn finish_with(&mut self, start: Deferred, header: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        header(self);
        let header_size = self.bytes.len() - end;
        self.bytes[start.0..].rotate_right(header_size);
    }

    #[inline]
    fn marker_or_array(&self, marker: u8) -> u8 {
        if self.is_resp3() { marker } else { b'*' }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(write: impl Fn(&mut Reply)) -> [String; 2] {
        [Protocol::Resp2, Protocol::Resp3].map(|protocol| {
            let mut reply = Reply::new(protocol);
            write(&mut reply);
            String::from_utf8(reply.bytes).unwrap()
        })
    }

    #[test]
    fn resp2_gets_the_nearest_older_form() {
        assert_eq!(both(Reply::null), ["$-1\r\n", "_\r\n"]);
        assert_eq!(both(Reply::null_array), ["*-1\r\n", "_\r\n"]);
        assert_eq!(both(|reply| reply.map(50)), ["*100\r\n", "%50\r\n"]);
        assert_eq!(both(|reply| reply.set(9)), ["*9\r\n", "~9\r\n"]);
        assert_eq!(both(|reply| reply.double(1.5)), ["$3\r\n1.5\r\n", ",1.5\r\n"]);
        assert_eq!(both(|reply| reply.text("hi")), ["$2\r\nhi\r\n", "=6\r\ntxt:hi\r\n"]);
    }

    #[test]
    fn an_error_cannot_forge_a_second_reply() {
        assert_eq!(both(|reply| reply.error("ERR a\r\n+OK"))[0], "-ERR a  +OK\r\n");
    }

    #[test]
    fn a_deferred_header_lands_before_its_elements() {
        let [written, _] = both(|reply| {
            reply.ok();
            let start = reply.defer();
            reply.integer(-7);
            reply.finish_array(start, 1);
        });
        assert_eq!(written, "+OK\r\n*1\r\n:-7\r\n");
    }
}
