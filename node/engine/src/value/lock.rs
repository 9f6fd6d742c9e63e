//! A lock: one exclusive holder or several shared ones, each with its own deadline and fencing token.

use super::{Collection, Object, WrongType};
use crate::UnixMillis;
use crate::store::{Entry, Value};

/// A number that is higher for each later holder of a lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FencingToken(pub u64);

impl FencingToken {
    /// Lua and JavaScript hold no greater integer exactly.
    pub const MAX: Self = Self((1 << 53) - 1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub owner: Box<[u8]>,
    pub token: FencingToken,
    /// How many more times it has acquired the lock than released it.
    pub depth: u32,
    pub deadline: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub sharing: Sharing,
    /// In the order of their tokens. Some may have lapsed.
    pub holders: Vec<Holder>,
}

impl Lock {
    /// Each change is logged as the whole lock, so these keep it small.
    pub const MAX_HOLDERS: usize = 1024;
    pub const MAX_OWNER_LEN: usize = 128;

    /// Without the holders that have lapsed, unless all have.
    pub fn as_of(&self, now: UnixMillis) -> Option<Self> {
        let holders =
            Vec::from_iter(self.holders.iter().filter(|holder| !holder.deadline.has_passed(now)).cloned());
        (!holders.is_empty()).then_some(Self { sharing: self.sharing, holders })
    }

    pub fn holder_mut(&mut self, owner: &[u8]) -> Option<&mut Holder> {
        self.holders.iter_mut().find(|holder| *holder.owner == *owner)
    }

    /// Whether it has room for another holder.
    pub fn admits(&self, sharing: Sharing) -> bool {
        let room =
            if (self.sharing, sharing) == (Sharing::Shared, Sharing::Shared) { Self::MAX_HOLDERS } else { 1 };
        self.holders.len() < room
    }
}

impl Collection for Lock {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn footprint(&self, _samples: usize) -> usize {
        self.holders.iter().map(|holder| size_of::<Holder>() + holder.owner.len()).sum()
    }
}

impl Entry {
    pub fn lock(&self) -> Result<&Lock, WrongType> {
        match self.value() {
            Value::Object(Object::Lock(lock)) => Ok(lock),
            _ => Err(WrongType),
        }
    }

    /// The token of a lock's latest holder, and zero for any other value.
    pub fn last_fence(&self) -> FencingToken {
        self.lock().ok().and_then(|lock| lock.holders.last()).map(|holder| holder.token).unwrap_or_default()
    }
}
