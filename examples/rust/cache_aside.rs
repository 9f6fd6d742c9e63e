//! Cache-aside for Rust, over any connection of the `redis` crate. Copy this file into your project.

use std::time::Duration;

use redis::{ConnectionLike, RedisError, cmd};

#[derive(Debug)]
pub enum Error<E> {
    /// Nobody filled the key within the wait. The database has been spared, so tell the user to come back.
    Busy,
    Cache(RedisError),
    Load(E),
}

impl<E> From<RedisError> for Error<E> {
    fn from(error: RedisError) -> Self {
        Self::Cache(error)
    }
}

pub struct CacheAside {
    pub fresh_seconds: u32,
    pub stale_seconds: u32,
    pub absent_seconds: u32,
    pub jitter_percent: u8,
    /// Longer than the slowest load.
    pub lease: Duration,
    pub wait: Duration,
}

impl Default for CacheAside {
    fn default() -> Self {
        let (lease, wait) = (Duration::from_secs(5), Duration::from_secs(10));
        Self { fresh_seconds: 60, stale_seconds: 30, absent_seconds: 10, jitter_percent: 10, lease, wait }
    }
}

impl CacheAside {
    /// The key's value, or `None` if it has no row. Of all who ask at once, only one calls `load`.
    pub fn get<E>(
        &self,
        connection: &mut impl ConnectionLike,
        key: &str,
        load: impl FnOnce() -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Option<Vec<u8>>, Error<E>> {
        let (lease, wait) = (self.lease.as_millis() as u64, self.wait.as_millis() as u64);
        let (state, cached, token): (String, Option<Vec<u8>>, Option<String>) =
            cmd("CACHE.GET").arg((key, "LEASE", lease, "WAIT", wait)).query(connection)?;
        let Some(token) = token else { return if state == "busy" { Err(Error::Busy) } else { Ok(cached) } };
        let row = load();
        let mut answer = cmd(match row {
            Ok(Some(_)) => "CACHE.SET",
            Ok(None) => "CACHE.ABSENT",
            Err(_) => "CACHE.RELEASE",
        });
        answer.arg((key, token));
        match &row {
            Ok(Some(value)) => answer.arg((value, "EX", self.fresh_seconds, "STALE", self.stale_seconds)),
            Ok(None) => answer.arg(("EX", self.absent_seconds)),
            Err(_) => &mut answer,
        };
        answer.arg(row.is_ok().then_some(("JITTER", self.jitter_percent)));
        // This caller has its row whether or not the cache takes it, and a lease that is left behind lapses.
        answer.exec(connection).ok();
        // An old value is better than an error.
        row.or_else(|error| cached.map(Some).ok_or(Error::Load(error)))
    }

    /// Call it after the database has committed a change to the key's row, and again if it fails.
    pub fn invalidate(&self, connection: &mut impl ConnectionLike, key: &str) -> Result<(), RedisError> {
        cmd("DEL").arg(key).exec(connection)
    }
}
