//! `levee cluster locate`: where a key lives.

use std::ffi::OsString;
use std::fmt;

use levee_common::peer::Seed;
use levee_common::slot::Slot;
use serde::Serialize;

use super::survey::Survey;
use crate::operator::Operator;
use crate::table;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  levee cluster locate 'cart:{42}'
  levee cluster locate jobs --db 1")]
pub struct Args {
    /// It need not exist
    key: OsString,
    /// The key's database. Each but 0 lives whole in one slot
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    db: u32,
}

#[derive(Serialize)]
struct Location {
    slot: Slot,
    shard: String,
    master: Holder,
    replicas: Vec<Holder>,
}

#[derive(Serialize)]
struct Holder {
    name: String,
    address: String,
    in_sync: bool,
}

pub async fn run(operator: &Operator, Args { key, db }: Args) -> anyhow::Result<()> {
    let topology = Survey::take(operator).await?.topology;
    let slot = if db == 0 { Slot::of_key(key.as_encoded_bytes()) } else { Slot::of_database(db) };
    let shard = &topology.shards[&topology.ring.owner(slot)];
    let holder = |id| {
        let member = &topology.members[id];
        Holder {
            name: member.name.clone(),
            address: Seed::from(member).to_string(),
            in_sync: shard.is_candidate(*id),
        }
    };
    let (master, replicas) = (holder(&shard.master), shard.replicas.iter().map(holder).collect());
    operator.report(&Location { slot, shard: shard.name.clone(), master, replicas })
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Slot {}, on {}.\n", self.slot, self.shard)?;
        let replicas =
            self.replicas.iter().map(|it| (it, if it.in_sync { "replica" } else { "replica, behind" }));
        let holders = [(&self.master, "master")].into_iter().chain(replicas);
        let rows = holders.map(|(holder, role)| [&holder.name, &holder.address, role].map(String::from));
        table::write(f, ["MEMBER", "ADDRESS", "ROLE"], rows)
    }
}
