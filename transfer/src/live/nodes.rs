//! Reading `CLUSTER NODES`.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

#[derive(Debug, PartialEq)]
pub struct Node {
    /// Empty if the node that answered does not know its own.
    pub host: String,
    pub port: u16,
    pub is_myself: bool,
    /// A replica has none.
    pub slots: SlotSet,
    /// Only the node that answered says so.
    pub is_moving_slots: bool,
}

pub fn parse_nodes(text: &str) -> Option<Vec<Node>> {
    text.lines().map(parse_line).collect()
}

fn parse_line(line: &str) -> Option<Node> {
    let mut fields = line.split(' ');
    let (host, port) = fields.nth(1)?.split('@').next()?.rsplit_once(':')?;
    let is_myself = fields.next()?.split(',').any(|flag| flag == "myself");
    let (mut slots, mut is_moving_slots) = (SlotSet::default(), false);
    fields.nth(4)?;
    for run in fields {
        if run.starts_with('[') {
            is_moving_slots = true;
        } else {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            slots.insert_run(Slot::new(first.parse().ok()?)?, Slot::new(last.parse().ok()?)?);
        }
    }
    Some(Node { host: host.into(), port: port.parse().ok()?, is_myself, slots, is_moving_slots })
}
