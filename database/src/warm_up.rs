//! A warm-up on all the masters at once. While it lasts, none has changed, and no slot has moved.

use std::time::Duration;

use anyhow::{Result, anyhow};
use levee_client::{PATIENCE, Refusal, Shards, integer};
use levee_common::slot::SLOT_COUNT;
use tokio::time::{Instant, sleep};

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct WarmUp {
    pub id: String,
    pub masters: Vec<String>,
}

impl WarmUp {
    pub async fn begin(shards: &mut Shards, idle: Duration, prefixes: &[&str]) -> Result<Self> {
        let (id, idle, deadline) =
            (fastrand::i64(0..).to_string(), idle.as_millis().to_string(), Instant::now() + PATIENCE);
        loop {
            let warm_up = Self { id: id.clone(), masters: shards.find_masters().await?.to_vec() };
            let failure =
                match warm_up.covers_ring(shards, &[&["WARM.BEGIN", &id, &idle], prefixes].concat()).await {
                    Ok(true) => return Ok(warm_up),
                    Ok(false) => anyhow!("some slots have no master; see `levee cluster check`"),
                    Err(error) => error,
                };
            if failure.is::<Refusal>() || Instant::now() > deadline {
                return Err(failure);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns whether it has lasted everywhere.
    pub async fn end(self, shards: &mut Shards) -> bool {
        self.covers_ring(shards, &["WARM.END", &self.id]).await.unwrap_or(false)
    }

    pub async fn ask_all(&self, shards: &mut Shards, words: &[&str]) -> Result<Vec<Vec<u8>>> {
        shards.ask(self.masters.iter().map(|master| (&master[..], words))).await
    }

    async fn covers_ring(&self, shards: &mut Shards, words: &[&str]) -> Result<bool> {
        let replies = self.ask_all(shards, words).await?;
        Ok(replies.iter().filter_map(|reply| integer(reply)).sum::<i64>() == SLOT_COUNT as i64)
    }
}
