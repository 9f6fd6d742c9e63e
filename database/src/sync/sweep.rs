//! What is done when it cannot be told which rows have changed: every key of the table goes.

use std::time::Duration;

use anyhow::{Context, Result};
use levee_client::{Batch, Refusal, Shards};
use levee_common::resp::Value;
use tokio::time::sleep;

use super::watch::Watch;
use crate::Database;
use crate::filter::Additions;
use crate::mapping::Table;
use crate::warm_up::WarmUp;

/// The longest that a master allows.
const IDLE: Duration = Duration::from_secs(86_400);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const PAGE: &str = "1000";

pub struct Sweep<'a> {
    pub table: &'a Table,
    /// Keys with other text in the place of these are not the table's.
    pub integer_columns: &'a [&'a str],
}

impl Sweep<'_> {
    /// Returns how many keys it has deleted.
    pub async fn run(&self, shards: &mut Shards) -> Result<u64> {
        let mut deleted = 0;
        while self.table.templates().next().is_some() {
            // This watches no key. It only tells whether a scan could have missed some.
            let witness = WarmUp::begin(shards, IDLE, &[]).await?;
            let outcome = self.pass(shards, &witness, &mut deleted).await;
            match (witness.end(shards).await, outcome) {
                (true, Ok(())) => break,
                (_, Err(error)) if error.is::<Refusal>() => return Err(error),
                _ => tracing::warn!("masters or slots have changed, so {} is swept again", self.table.name),
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(deleted)
    }

    async fn pass(&self, shards: &mut Shards, witness: &WarmUp, deleted: &mut u64) -> Result<()> {
        let mut prefixes = Vec::from_iter(self.table.templates().map(|template| &template.prefix[..]));
        prefixes.sort_unstable();
        prefixes.dedup_by(|later, earlier| later.starts_with(*earlier));
        // First, so that a fill which began before is either refused, or there for the scan to find.
        witness.ask_all(shards, &[&["CACHE.VOID"], &prefixes[..]].concat()).await?;
        for prefix in prefixes {
            let mut sharing = self.table.templates().filter(|template| template.prefix.starts_with(prefix));
            *deleted += match sharing.all(|template| template.holes.is_empty() && template.prefix == prefix) {
                true => delete(shards, [prefix.as_bytes()].into_iter()).await?,
                false => self.scan(shards, &witness.masters, prefix).await?,
            };
        }
        Ok(())
    }

    async fn scan(&self, shards: &mut Shards, masters: &[String], prefix: &str) -> Result<u64> {
        let escaped =
            prefix.chars().flat_map(|it| "*?[\\".contains(it).then_some('\\').into_iter().chain([it]));
        let pattern = String::from_iter(escaped.chain(['*']));
        let (mut cursors, mut deleted) =
            (Vec::from_iter(masters.iter().map(|it| (&it[..], String::from("0")))), 0);
        while !cursors.is_empty() {
            let requests = cursors.iter().map(|(master, cursor)| {
                (*master, ["SCAN", cursor, "MATCH", &pattern, "COUNT", PAGE, "WITHABSENT"])
            });
            let (replies, mut keys) = (shards.ask(requests).await?, Vec::new());
            for ((_, cursor), reply) in cursors.iter_mut().zip(&replies) {
                *cursor = read_page(reply, &mut keys).context("SCAN gave an unexpected reply")?;
            }
            let is_integer = |column: &str| self.integer_columns.contains(&column);
            keys.retain(|key| self.table.templates().any(|template| template.matches(key, is_integer)));
            deleted += delete(shards, keys.into_iter()).await?;
            cursors.retain(|(_, cursor)| cursor != "0");
        }
        Ok(deleted)
    }
}

/// Returns the cursor.
fn read_page<'a>(reply: &'a [u8], keys: &mut Vec<&'a [u8]>) -> Option<String> {
    let (page, _) = Value::decode(reply).ok()??;
    let [Value::Bulk(cursor), listed] = page.items()? else { return None };
    keys.extend(
        listed.items()?.iter().filter_map(|key| if let Value::Bulk(key) = key { Some(*key) } else { None }),
    );
    String::from_utf8(cursor.to_vec()).ok()
}

async fn delete(shards: &mut Shards, keys: impl Iterator<Item = &[u8]>) -> Result<u64> {
    let mut batch = Batch::default();
    keys.for_each(|key| batch.push(key, &[b"DEL", key]));
    Ok(shards.run(&batch).await? as u64)
}

/// Rows may have been added unseen, and the filter would deny them. Deleting it would deny all.
pub async fn refill_filter(watch: &Watch, database: &Database, shards: &mut Shards) -> Result<()> {
    let Some((filter, columns)) = watch.table.filter.as_ref().zip(watch.columns.as_ref()) else {
        return Ok(());
    };
    let Ok(shape) = filter.shape(&watch.table, columns) else {
        tracing::error!("the filter {} can no longer be kept, and may deny rows that exist", filter.key);
        return Ok(());
    };
    if !filter.exists(shards).await? {
        return Ok(());
    }
    Additions::to_both(filter).add_table(database, &watch.name, &shape, shards).await
}
