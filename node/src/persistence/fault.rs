//! A log that the disk has refused: refusing writes meanwhile, and finding out when it can be trusted again.

use std::time::{Duration, Instant};

use levee_engine::Engine;
use levee_membership::shard::timing::STALL_LIMIT;

use super::folder::Generation;
use super::{Storage, StorageError};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Why the log cannot be trusted with writes at present.
pub(super) struct Fault {
    cause: String,
    last_try: Instant,
}

impl Storage {
    /// Why writes that are not yet [`safe`](Self::safe) may never be, if the log has failed.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_ref().map(|fault| &*fault.cause)
    }

    #[inline]
    pub fn is_failing(&self) -> bool {
        self.fault.is_some()
            || (self.is_syncing && self.log.as_ref().is_some_and(|log| log.sync_age() >= STALL_LIMIT))
    }

    #[cold]
    pub(super) fn fail(&mut self, error: StorageError, needs_base: bool, engine: &mut Engine) {
        let Some(log) = &mut self.log else { return tracing::warn!("{error}") };
        if self.fault.is_none() {
            tracing::error!("{error}; writes are refused until the log can be kept again");
        }
        // After a failed sync the kernel may have dropped pages, so only a new base can mend the log.
        if needs_base {
            (log.is_anchored, self.trusted_from) = (false, self.next_generation);
        }
        self.fault = Some(Fault { cause: error.cause(), last_try: Instant::now() });
        engine.set_log_fault(Some(error.cause()));
    }

    #[cold]
    pub(super) fn try_to_recover(&mut self, engine: &mut Engine) {
        let Some((fault, log)) = self.fault.as_mut().zip(self.log.as_mut()) else { return };
        if fault.last_try.elapsed() >= RETRY_INTERVAL {
            fault.last_try = Instant::now();
            if log.retry().is_ok() && log.is_anchored {
                tracing::info!("the log can be kept again, and writes are accepted");
                self.fault = None;
                engine.set_log_fault(None);
            }
        }
    }

    /// Notes that a generation's base is on the disk.
    pub(super) fn anchor(&mut self, generation: Option<Generation>) {
        let log = self.log.as_mut().filter(|log| Some(log.generation) == generation);
        log.into_iter().for_each(|log| log.is_anchored |= log.generation >= self.trusted_from);
    }
}
