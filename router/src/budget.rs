//! `maxmemory-clients`: the memory of all threads' clients, and closing the largest.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use levee_common::clients::limits::{Overrun, largest_clients};

use crate::worker::Worker;

/// What one thread's clients take. It is written every turn, so it has its cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
pub struct Gauge(AtomicUsize);

impl Worker {
    /// A thread evicts only from what it has beyond an equal share, so that it never pays for another's clients.
    #[inline]
    pub fn keep_to_budget(&mut self) {
        let (crew, own) = (&self.dispatcher.crew, self.clients.memory);
        crew.client_memory[self.dispatcher.thread].0.store(own, Relaxed);
        if own > self.dispatcher.memory_limit / crew.threads() {
            self.evict_clients();
        }
    }

    #[cold]
    fn evict_clients(&mut self) {
        let (crew, limit) = (&self.dispatcher.crew, self.dispatcher.memory_limit);
        let all: usize = crew.client_memory.iter().map(|gauge| gauge.0.load(Relaxed)).sum();
        if all <= limit {
            return;
        }
        let excess = (all - limit).min(self.clients.memory - limit / crew.threads());
        let sizes = self.clients.iter().map(|client| (client.charged, client.conversation.id));
        for id in largest_clients(sizes, excess) {
            self.clients.cut_off(id, Overrun::Memory);
        }
        crew.client_memory[self.dispatcher.thread].0.store(self.clients.memory, Relaxed);
    }
}
