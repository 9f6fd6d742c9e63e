//! Running a transfer's parts side by side, and watching them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread;

use crate::{Result, TransferError};

/// Shared by a transfer's threads and whoever waits for them.
#[derive(Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
    is_stopped: AtomicBool,
}

impl Progress {
    /// The bytes that are done, and those that are known of so far.
    pub fn bytes(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Has the transfer end soon, with [`TransferError::Interrupted`].
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.done.fetch_add(bytes, Relaxed);
        self.check()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) { Err(TransferError::Interrupted) } else { Ok(()) }
    }

    /// Does `work` for each item, on up to so many threads. The first failure stops the rest.
    pub(crate) fn in_parallel<Item: Sync, Done: Send>(
        &self,
        items: &[Item],
        threads: usize,
        work: impl Fn(&Item) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let next = AtomicUsize::new(0);
        let take_turns = || {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&index| index < items.len());
            let run =
                |index| (index, self.check().and_then(|()| work(&items[index])).inspect_err(|_| self.stop()));
            Vec::from_iter(turns.map(run))
        };
        let mut outcomes = thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads.min(items.len())).map(|_| scope.spawn(take_turns)));
            Vec::from_iter(
                workers.into_iter().flat_map(|worker| worker.join().expect("a worker has panicked")),
            )
        });
        outcomes.sort_by_key(|(index, outcome)| (matches!(outcome, Err(TransferError::Interrupted)), *index));
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

/// For work that the processor bounds.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(8))
}
