//! Keeping clients and the operator informed while data loads.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use levee_engine::{Engine, Host, UnixMillis};

use crate::persistence::StorageError;

const SERVE_INTERVAL: Duration = Duration::from_millis(5);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress<'a> {
    host: &'a mut dyn Host,
    is_called_off: &'a mut dyn FnMut(&mut Engine) -> bool,
    total_bytes: u64,
    loaded_bytes: u64,
    started: Instant,
    last_served: Instant,
    last_logged: Instant,
}

impl<'a> Progress<'a> {
    pub fn begin(
        files: &[PathBuf],
        engine: &mut Engine,
        host: &'a mut dyn Host,
        is_called_off: &'a mut dyn FnMut(&mut Engine) -> bool,
    ) -> Self {
        let total_bytes = files.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        if let Some(first) = files.first() {
            tracing::info!("loading {total_bytes} bytes, starting with {}", first.display());
        }
        engine.begin_loading(total_bytes);
        let now = Instant::now();
        Self {
            host,
            is_called_off,
            total_bytes,
            loaded_bytes: 0,
            started: now,
            last_served: now,
            last_logged: now,
        }
    }

    pub fn now(&self) -> UnixMillis {
        self.host.clock().into()
    }

    /// Counts more bytes as loaded, and now and then answers clients.
    pub fn advance(&mut self, bytes: u64, engine: &mut Engine) -> Result<(), StorageError> {
        self.loaded_bytes += bytes;
        // With little to load, clients are better kept waiting than refused.
        let (now, grace) = (Instant::now(), Duration::from_millis(100));
        if now - self.last_served < SERVE_INTERVAL || now - self.started < grace {
            return Ok(());
        }
        self.last_served = now;
        if now - self.last_logged >= LOG_INTERVAL {
            self.last_logged = now;
            tracing::info!("loaded {}%", self.loaded_bytes * 100 / self.total_bytes.max(1));
        }
        engine.persistence.loading.iter_mut().for_each(|loading| loading.loaded_bytes = self.loaded_bytes);
        // A new node only waits for its first fsync, and would say LOADING whenever the disk is slow.
        if self.total_bytes > 0 {
            self.host.serve_others(engine);
        }
        if (self.is_called_off)(engine) { Err(StorageError::Interrupted) } else { Ok(()) }
    }

    pub fn end(self, engine: &mut Engine) {
        engine.end_loading();
        if self.total_bytes > 0 {
            let keys: usize = engine.store.databases().iter().map(|database| database.len()).sum();
            tracing::info!("loaded {keys} keys in {:.2} s", self.started.elapsed().as_secs_f64());
        }
    }
}
