//! The busiest keys of all shards, kept apart from the rest because each viewer may see different ones.

use std::cmp::Reverse;

use levee_common::net::{Client, LinkError};
use levee_common::resp::Value;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;
use serde::Serialize;

use crate::sight::Sight;

const SHOWN: usize = 8;
/// Of each member. More than are shown, as a viewer may not see all.
const FETCHED: &str = "16";
const MAX_SHOWN_BYTES: usize = 200;

#[derive(Clone)]
pub struct HotKey {
    name: Vec<u8>,
    database: u32,
    rate: i64,
}

/// Hottest first.
pub struct HotKeys(Vec<(ShardId, HotKey)>);

#[derive(Serialize)]
pub struct Listing {
    sight: &'static str,
    keys: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    key: String,
    database: u32,
    slot: usize,
    shard: ShardId,
    rate: i64,
}

/// A refusal, as from a node that is loading, gives none.
pub async fn fetch(client: &mut Client) -> Result<Vec<HotKey>, LinkError> {
    let reply = Value::decode(client.call(&["MEMORY", "HOTKEYS", "COUNT", FETCHED]).await?)?;
    let decode = |row: &Value<'_>| {
        let [Value::Bulk(name), Value::Integer(database), Value::Integer(rate @ 1..)] = *row.items()? else {
            return None;
        };
        Some(HotKey { name: name.into(), database: database.try_into().ok()?, rate })
    };
    Ok(reply.iter().flat_map(|(rows, _)| rows.items().unwrap_or_default()).filter_map(decode).collect())
}

impl FromIterator<(ShardId, HotKey)> for HotKeys {
    fn from_iter<I: IntoIterator<Item = (ShardId, HotKey)>>(keys: I) -> Self {
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_key(|(_, key)| Reverse(key.rate));
        Self(keys)
    }
}

impl HotKeys {
    pub fn seen_with(&self, sight: &Sight) -> Listing {
        let seen = self.0.iter().filter(|(_, key)| sight.sees(&key.name)).take(SHOWN);
        let rows = seen.map(|&(shard, HotKey { ref name, database, rate })| {
            let slot = if database == 0 { Slot::of_key(name) } else { Slot::of_database(database) };
            Row { key: legible(name), database, slot: slot.index(), shard, rate }
        });
        Listing { sight: sight.name(), keys: rows.collect() }
    }
}

/// Whatever is not UTF-8, is invisible or would reorder the text is escaped.
fn legible(name: &[u8]) -> String {
    let shown = name.get(..MAX_SHOWN_BYTES).unwrap_or(name);
    let letter = |letter: char| match letter {
        '"' | '\'' => letter.to_string(),
        _ if letter.is_ascii() => (letter as u8).escape_ascii().to_string(),
        _ => letter.escape_debug().to_string(),
    };
    let chunks = shown.utf8_chunks().map(|chunk| {
        format!("{}{}", String::from_iter(chunk.valid().chars().map(letter)), chunk.invalid().escape_ascii())
    });
    chunks.chain((shown.len() < name.len()).then(|| "…".into())).collect()
}
