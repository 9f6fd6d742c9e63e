//! Strings. Integers are kept as their digits, which is how nearly every reader wants them.

use std::ops::Range;

use levee_common::number::parse_integer;

use super::{Collection, Object, Type, WrongType};
use crate::UnixMillis;
use crate::store::{Entry, Value, ValueMut};
use crate::structures::Blob;

/// A longer string gets a block of its own, so that renaming it or changing its deadline does not copy it.
const MAX_PACKED: usize = 4096;

pub(super) fn encoding(bytes: &[u8]) -> &'static str {
    match parse_integer(bytes) {
        Some(_) => "int",
        None if bytes.len() <= 44 => "embstr",
        None => "raw",
    }
}

impl Collection for Blob {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn footprint(&self, _samples: usize) -> usize {
        self.footprint()
    }
}

impl Entry {
    #[inline]
    pub fn of_string(key: &[u8], bytes: &[u8], deadline: Option<UnixMillis>) -> Self {
        if bytes.len() <= MAX_PACKED {
            Self::packed(key, Type::String, bytes, deadline)
        } else {
            Self::boxed(key, Object::String(Blob::new(&[bytes])), deadline)
        }
    }

    #[inline]
    pub fn string(&self) -> Result<&[u8], WrongType> {
        match self.value() {
            Value::Packed(Type::String, bytes) => Ok(bytes),
            Value::Object(Object::String(bytes)) => Ok(bytes),
            _ => Err(WrongType),
        }
    }

    /// Replaces a value of any type.
    #[inline]
    pub fn set_string(&mut self, bytes: &[u8]) {
        // A shared value would be copied just to be overwritten.
        match (!self.is_shared()).then(|| self.value_mut()) {
            Some(ValueMut::Packed(Type::String, mut old)) if old.len() == bytes.len() => {
                old.copy_from_slice(bytes)
            }
            Some(ValueMut::Object(Object::String(old))) if old.len() == bytes.len() => {
                old.copy_from_slice(bytes)
            }
            _ if bytes.len() <= MAX_PACKED => self.set_packed(Type::String, bytes),
            _ => self.set_object(Object::String(Blob::new(&[bytes]))),
        }
    }

    /// Replaces part of a value that is a string.
    pub fn splice_string(&mut self, range: Range<usize>, bytes: &[u8]) {
        match self.value_mut() {
            ValueMut::Packed(Type::String, mut string) => {
                string.splice(range, &[bytes]);
                if string.len() > MAX_PACKED {
                    let string = Blob::new(&[&string]);
                    self.set_object(Object::String(string));
                }
            }
            ValueMut::Object(Object::String(string)) => string.splice(range, &[bytes]),
            _ => panic!("the value is not a string"),
        }
    }

    /// The string, first padded with zeros if it is shorter than `min_len`.
    #[inline]
    pub fn string_mut(&mut self, min_len: usize) -> Result<&mut [u8], WrongType> {
        if self.string()?.len() < min_len {
            self.pad_string(min_len)?;
        }
        match self.value_mut() {
            ValueMut::Packed(_, bytes) => Ok(bytes.into_bytes()),
            ValueMut::Object(Object::String(bytes)) => Ok(bytes),
            ValueMut::Object(_) => Err(WrongType),
        }
    }

    fn pad_string(&mut self, min_len: usize) -> Result<(), WrongType> {
        let old = self.string()?;
        let len = old.len();
        if len <= MAX_PACKED && min_len > MAX_PACKED || min_len / 2 > len.max(MAX_PACKED) {
            // Fresh memory is zero already, so a far offset does not touch all that lies before it.
            let mut padded = Blob::zeroed(min_len);
            padded[..len].copy_from_slice(old);
            self.set_object(Object::String(padded));
            return Ok(());
        }
        match self.value_mut() {
            ValueMut::Packed(_, mut bytes) => _ = bytes.splice_zeroed(len..len, min_len - len),
            ValueMut::Object(Object::String(bytes)) => _ = bytes.splice_zeroed(len..len, min_len - len),
            ValueMut::Object(_) => return Err(WrongType),
        }
        Ok(())
    }
}
