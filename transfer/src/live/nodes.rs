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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_nodes_read_back_and_no_cut_line_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let slots = SlotSet::from_iter(
                (0..random.usize(..9)).filter_map(|_| Slot::new(random.usize(16_370..16_384))),
            );
            let host = random.choice(["", "10.0.0.1", "::1"]).unwrap().into();
            let node = Node {
                host,
                port: random.u16(..),
                is_myself: random.bool(),
                slots,
                is_moving_slots: random.bool(),
            };
            let flags = if node.is_myself { "myself,master" } else { "master" };
            let mut line = format!("id {}:{}@17000,name {flags} - 0 0 1 connected", node.host, node.port);
            for (first, last) in node.slots.runs() {
                line += &if first == last { format!(" {first}") } else { format!(" {first}-{last}") };
            }
            line += if node.is_moving_slots { " [7->-id]" } else { "" };
            assert!(
                (1..line.find("connected").unwrap() - 1).all(|len| parse_nodes(&line[..len]).is_none()),
                "{line}"
            );
            assert_eq!(parse_nodes(&line), Some(vec![node]));
        }
        assert_eq!(parse_nodes("id h:1 master - 0 0 1 connected 16384"), None);
    }
}
