//! Forming from the cluster file, and remembering what was formed.

use std::fs;
use std::net::TcpListener;

use super::slots;
use crate::support::{Cluster, Node, Process, levee, wait_until};

#[test]
fn forms_in_any_start_order() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let mut cluster = Cluster::configure(&[1, 1, 1]);
        cluster.start_node(order[0]);
        let mut first = cluster.connect(order[0]);
        assert_eq!(first.field("CLUSTER INFO", "cluster_state"), "fail");
        let refusal = first.call("SET key value");
        assert!(refusal.starts_with("-CLUSTERDOWN"), "{refusal}");

        cluster.start_node(order[1]);
        cluster.start_node(order[2]);
        cluster.wait_until_serving();
        assert_eq!(slots(&cluster, 0), slots(&cluster, 1));
        assert_eq!(slots(&cluster, 0), slots(&cluster, 2));
    }
}

#[test]
fn keeps_its_ring_and_ids_when_all_are_killed_whatever_the_file_now_says() {
    let mut cluster = Cluster::start(3);
    let before = slots(&cluster, 0);
    (0..3).for_each(|node| cluster.kill_node(node));
    let edited = fs::read_to_string(&cluster.path).unwrap().replacen("weight = 1", "weight = 5", 1);
    fs::write(&cluster.path, edited).unwrap();

    cluster.start_all_nodes();
    (0..3).for_each(|node| assert_eq!(slots(&cluster, node), before));
}

#[test]
fn any_one_node_can_die_and_return_while_the_others_serve() {
    let mut cluster = Cluster::start(3);
    let before = slots(&cluster, 0);
    for node in 0..3 {
        cluster.kill_node(node);
        let survivor = (node + 1) % 3;
        let key = cluster.keys_on(survivor).next().unwrap();
        assert_eq!(cluster.connect(survivor).call(&format!("SET {key} value")), "+OK\r\n");

        cluster.start_node(node);
        let (mut returned, key) = (cluster.connect(node), cluster.keys_on(node).next().unwrap());
        wait_until("the node to serve again", || returned.call(&format!("SET {key} value")) == "+OK\r\n");
        assert_eq!(slots(&cluster, node), before);
    }
}

#[test]
fn a_node_names_the_address_that_is_in_use() {
    let cluster = Cluster::configure(&[1]);
    let member = &cluster.file.members[0];
    for address in [member.address(), member.peer_address()] {
        let _squatter = TcpListener::bind(&address).unwrap();
        let output = Process::failure(levee(["node", "--id", "node-1", "--cluster"]).arg(&cluster.path));
        assert!(output.contains(&address) && output.contains("in use"), "{output}");
    }
}

#[test]
fn a_node_that_is_not_in_the_file_is_told_which_are() {
    let cluster = Cluster::configure(&[1, 1]);
    let output = Process::failure(levee(["node", "--id", "node-9", "--cluster"]).arg(&cluster.path));
    assert!(output.contains("node-9") && output.contains("node-1, node-2"), "{output}");
}

#[test]
fn masters_that_start_from_one_snapshot_each_keep_their_own_keys() {
    let lone = Node::start();
    let mut client = lone.connect();
    (0..1000).for_each(|key| assert_eq!(client.call(&format!("SET key:{key} 1")), "+OK\r\n"));
    client.call("SAVE");
    let folder = client.call("CONFIG GET dir").lines().last().unwrap().to_owned();

    let mut cluster = Cluster::configure(&[1, 1]);
    for dir in cluster.file.members.iter().map(|member| cluster.file.member_dir(member)) {
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::copy(format!("{folder}/dump.rdb"), dir.join("dump.rdb")).unwrap();
    }
    cluster.start_all_nodes();
    for node in 0..2 {
        let own = cluster.keys_on(node).take_while(|key| key.len() < "key:1000".len()).count();
        wait_until("the others' keys to go", || {
            cluster.connect(node).call("DBSIZE") == format!(":{own}\r\n")
        });
    }
}
