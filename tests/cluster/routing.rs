//! Each key is served by its owner alone, and clients find that owner.

use levee_common::slot::Slot;
use redis::cluster::ClusterClient;
use redis::{Commands, ProtocolVersion};

use super::query;
use crate::support::Cluster;

#[test]
fn a_node_serves_its_own_slots_and_redirects_the_rest() {
    let cluster = Cluster::start(3);
    let (mut owner, mut other) = (cluster.connect(1), cluster.connect(0));
    let key = cluster.keys_on(1).next().unwrap();
    let slot = Slot::of_key(key.as_bytes());
    assert_eq!(other.call(&format!("CLUSTER KEYSLOT {key}")), format!(":{slot}\r\n"));

    let moved = format!("-MOVED {slot} 127.0.0.1:{}\r\n", cluster.port(1));
    assert_eq!(other.call(&format!("SET {key} value")), moved);
    assert_eq!(other.call(&format!("GET {key}")), moved);
    assert_eq!(other.call("DBSIZE"), ":0\r\n");

    assert_eq!(owner.call(&format!("MSET {{{key}}}a 1 {{{key}}}b 2")), "+OK\r\n");
    assert_eq!(owner.call(&format!("CLUSTER COUNTKEYSINSLOT {slot}")), ":2\r\n");
    let mut keys: Vec<String> = query(&cluster, 1, &format!("CLUSTER GETKEYSINSLOT {slot} 10"));
    keys.sort();
    assert_eq!(keys, [format!("{{{key}}}a"), format!("{{{key}}}b")]);
}

#[test]
fn keys_of_different_slots_are_refused_even_on_one_shard() {
    let cluster = Cluster::start(1);
    let mut connection = cluster.connect(0);
    for command in ["MSET a 1 b 2", "MGET a b", "DEL a b", "RENAME a b"] {
        assert_eq!(connection.call(command), "-CROSSSLOT Keys in request don't hash to the same slot\r\n");
    }
    assert_eq!(connection.call("DBSIZE"), ":0\r\n");
}

#[test]
fn a_cluster_client_and_the_router_see_the_same_keys() {
    let mut cluster = Cluster::start(3);
    let mut router = cluster.start_router();
    for protocol in [ProtocolVersion::RESP2, ProtocolVersion::RESP3] {
        let seed = format!("redis://127.0.0.1:{}", cluster.port(0));
        let client = ClusterClient::builder([seed]).use_protocol(protocol).build().unwrap();
        let mut client = client.get_connection().unwrap();
        for key in (0..3).flat_map(|node| cluster.keys_on(node).take(50)) {
            let () = client.set(&key, 40).unwrap();
            assert_eq!(router.call(&format!("INCRBY {key} 2")), ":42\r\n");
            assert_eq!(client.get(&key), Ok(42));
        }
    }
    (0..3).for_each(|node| assert_eq!(cluster.connect(node).call("DBSIZE"), ":50\r\n"));
}
