//! A lock: one exclusive holder or several shared ones, each with its own deadline and fencing token.

use super::{Collection, Object, WrongType};
use crate::UnixMillis;
use crate::store::{Entry, Value, ValueMut};
use crate::structures::heap::Charge;

/// A number that is higher for each later holder of a lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FencingToken(pub u64);

impl FencingToken {
    /// Lua and JavaScript hold no greater integer exactly.
    pub const MAX: Self = Self((1 << 53) - 1);
    pub(crate) const ERA_SHIFT: u32 = 32;

    /// Every token of a topology with a later era is higher.
    pub fn era(self) -> u64 {
        self.0 >> Self::ERA_SHIFT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub owner: Box<[u8]>,
    pub token: FencingToken,
    /// How many more times it has acquired the lock than released it.
    pub depth: u32,
    pub deadline: UnixMillis,
}

#[derive(Clone, Debug)]
pub struct Lock {
    sharing: Sharing,
    /// In the order of their tokens. Some may have lapsed.
    holders: Vec<Holder>,
    charge: Charge,
}

impl Lock {
    /// Each command reads all the holders, so these keep it quick.
    pub const MAX_HOLDERS: usize = 1024;
    pub const MAX_OWNER_LEN: usize = 128;

    pub fn new(sharing: Sharing, holders: Vec<Holder>) -> Self {
        let mut lock = Self { sharing, holders, charge: Charge::default() };
        lock.charge.set(lock.footprint(0));
        lock
    }

    pub fn sharing(&self) -> Sharing {
        self.sharing
    }

    /// Those that have lapsed too.
    pub fn holders(&self) -> &[Holder] {
        &self.holders
    }

    pub fn holders_at(&self, now: UnixMillis) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |holder| !holder.deadline.has_passed(now))
    }

    pub fn holder(&self, owner: &[u8], now: UnixMillis) -> Option<&Holder> {
        self.holders_at(now).find(|holder| *holder.owner == *owner)
    }

    /// Whether it has room for another holder.
    pub fn admits(&self, sharing: Sharing, now: UnixMillis) -> bool {
        let is_shared = (self.sharing, sharing) == (Sharing::Shared, Sharing::Shared);
        self.holders_at(now).count() < if is_shared { Self::MAX_HOLDERS } else { 1 }
    }

    /// Drops the holders that have lapsed, and adds or replaces one, or drops it if it has no depth.
    pub fn update(&mut self, sharing: Sharing, holder: Holder, now: UnixMillis) {
        self.sharing = sharing;
        self.holders.retain(|other| !other.deadline.has_passed(now) && other.token != holder.token);
        if holder.depth > 0 {
            self.holders.insert(self.holders.partition_point(|other| other.token < holder.token), holder);
        }
        self.holders.shrink_to(2 * self.holders.len());
        self.charge.set(self.footprint(0));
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

    pub fn lock_mut(&mut self) -> Result<&mut Lock, WrongType> {
        match self.value_mut() {
            ValueMut::Object(Object::Lock(lock)) => Ok(lock),
            _ => Err(WrongType),
        }
    }

    /// The token of a lock's latest holder, and zero for any other value.
    pub fn last_fence(&self) -> FencingToken {
        self.lock().ok().and_then(|lock| lock.holders.last()).map(|holder| holder.token).unwrap_or_default()
    }
}
