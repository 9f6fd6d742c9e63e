//! The types of value, and how each is stored: packed into its entry while small, and as an [`Object`] beyond.

pub mod bitmap;
pub mod cached;
mod distinct;
pub mod filter;
pub mod hash;
pub mod hyperloglog;
mod limits;
pub mod list;
pub mod lock;
mod picking;
mod rows;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod string;

use levee_common::command::CommandError;

pub use self::limits::{Limits, PackedLimit};
pub use self::picking::Population;
use crate::store::{Entry, Value};
use crate::structures::Blob;
use crate::structures::table::{Cursor, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    /// See [`Entry::absent_marker`].
    Absent,
    Lock,
    Bloom,
    Cuckoo,
}

impl Type {
    /// Those that an entry's header can name, in the order of their discriminants. Any other is always an
    /// [`Object`], so there may be any number.
    pub const PACKED: [Self; 7] =
        [Self::String, Self::List, Self::Set, Self::SortedSet, Self::Hash, Self::Stream, Self::Absent];

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Absent => "absent",
            Self::Lock => "lock",
            // RedisBloom's names, which tools go by.
            Self::Bloom => "MBbloom--",
            Self::Cuckoo => "MBbloomCF",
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
    List(list::BigList),
    Set(set::BigSet),
    SortedSet(sorted_set::BigSortedSet),
    Hash(hash::BigHash),
    Stream(stream::BigStream),
    Lock(lock::Lock),
    Filter(Box<filter::Filter>),
}

/// What every object tells the code that does not know its type.
pub trait Collection {
    /// The Redis encoding that is closest to how it is stored.
    fn encoding(&self) -> &'static str;

    /// The bytes that it takes outside its [`Object`], estimated from up to `samples` elements.
    fn footprint(&self, samples: usize) -> usize;

    /// Starts the first cache miss of a search for `member`.
    fn prefetch_slots(&self, _member: &[u8]) {}

    /// Starts the second, once the first has had time.
    fn prefetch_member(&self, _member: &[u8]) {}
}

impl Object {
    pub fn value_type(&self) -> Type {
        match self {
            Self::String(_) => Type::String,
            Self::List(_) => Type::List,
            Self::Set(_) => Type::Set,
            Self::SortedSet(_) => Type::SortedSet,
            Self::Hash(_) => Type::Hash,
            Self::Stream(_) => Type::Stream,
            Self::Lock(_) => Type::Lock,
            Self::Filter(filter) => filter.design().value_type(),
        }
    }

    /// What it takes from the global allocator, however little it holds.
    pub fn fixed_bytes(&self) -> usize {
        match self {
            Self::Stream(_) => size_of::<stream::Stream>(),
            Self::Filter(_) => size_of::<filter::Filter>(),
            _ => 0,
        }
    }

    /// Whether [`compact`](Self::compact) has anything to do.
    pub fn can_compact(&self) -> bool {
        !matches!(self, Self::Stream(_) | Self::Lock(_))
    }

    /// Moves a segment's worth of blocks out of sparse pages. Returns where to go on, and the cost in items.
    pub fn compact(&mut self, from: Cursor, target: Target) -> (Cursor, usize) {
        match self {
            Self::String(string) => {
                string.compact();
                (Cursor::END, 1)
            }
            Self::Filter(filter) => (Cursor::END, filter.compact()),
            Self::List(list) => list.compact(from),
            Self::Set(set) => set.compact(from, target),
            Self::SortedSet(sorted_set) => sorted_set.compact_slots(from),
            Self::Hash(hash) => hash.compact(from, target),
            _ => (Cursor::END, 0),
        }
    }

    #[inline]
    pub fn collection(&self) -> &dyn Collection {
        match self {
            Self::String(string) => string,
            Self::List(list) => list,
            Self::Set(set) => set,
            Self::SortedSet(sorted_set) => sorted_set,
            Self::Hash(hash) => hash,
            Self::Stream(stream) => stream,
            Self::Lock(lock) => lock,
            Self::Filter(filter) => &**filter,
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

    /// Whether a policy may take it. To lose a lock would be to grant it twice, and a lost filter denies every item.
    #[inline(always)]
    pub fn is_evictable(&self) -> bool {
        match self.value() {
            Value::Object(Object::Lock(_)) => false,
            Value::Object(Object::Filter(_)) => self.has_deadline(),
            _ => true,
        }
    }

    /// The Redis encoding that is closest to how the value is stored.
    pub fn encoding(&self) -> &'static str {
        match self.value() {
            Value::Packed(Type::String, bytes) => string::encoding(bytes),
            Value::Packed(Type::Set, bytes) => set::encoding(bytes),
            Value::Packed(Type::Hash, bytes) => hash::encoding(bytes),
            Value::Packed(..) => "listpack",
            Value::Object(object) => object.collection().encoding(),
        }
    }

    /// The bytes that the key and its value take, estimated from up to `samples` elements.
    pub fn memory_usage(&self, samples: usize) -> usize {
        match self.value() {
            Value::Packed(..) => self.footprint(),
            Value::Object(object) => {
                self.footprint() + size_of::<Object>() + object.collection().footprint(samples)
            }
        }
    }
}
