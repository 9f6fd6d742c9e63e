//! What a plan would do, and the reasons for refusing it. The field names are those of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::ensure;
use indicatif::HumanBytes;
use levee_common::resharding::{Intent, Purpose};
use levee_common::ring::ShardId;
use levee_common::topology::MemberId;
use serde::Serialize;

use crate::cluster::survey::Survey;
use crate::cluster::vitals::Vitals;
use crate::table;

#[derive(Serialize)]
pub struct Preview {
    summary: String,
    slots_to_move: usize,
    /// Estimated as if each shard's keys were spread evenly over its slots.
    bytes_to_move: u64,
    shards: Vec<Row>,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    /// Zero for one that goes.
    weight: u32,
    slots_before: usize,
    slots_after: usize,
    bytes_before: u64,
    bytes_after: u64,
    #[serde(skip)]
    master: Option<MemberId>,
}

impl Preview {
    pub fn of(survey: &Survey, intent: &Intent, vitals: &BTreeMap<MemberId, Vitals>) -> anyhow::Result<Self> {
        let (topology, Intent { purpose, goal, .. }) = (&survey.topology, intent);
        let mut masters =
            BTreeMap::from_iter(topology.shards.iter().map(|(&id, it)| (id, (&it.name, it.master))));
        if let Purpose::AddShard { id, name, master, .. } = purpose {
            masters.insert(*id, (name, *master));
        }
        let row = |(id, (name, master)): (ShardId, (&String, MemberId))| {
            let (slots_before, slots_after) = (topology.ring.slot_count(id), goal.slot_count(id));
            let bytes = vitals.get(&master).filter(|_| slots_before > 0).map_or(0, |it| it.used_memory);
            let (name, weight, master) = (name.clone(), goal.weight(id).unwrap_or(0), Some(master));
            (
                id,
                Row {
                    name,
                    weight,
                    slots_before,
                    slots_after,
                    bytes_before: bytes,
                    bytes_after: bytes,
                    master,
                },
            )
        };
        let mut rows = BTreeMap::from_iter(masters.into_iter().map(row));
        let mut transfers = BTreeMap::<_, usize>::new();
        intent
            .pending(&topology.ring)
            .for_each(|(_, from, to)| *transfers.entry((from, to)).or_default() += 1);
        let mut bytes_to_move = 0;
        for (&(from, to), &slots) in &transfers {
            for shard in [from, to].iter().filter_map(|id| topology.shards.get(id)) {
                ensure!(
                    survey.serves(shard) && vitals.contains_key(&shard.master),
                    "{} is not serving, so its slots cannot move without losing data; see `levee cluster check`",
                    shard.name
                );
            }
            let bytes = rows[&from].bytes_before * slots as u64 / rows[&from].slots_before as u64;
            rows.entry(from).and_modify(|row| row.bytes_after -= bytes);
            rows.entry(to).and_modify(|row| row.bytes_after += bytes);
            bytes_to_move += bytes;
        }
        for row in rows.values() {
            row.master
                .and_then(|it| vitals.get(&it))
                .map_or(Ok(()), |it| row.check_room(it, intent.may_evict))?;
        }
        let (summary, slots_to_move) = (summary(survey, intent), transfers.values().sum());
        Ok(Self { summary, slots_to_move, bytes_to_move, shards: rows.into_values().collect() })
    }
}

impl Row {
    fn check_room(&self, vitals: &Vitals, may_evict: bool) -> anyhow::Result<()> {
        let fits = vitals.max_memory == 0 || self.bytes_after <= vitals.max_memory.max(self.bytes_before);
        ensure!(
            fits || (may_evict && vitals.evicts),
            "{} would hold about {}, and its maxmemory is {}; raise that{}",
            self.name,
            HumanBytes(self.bytes_after),
            HumanBytes(vitals.max_memory),
            if vitals.evicts { ", or pass --evict" } else { "" }
        );
        Ok(())
    }
}

fn summary(survey: &Survey, intent: &Intent) -> String {
    let shards = &survey.topology.shards;
    match &intent.purpose {
        Purpose::AddShard { name, master, replicas, .. } => {
            let members = || [*master].into_iter().chain(replicas.iter().copied());
            let taken = members().filter_map(|member| {
                let (_, shard) = survey.topology.shard_of(member)?;
                Some(format!(" {} stops being an extra replica of {}.", survey.name(member), shard.name))
            });
            format!("Add {name} on {}.{}", survey.names(members()), String::from_iter(taken))
        }
        Purpose::RemoveShard(id) => {
            format!("Remove {}, and keep {} as spare.", shards[id].name, survey.names(shards[id].copies()))
        }
        Purpose::SetWeight(id) => {
            format!("Give {} the weight {}.", shards[id].name, intent.goal.weight(*id).unwrap_or(0))
        }
        Purpose::Rebalance => "Bring every shard within 5% of its share.".into(),
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.summary)?;
        let rows = self.shards.iter().map(|row| {
            let slots = format!("{} -> {}", row.slots_before, row.slots_after);
            let memory = format!("{} -> {}", HumanBytes(row.bytes_before), HumanBytes(row.bytes_after));
            [row.name.clone(), row.weight.to_string(), slots, memory]
        });
        table::write(f, ["SHARD", "WEIGHT", "SLOTS", "MEMORY"], rows)?;
        writeln!(f, "\n{} slots move, with about {}.", self.slots_to_move, HumanBytes(self.bytes_to_move))
    }
}
