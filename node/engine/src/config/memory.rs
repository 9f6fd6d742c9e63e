//! The memory limit, and what happens at it.

use super::formats::OneOf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryConfig {
    /// In bytes, or 0 for none.
    pub limit: usize,
    pub policy: Policy,
    pub samples: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self { limit: 0, policy: Policy::NoEviction, samples: 5, lfu_log_factor: 10, lfu_decay_minutes: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    NoEviction,
    Evict(Candidates, Ranking),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidates {
    All,
    /// The keys that have a deadline.
    Volatile,
}

/// What decides which candidates go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    Recency,
    Frequency,
    Random,
    Deadline,
    Auto,
}

pub(super) const POLICIES: OneOf<Policy> = OneOf(&[
    ("volatile-lru", Policy::Evict(Candidates::Volatile, Ranking::Recency)),
    ("volatile-lfu", Policy::Evict(Candidates::Volatile, Ranking::Frequency)),
    ("volatile-random", Policy::Evict(Candidates::Volatile, Ranking::Random)),
    ("volatile-ttl", Policy::Evict(Candidates::Volatile, Ranking::Deadline)),
    ("volatile-auto", Policy::Evict(Candidates::Volatile, Ranking::Auto)),
    ("allkeys-lru", Policy::Evict(Candidates::All, Ranking::Recency)),
    ("allkeys-lfu", Policy::Evict(Candidates::All, Ranking::Frequency)),
    ("allkeys-random", Policy::Evict(Candidates::All, Ranking::Random)),
    ("allkeys-auto", Policy::Evict(Candidates::All, Ranking::Auto)),
    ("noeviction", Policy::NoEviction),
]);

impl Policy {
    pub fn ranking(self) -> Option<Ranking> {
        match self {
            Self::NoEviction => None,
            Self::Evict(_, ranking) => Some(ranking),
        }
    }

    pub fn name(self) -> String {
        super::formats::Format::show(&POLICIES, &self)
    }
}
