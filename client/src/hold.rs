//! One owner's hold on a lock, and how long that is certain to last.

use std::process;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use levee_common::command::MAX_WAIT_MILLIS;
use tokio::time::{Instant, sleep_until};

use crate::Servers;

/// These are shares of the time to live, counted from the request of the last renewal.
const RENEW_AT: f64 = 0.2;
const GIVE_UP_AT: f64 = 0.75;
/// The rest allows for the servers' clocks.
const SAFE_UNTIL: f64 = 0.95;

/// How long an outage may last while no command depends on the lock.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Hold<'a> {
    servers: Servers,
    key: &'a str,
    owner: String,
    ttl: Duration,
    /// When the last request was first sent that showed the lock to be held. The server counted from later.
    renewed: Instant,
}

impl<'a> Hold<'a> {
    pub fn new(servers: Servers, key: &'a str, ttl: Duration) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let owner = format!("{host:.64}:{}:{:016x}", process::id(), fastrand::u64(..));
        Self { servers, key, owner, ttl, renewed: Instant::now() }
    }

    /// Returns the fencing token. A request may be repeated, as the lock is reentrant.
    pub async fn acquire(&mut self, is_shared: bool, wait: Option<Duration>) -> Result<Option<i64>> {
        self.servers.connect_to_any().await?;
        let (ttl, mode) = (self.ttl.as_millis().to_string(), if is_shared { "SHARED" } else { "EXCLUSIVE" });
        let request = ["LOCK.ACQUIRE", self.key, &self.owner, &ttl, mode].map(String::from);
        let end = wait.map(|wait| Instant::now() + wait);
        loop {
            let wait_end = end.unwrap_or(Instant::now() + Duration::from_millis(MAX_WAIT_MILLIS as u64));
            let token = self.servers.call_waiting(&request, wait_end, wait_end + PATIENCE).await?;
            // Only a renewal tells when the lock lapses, since it may have been granted at any time in the wait.
            if token.is_some()
                && self.renew(Instant::now() + PATIENCE).await?
                && Instant::now() < self.at(GIVE_UP_AT)
            {
                return Ok(token);
            }
            if end.is_some_and(|end| Instant::now() >= end) {
                ensure!(token.is_none(), "the lock lapsed before it could be used: raise --ttl");
                return Ok(None);
            }
        }
    }

    fn at(&self, share: f64) -> Instant {
        self.renewed + self.ttl.mul_f64(share)
    }

    /// Returns whether the lock is still held.
    async fn renew(&mut self, deadline: Instant) -> Result<bool> {
        let (asked, ttl) = (Instant::now(), self.ttl.as_millis().to_string());
        let request = ["LOCK.EXTEND", self.key, &self.owner, &ttl];
        let is_held = self.servers.call(&request, self.ttl.mul_f64(RENEW_AT), deadline).await? == Some(1);
        if is_held {
            self.renewed = asked;
        }
        Ok(is_held)
    }

    /// Renews the lock until that fails, and says why.
    pub async fn keep(&mut self) -> Error {
        loop {
            sleep_until(self.at(RENEW_AT)).await;
            match self.renew(self.at(GIVE_UP_AT)).await {
                Ok(true) => {}
                Ok(false) => return anyhow!("it has expired or was deleted"),
                Err(error) => return error.context("it could not be renewed in time"),
            }
        }
    }

    /// When the command must be gone, once the lock cannot be kept.
    pub fn last_safe_moment(&self) -> Instant {
        self.at(SAFE_UNTIL).min(Instant::now() + self.ttl.mul_f64(SAFE_UNTIL - GIVE_UP_AT))
    }

    pub async fn release(&mut self) -> Result<()> {
        let (request, deadline) = (["LOCK.RELEASE", self.key, &self.owner, "ALL"], self.at(1.0));
        let deadline = deadline.min(Instant::now() + PATIENCE);
        self.servers.call(&request, self.ttl.mul_f64(RENEW_AT), deadline).await.map(drop)
    }
}
