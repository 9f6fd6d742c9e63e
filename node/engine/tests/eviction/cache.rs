//! An engine with a memory limit, used as a cache.

use levee_engine::Backlog;

use crate::harness::Harness;

pub const POLICIES: [&str; 9] = [
    "allkeys-auto",
    "allkeys-lfu",
    "allkeys-lru",
    "allkeys-random",
    "volatile-auto",
    "volatile-lfu",
    "volatile-lru",
    "volatile-random",
    "volatile-ttl",
];

impl Harness {
    pub fn limited(bytes: usize, policy: &str) -> Self {
        let mut harness = Self::new();
        harness.engine.store.random = fastrand::Rng::with_seed(1);
        assert_eq!(harness.ask(&format!("CONFIG SET maxmemory {bytes} maxmemory-policy {policy}")), "+OK");
        harness
    }

    /// Asks for as many turns as the request takes.
    pub fn insist(&mut self, line: &str) -> String {
        let mut reply = self.ask(line);
        while self.is_waiting(0) {
            reply = String::from_utf8_lossy(&self.run()).trim_end().into();
        }
        reply
    }

    pub fn put(&mut self, key: &str, len: usize, options: &str) {
        assert_eq!(self.insist(format!("SET {key} {} {options}", "v".repeat(len)).trim_end()), "+OK");
    }

    /// Reads a key, and stores it if it is missing. Returns whether it was.
    pub fn misses(&mut self, key: &str) -> bool {
        let is_missing = self.ask(&format!("STRLEN {key}")) == ":0";
        if is_missing {
            self.put(key, 500, "EX 100000");
        }
        is_missing
    }

    pub fn count(&self, prefix: &str) -> usize {
        self.entries().filter(|entry| entry.key().starts_with(prefix.as_bytes())).count()
    }

    pub fn settle(&mut self) {
        while self.engine.maintain(&mut self.clock) != Backlog::None {}
    }
}

/// Runs `test` with a heap of its own.
pub fn apart<R: Send>(test: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(test).join().unwrap())
}
