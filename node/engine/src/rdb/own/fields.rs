//! The tagged numbers and strings that a module's value is made of.

use std::io::BufRead;

use crate::rdb::decode::Source;
use crate::rdb::encode::{PIECE_BYTES, Put};
use crate::rdb::format::field_tag;
use crate::rdb::{DecodeError, Flaw};

pub struct FieldWriter<'a>(pub &'a mut Vec<u8>);

impl FieldWriter<'_> {
    pub fn number(&mut self, number: u64) {
        self.0.put_number(field_tag::UNSIGNED);
        self.0.put_number(number);
    }

    pub fn string(&mut self, string: &[u8]) {
        self.0.put_number(field_tag::STRING);
        self.0.put_string(string);
    }

    /// Writes a piece of bytes that may be many. Returns where the next starts, unless it was the last.
    pub fn piece(&mut self, bytes: &[u8], start: usize) -> Option<usize> {
        let end = bytes.len().min(start + PIECE_BYTES);
        self.string(&bytes[start..end]);
        (end < bytes.len()).then_some(end)
    }

    pub(super) fn end(self) {
        self.0.put_number(field_tag::END);
    }
}

pub struct FieldReader<'a, R>(pub &'a mut Source<R>);

impl<R: BufRead> FieldReader<'_, R> {
    fn expect(&mut self, tag: u64) -> Result<(), DecodeError> {
        if self.0.number()? == tag { Ok(()) } else { Err(Flaw::ModuleData.into()) }
    }

    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, DecodeError> {
        self.expect(field_tag::UNSIGNED)?;
        Ok(self.0.number()?.try_into().map_err(|_| Flaw::Range)?)
    }

    pub fn string(&mut self) -> Result<&[u8], DecodeError> {
        self.expect(field_tag::STRING)?;
        self.0.string()
    }

    /// Joins the [pieces](FieldWriter::piece) of `len` bytes, taking memory only as they arrive.
    pub fn pieces(&mut self, len: usize) -> Result<Vec<u8>, DecodeError> {
        let mut bytes = self.string()?.to_vec();
        while bytes.len() < len {
            bytes.extend_from_slice(self.string()?);
        }
        if bytes.len() == len { Ok(bytes) } else { Err(Flaw::Length.into()) }
    }

    pub(super) fn end(mut self) -> Result<(), DecodeError> {
        self.expect(field_tag::END)
    }
}
