//! The server or cluster that is imported: logging in, and finding its masters.

use std::time::Duration;

use levee_common::net::Dialer;
use levee_common::peer::Seed;
use levee_common::resp::MalformedReply;
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::slot_set::SlotSet;

use super::nodes::{Node, parse_nodes};
use crate::{Cluster, Demand, Info, Link, LinkError, Result, TransferError};

const PATIENCE: Duration = Duration::from_secs(3);

pub struct Source {
    dialer: Dialer,
    /// Its name and version.
    pub server: String,
    pub keys: u64,
    pub masters: Vec<Master>,
}

pub struct Master {
    pub address: String,
    /// `None` unless the source is a cluster.
    pub slots: Option<SlotSet>,
    /// As it was when the master was found.
    info: Info,
}

/// For `map_err`.
pub(super) fn at_source(address: &str) -> impl Fn(LinkError) -> TransferError {
    move |cause| TransferError::Source { address: address.into(), cause }
}

impl Source {
    /// Any node of a cluster will do.
    pub fn discover(address: &str, dialer: Dialer) -> Result<Self> {
        let mut source = Self { dialer, server: String::new(), keys: 0, masters: Vec::new() };
        let mut link = source.connect(address).map_err(at_source(address))?;
        let info = Info::ask(&mut link, "default").map_err(at_source(address))?;
        if info.text("levee_version").is_some() {
            let cause = LinkError::Refused("it is Levee; use `levee backup` and `levee restore`".into());
            return Err(at_source(address)(cause));
        }
        source.server = match info.text("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", info.text("redis_version").unwrap_or_default()),
        };
        if info.number("cluster_enabled") != Some(1) {
            let (keys, masters) = (info.keys(), vec![Master { address: address.into(), slots: None, info }]);
            return Ok(Self { keys, masters, ..source });
        }
        for node in
            nodes(&mut link).map_err(at_source(address))?.into_iter().filter(|node| !node.slots.is_empty())
        {
            let address = address_of(&node, address);
            let failed = at_source(&address);
            let mut link = source.connect(&address).map_err(&failed)?;
            let info = Info::ask(&mut link, "default").map_err(&failed)?;
            source.keys += info.keys();
            let master = Master { address: address.clone(), slots: Some(node.slots), info };
            master.check_slots(&nodes(&mut link).map_err(failed)?)?;
            source.masters.push(master);
        }
        let served = source.masters.iter().flat_map(|master| &master.slots).map(SlotSet::len).sum();
        if served == SLOT_COUNT { Ok(source) } else { Err(TransferError::SourceIncomplete(served)) }
    }

    /// An estimate, which takes a master's keys to be of one size, and those of database 0 to be spread evenly.
    pub fn demand(&self, cluster: &Cluster) -> Demand {
        let (mut demand, ring, every_slot) =
            (Demand::default(), &cluster.first.ring, SlotSet::default().complement());
        for Master { slots, info, .. } in &self.masters {
            let slots = slots.as_ref().unwrap_or(&every_slot);
            let key_bytes = info.number("used_memory_dataset").unwrap_or(0) as f64 / info.keys() as f64;
            for (database, keys) in info.keyspace() {
                let bytes = (key_bytes * keys as f64) as u64;
                demand.databases = demand.databases.max(database as usize + 1);
                match database {
                    0 => {
                        slots.iter().for_each(|slot| demand.add(ring.owner(slot), bytes / slots.len() as u64))
                    }
                    _ => demand.add(ring.owner(Slot::of_database(database)), bytes),
                }
            }
        }
        demand
    }

    pub(super) fn connect(&self, address: &str) -> std::result::Result<Link, LinkError> {
        Link::open(&self.dialer, address, PATIENCE)
    }

    /// Where these slots are now, by the word of any node that answers.
    pub(super) fn locate(&self, slots: &SlotSet, known: &[String]) -> Option<String> {
        let mut known = Vec::from_iter(known);
        // One that has been cut off would go on naming the old master.
        fastrand::shuffle(&mut known);
        known.into_iter().find_map(|asked| {
            let nodes = nodes(&mut self.connect(asked).ok()?).ok()?;
            let owner = nodes.iter().find(|node| slots.without(&node.slots) != *slots)?;
            Some(address_of(owner, asked))
        })
    }
}

impl Master {
    /// A key that moves is deleted in one master's stream and created in another's, in no known order.
    pub(super) fn check_slots(&self, nodes: &[Node]) -> Result<()> {
        let is_moving = nodes.iter().any(|node| node.is_moving_slots);
        let are_together = nodes.iter().any(|node| Some(&node.slots) == self.slots.as_ref());
        if are_together && !is_moving {
            Ok(())
        } else {
            Err(TransferError::SourceResharding(self.address.clone()))
        }
    }
}

pub(super) fn nodes(link: &mut Link) -> std::result::Result<Vec<Node>, LinkError> {
    Ok(parse_nodes(&link.call(&["CLUSTER", "NODES"])?).ok_or(MalformedReply)?)
}

pub(super) fn address_of(node: &Node, asked: &str) -> String {
    match node.is_myself {
        true => asked.into(),
        false => Seed { host: node.host.clone(), port: node.port, peer_port: 0 }.to_string(),
    }
}
