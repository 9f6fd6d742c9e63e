//! The types of value, and how each is stored: packed into its entry while small, and as an [`Object`] beyond.

mod string;

use levee_common::command::CommandError;

use crate::store::{Entry, Value};
use crate::structures::Blob;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
}

impl Type {
    /// In the order of their discriminants.
    pub const ALL: [Self; 6] =
        [Self::String, Self::List, Self::Set, Self::SortedSet, Self::Hash, Self::Stream];

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
        }
    }
}

/// The key holds a value of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

impl From<WrongType> for CommandError {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

/// A value that lives outside its entry.
#[derive(Clone)]
pub enum Object {
    String(Blob),
}

impl Object {
    pub fn value_type(&self) -> Type {
        match self {
            Self::String(_) => Type::String,
        }
    }
}

impl Entry {
    #[inline]
    pub fn value_type(&self) -> Type {
        match self.value() {
            Value::Packed(value_type, _) => value_type,
            Value::Object(object) => object.value_type(),
        }
    }

    /// The Redis encoding that is closest to how the value is stored.
    pub fn encoding(&self) -> &'static str {
        match self.value() {
            Value::Packed(Type::String, bytes) => string::encoding(bytes),
            Value::Packed(..) => "listpack",
            Value::Object(Object::String(_)) => "raw",
        }
    }
}
