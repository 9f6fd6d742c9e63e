//! How far the binlog has been acted on, which is kept in the cache itself.
//!
//! Losing it, as to a flush or to eviction, misses nothing: without one, every table is swept.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Error, Result, bail};
use levee_client::{Shards, integer};
use levee_common::resp::Value;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::watch::KeyKinds;
use crate::binlog::reader::Mark;
use crate::binlog::{Coordinates, Gap};

const FORMAT: u32 = 2;
/// Only the lock's present holder may write. The indexes lead to the first holder's token.
/// A request for a sweep is cleared along with storing the first position that has served it.
const STORE_IF_HELD: &str = "local lock = redis.call('LOCK.INFO', KEYS[1])
if not lock or lock[6][1][4] ~= tonumber(ARGV[1]) then return 0 end
redis.call('SET', KEYS[2], ARGV[2])
local request = redis.call('GET', KEYS[3])
if request == ARGV[3] then redis.call('DEL', KEYS[3]) elseif request then return 2 end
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
    pub key_kinds: KeyKinds,
}

impl Position {
    pub fn new(mark: Mark, caught_up_at: u64, tables: BTreeMap<String, Swept>) -> Self {
        Self { format: FORMAT, mark, caught_up_at, tables }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    GoOn,
    /// Some copy has asked for it since the position was loaded.
    Sweep,
}

pub struct Ledger {
    pub lock_key: String,
    pub key: String,
    /// Where any copy asks the lock's holder for a sweep, with a random word and the reason.
    request_key: String,
    token: i64,
    /// What may be stored. The follower moves it while an earlier one is on its way.
    pub position: RefCell<Option<Position>>,
    /// The request that this position has served, if any.
    served: String,
    /// The reason for a request that has yet to reach the cache.
    unsent: Option<String>,
    /// Where the server last could not read on.
    pub stuck_at: Option<Coordinates>,
}

impl Ledger {
    pub fn new(stem: &str) -> Self {
        let [lock_key, key, request_key] = ["lock", "position", "sweep"].map(|end| format!("{stem}:{end}"));
        let (token, position, served, unsent, stuck_at) = Default::default();
        Self { lock_key, key, request_key, token, position, served, unsent, stuck_at }
    }

    pub fn begin_turn(&mut self, token: i64) {
        (self.token, self.position) = (token, None.into());
    }

    /// The request outlives this process, and reaches whichever copy works.
    pub async fn request_sweep(&mut self, reason: &str, shards: &mut Shards) -> Result<()> {
        self.unsent = Some(reason.into());
        let request = format!("{:016x} {reason}", fastrand::u64(..));
        shards.call(&self.request_key, &["SET", &self.request_key, &request]).await?;
        self.unsent = None;
        Ok(())
    }

    /// Asks for a sweep if the failure is a [`Gap`]. Should the cache be away, the next load asks again.
    pub async fn note_failure(&mut self, failure: &Error, shards: &mut Shards) {
        let Some(Gap(problem)) = failure.downcast_ref() else { return };
        let cause = problem.split_once(": ").map_or(&problem[..], |(cause, _remedy)| cause);
        self.request_sweep(&format!("earlier, {cause}"), shards).await.ok();
    }

    /// Also returns why there is none, or why it must not be resumed from.
    pub async fn load(&mut self, shards: &mut Shards) -> Result<(Option<Position>, Option<String>)> {
        self.position.take();
        if let Some(reason) = self.unsent.clone() {
            self.request_sweep(&reason, shards).await?;
        }
        self.served = get(&self.request_key, shards).await?.unwrap_or_default();
        let json = get(&self.key, shards).await?;
        let position = json.as_ref().and_then(|json| serde_json::from_str(json).ok());
        let position = position.filter(|it: &Position| it.format == FORMAT);
        let gap = match (&json, &position) {
            (None, _) => {
                Some("no position is stored: this is a first start, or the cache has lost it".into())
            }
            (_, None) => Some(format!("{} is not a position in format {FORMAT}", self.key)),
            _ if self.served.is_empty() => None,
            _ => Some(self.served.split_once(' ').map_or(&self.served[..], |(_, reason)| reason).into()),
        };
        Ok((position, gap))
    }

    pub async fn store(&self, shards: &mut Shards) -> Result<Next> {
        let Some(json) = self.position.borrow().as_ref().map(serde_json::to_string).transpose()? else {
            return Ok(Next::GoOn);
        };
        let (Self { lock_key, key, request_key, served, .. }, token) = (self, self.token.to_string());
        let words = ["EVAL", STORE_IF_HELD, "3", lock_key, key, request_key, &token, &json, served];
        match integer(&shards.call(key, &words).await?) {
            Some(1) => Ok(Next::GoOn),
            Some(2) => Ok(Next::Sweep),
            _ => bail!("lost the lock"),
        }
    }

    /// Stores it at intervals, until a sweep is asked for. With its own connections, no deletion waits behind that.
    pub async fn keep(&self, interval: Duration, mut shards: Shards) -> Result<()> {
        while self.store(&mut shards).await? == Next::GoOn {
            sleep(interval).await;
        }
        Ok(())
    }
}

async fn get(key: &str, shards: &mut Shards) -> Result<Option<String>> {
    let reply = shards.call(key, &["GET", key]).await?;
    let Some((Value::Bulk(text), _)) = Value::decode(&reply)? else { return Ok(None) };
    Ok(Some(String::from_utf8_lossy(text).into()))
}
