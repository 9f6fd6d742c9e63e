//! The commands from which clients and operators learn the layout.

use std::collections::{HashMap, HashSet};

use redis::Value;

use super::{Range, parsed, query, slots};
use crate::support::{Cluster, Process, levee};

fn weighted_cluster() -> Cluster {
    let mut cluster = Cluster::configure(&[1, 2, 1]);
    cluster.start_all_nodes();
    cluster
}

fn id(cluster: &Cluster, node: usize) -> String {
    query(cluster, node, "CLUSTER MYID")
}

fn arcs_of(cluster: &Cluster, node: usize) -> Vec<(usize, usize)> {
    let arcs = cluster.file.ring.arcs_of(cluster.file.shards[node].id);
    arcs.map(|arc| (arc.first.index(), arc.last.index())).collect()
}

#[test]
fn slots_info_and_myid_describe_the_ring() {
    let cluster = weighted_cluster();
    let ids: Vec<_> = (0..3).map(|node| id(&cluster, node)).collect();
    assert!(
        ids.iter().all(|id| id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())),
        "{ids:?}"
    );
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 3);

    let ranges = cluster.file.ring.arcs().iter().map(|arc| {
        let (node, first, last) = (cluster.node_of_slot(arc.first), arc.first.index(), arc.last.index());
        Range { first, last, host: "127.0.0.1".into(), port: cluster.port(node), id: ids[node].clone() }
    });
    assert_eq!(slots(&cluster, 0), ranges.collect::<Vec<_>>());

    let mut connection = cluster.connect(2);
    assert_eq!(connection.field("CLUSTER INFO", "cluster_slots_assigned"), "16384");
    assert_eq!(connection.field("CLUSTER INFO", "cluster_known_nodes"), "3");
    assert_eq!(connection.field("CLUSTER INFO", "cluster_size"), "3");
    assert_eq!(connection.field("INFO", "cluster_enabled"), "1");
}

#[test]
fn shards_lists_each_master_with_its_arcs() {
    let cluster = weighted_cluster();
    let shards: Vec<HashMap<String, Value>> = query(&cluster, 0, "CLUSTER SHARDS");
    assert_eq!(shards.len(), 3);
    for (node, shard) in shards.into_iter().enumerate() {
        assert_eq!(parsed::<Vec<(usize, usize)>>(shard["slots"].clone()), arcs_of(&cluster, node));
        let [master]: [HashMap<String, String>; 1] = parsed(shard["nodes"].clone());
        assert_eq!(master["id"], id(&cluster, node));
        assert_eq!(master["port"], cluster.port(node).to_string());
        assert_eq!(
            [&master["endpoint"], &master["role"], &master["health"]],
            ["127.0.0.1", "master", "online"]
        );
    }
}

#[test]
fn nodes_has_the_line_format_that_clients_parse() {
    let cluster = weighted_cluster();
    let text: String = query(&cluster, 1, "CLUSTER NODES");
    assert_eq!(text.lines().count(), 3);
    for (node, member) in cluster.file.members.iter().enumerate() {
        let id = id(&cluster, node);
        let fields: Vec<_> = text.lines().find(|line| line.starts_with(&id)).unwrap().split(' ').collect();
        assert!(fields[1].starts_with(&format!("{}@{}", member.address(), member.peer_port)), "{text}");
        assert_eq!(fields[2], if node == 1 { "myself,master" } else { "master" });
        assert_eq!([fields[3], fields[7]], ["-", "connected"]);
        let arcs: Vec<_> =
            arcs_of(&cluster, node).iter().map(|(first, last)| format!("{first}-{last}")).collect();
        assert_eq!(fields[8..], arcs);
    }
}

#[test]
fn cluster_status_shows_each_shard_and_its_share() {
    let cluster = weighted_cluster();
    let output =
        Process::success(&mut levee(["cluster", "status", "--seed", &cluster.file.members[2].address()]));
    for (node, share) in ["25.0%", "50.0%", "25.0%"].into_iter().enumerate() {
        let row = output.lines().find(|line| line.contains(&cluster.file.shards[node].name));
        let address = cluster.file.members[node].address();
        assert!(row.is_some_and(|row| row.contains(&address) && row.contains(share)), "{output}");
    }
}

#[test]
fn cluster_status_names_a_seed_that_is_down() {
    let cluster = Cluster::configure(&[1]);
    let seed = cluster.file.members[0].address();
    let output = Process::failure(&mut levee(["cluster", "status", "--seed", &seed]));
    assert!(output.contains(&seed), "{output}");
}
