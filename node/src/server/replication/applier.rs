//! Applying the records that a replica has already written and acknowledged.
//!
//! That is usually done in the same turn. But a write to a big value that a snapshot still needs would copy it
//! whole, while the master waits. So such a record stays in the backlog until the walk has saved the value.

use levee_engine::log::record::{HEADER_LEN, Header};
use levee_engine::log::{LogOffset, ReplayError, Replayer};
use levee_engine::{Engine, UnixMillis};

/// How much it makes up in a turn, once it has fallen behind.
const TURN_BYTES: usize = 256 << 10;
/// With this much left to apply, no more is taken from the master.
const MAX_BEHIND: usize = 64 << 20;

pub struct Applier {
    replayer: Replayer,
    /// The first record that is not applied.
    next: Option<LogOffset>,
    is_behind: bool,
    awaits_walk: bool,
    payload: Vec<u8>,
}

impl Applier {
    pub fn new(engine: &mut Engine) -> Self {
        Self {
            replayer: Replayer::new(engine),
            next: None,
            is_behind: false,
            awaits_walk: false,
            payload: Vec::new(),
        }
    }

    /// While so, the data is older than the log's head, and no snapshot may begin.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.is_behind && !self.awaits_walk
    }

    #[inline]
    pub fn is_full(&self, engine: &Engine) -> bool {
        self.next.is_some_and(|next| engine.store.changes.effects.head().since(next) >= MAX_BEHIND)
    }

    /// Must precede the adoption of records.
    #[inline]
    pub fn expect_records(&mut self, engine: &mut Engine) {
        let effects = &mut engine.store.changes.effects;
        effects.backlog.needed_from = Some(*self.next.get_or_insert(effects.head()));
    }

    #[inline]
    pub fn apply_some(&mut self, engine: &mut Engine, now: UnixMillis) -> Result<(), ReplayError> {
        let budget = if self.is_behind { TURN_BYTES } else { usize::MAX };
        self.apply(engine, now, budget, Engine::record_disturbs_walk)
    }

    pub fn apply_all(&mut self, engine: &mut Engine, now: UnixMillis) -> Result<(), ReplayError> {
        self.apply(engine, now, usize::MAX, |_, _| false)
    }

    #[inline]
    fn apply(
        &mut self,
        engine: &mut Engine,
        now: UnixMillis,
        budget: usize,
        must_wait: impl Fn(&mut Engine, &[u8]) -> bool,
    ) -> Result<(), ReplayError> {
        let Some(first) = self.next else { return Ok(()) };
        let mut next = first;
        while let Some((header, rest)) = engine.store.changes.effects.read_from(next).split_first_chunk()
            && next.since(first) < budget
        {
            rest[..Header::payload_len_of(header)].clone_into(&mut self.payload);
            self.awaits_walk = must_wait(engine, &self.payload);
            if self.awaits_walk {
                break;
            }
            self.replayer.apply_record(engine, &self.payload, now)?;
            next = next.plus(HEADER_LEN + self.payload.len());
        }
        self.payload.clear();
        self.payload.shrink_to(TURN_BYTES);
        let effects = &mut engine.store.changes.effects;
        self.is_behind = next < effects.head();
        self.next = self.is_behind.then_some(next);
        effects.backlog.needed_from = self.next;
        Ok(())
    }
}
