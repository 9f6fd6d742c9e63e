//! How far the binlog has been acted on, which is kept in the cache itself.
//!
//! Losing it, as to a flush or to eviction, misses nothing: without one, every table is swept.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use levee_client::{Shards, integer};
use levee_common::resp::Value;
use serde::{Deserialize, Serialize};

use crate::binlog::Coordinates;
use crate::binlog::reader::Mark;

const FORMAT: u32 = 1;
/// Only the lock's present holder may write. The indexes lead to the first holder's token.
const STORE_IF_HELD: &str = "local lock = redis.call('LOCK.INFO', KEYS[1])
if not lock or lock[6][1][4] ~= tonumber(ARGV[1]) then return 0 end
redis.call('SET', KEYS[2], ARGV[2])
return 1";

#[derive(Debug, Serialize, Deserialize)]
pub struct Position {
    format: u32,
    /// The deletions for all before it have been acknowledged.
    pub mark: Mark,
    pub caught_up_at: u64,
    pub tables: BTreeMap<String, Swept>,
}

/// A table as it was when all its keys were last deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swept {
    /// That covered every change before here. So those events are passed over, whatever columns they had.
    pub until: Coordinates,
    /// Of its definition and its mapping.
    pub digest: String,
    pub integer_columns: Vec<String>,
}

impl Position {
    pub fn new(mark: Mark, caught_up_at: u64, tables: BTreeMap<String, Swept>) -> Self {
        Self { format: FORMAT, mark, caught_up_at, tables }
    }
}

pub struct Ledger {
    pub lock_key: String,
    pub key: String,
    token: i64,
    /// What may be stored.
    pub position: Option<Position>,
    /// Why the stored one must not be resumed from, until another has been stored.
    pub distrust: Option<String>,
    /// Where the server last could not read on.
    pub stuck_at: Option<Coordinates>,
}

impl Ledger {
    pub fn new(lock_key: String, key: String, is_distrusted: bool) -> Self {
        let distrust = is_distrusted.then(|| "--sweep was given".into());
        Self { lock_key, key, token: 0, position: None, distrust, stuck_at: None }
    }

    pub fn begin_turn(&mut self, token: i64) {
        (self.token, self.position) = (token, None);
    }

    /// The inner error says why there is none.
    pub async fn load(&self, shards: &mut Shards) -> Result<Result<Position, String>> {
        let reply = shards.call(&self.key, &["GET", &self.key]).await?;
        let Some((Value::Bulk(json), _)) = Value::decode(&reply)? else {
            return Ok(Err("no position is stored: this is a first start, or the cache has lost it".into()));
        };
        let position = serde_json::from_slice(json).ok().filter(|it: &Position| it.format == FORMAT);
        Ok(position.ok_or_else(|| format!("{} is not a position in format {FORMAT}", self.key)))
    }

    pub async fn store(&mut self, shards: &mut Shards) -> Result<()> {
        let Some(position) = &self.position else { return Ok(()) };
        let (token, json) = (self.token.to_string(), serde_json::to_string(position)?);
        let reply = shards
            .call(&self.key, &["EVAL", STORE_IF_HELD, "2", &self.lock_key, &self.key, &token, &json])
            .await?;
        ensure!(integer(&reply) == Some(1), "lost the lock");
        self.distrust = None;
        Ok(())
    }
}
