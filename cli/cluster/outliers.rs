//! `levee cluster hotkeys` and `bigkeys`: what the masters have noticed, in one list.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use anyhow::ensure;
use clap::value_parser;
use futures_util::future::join_all;
use indicatif::HumanBytes;
use levee_common::net::Dialer;
use levee_common::peer::Seed;
use levee_common::resp::{MalformedReply, Value};
use levee_transfer::{Link, LinkError};
use serde::Serialize;

use super::survey::Survey;
use crate::operator::Operator;
use crate::table;

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// How many keys to list
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u8).range(1..=128))]
    count: u8,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Hot,
    Big,
}

#[derive(Serialize)]
struct Outlier {
    /// Bytes that are not UTF-8 are written as `\xff`.
    key: String,
    database: i64,
    shard: String,
    #[serde(flatten)]
    measure: Measure,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum Measure {
    Heat {
        requests_per_second: i64,
    },
    Size {
        bytes: i64,
        #[serde(rename = "type")]
        type_name: String,
    },
}

#[derive(Serialize)]
struct Listing {
    #[serde(skip)]
    kind: Kind,
    keys: Vec<Outlier>,
}

pub async fn run(operator: &Operator, kind: Kind, Args { count }: Args) -> anyhow::Result<()> {
    let topology = Survey::take(operator).await?.topology;
    let asked = topology.shards.values().map(|shard| {
        let (name, address) = (shard.name.clone(), Seed::from(&topology.members[&shard.master]).to_string());
        let dialer = operator.trust.dialer();
        tokio::task::spawn_blocking(move || {
            ask(&dialer, &address, &name, kind, count)
                .map_err(|error| format!("{name} at {address}: {error}"))
        })
    });
    let (mut keys, mut failures) = (Vec::new(), Vec::new());
    for answer in join_all(asked).await {
        answer?.map_or_else(|failure| failures.push(failure), |answer| keys.extend(answer));
    }
    keys.sort_by_key(|outlier| Reverse(outlier.measure.clone()));
    keys.truncate(count.into());
    operator.report(&Listing { kind, keys })?;
    ensure!(failures.is_empty(), "the list lacks the keys of {}", failures.join("; "));
    Ok(())
}

fn ask(
    dialer: &Dialer,
    address: &str,
    shard: &str,
    kind: Kind,
    count: u8,
) -> Result<Vec<Outlier>, LinkError> {
    let mut link = Link::open(dialer, address, PATIENCE)?;
    let subcommand = if let Kind::Hot = kind { "HOTKEYS" } else { "BIGKEYS" };
    let reply = link.ask(&["MEMORY", subcommand, "COUNT", &count.to_string()])?;
    let Value::Array(rows) = reply else { return Err(MalformedReply.into()) };
    let read = |row: &Value<'_>| {
        let Value::Array(cells) = row else { return None };
        let [Value::Bulk(key), Value::Integer(database), ref rest @ ..] = cells[..] else { return None };
        let measure = match *rest {
            [Value::Integer(requests_per_second)] => Measure::Heat { requests_per_second },
            [Value::Integer(bytes), Value::Bulk(name)] => Measure::Size { bytes, type_name: as_text(name) },
            _ => return None,
        };
        Some(Outlier { key: as_text(key), database, shard: shard.into(), measure })
    };
    Ok(rows.iter().map(read).collect::<Option<_>>().ok_or(MalformedReply)?)
}

fn as_text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = match (self.kind, self.keys.is_empty()) {
            (Kind::Hot, true) => return writeln!(f, "No key stands out in the recent requests."),
            (Kind::Big, true) => return writeln!(f, "No key of more than 4 KiB has been seen."),
            (Kind::Hot, false) => "REQUESTS/S",
            (Kind::Big, false) => "SIZE",
        };
        let rows = self.keys.iter().map(|outlier| {
            let measure = match &outlier.measure {
                Measure::Heat { requests_per_second } => requests_per_second.to_string(),
                Measure::Size { bytes, type_name } => format!("{} {type_name}", HumanBytes(*bytes as u64)),
            };
            // A key's name must not be able to steer the terminal.
            let shown = |letter: char| {
                if letter.is_control() { letter.escape_default().collect() } else { letter.to_string() }
            };
            [
                measure,
                outlier.shard.clone(),
                outlier.database.to_string(),
                outlier.key.chars().map(shown).collect(),
            ]
        });
        table::write(f, [heading, "SHARD", "DB", "KEY"], rows)
    }
}
