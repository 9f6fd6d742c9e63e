//! Several threads, reads from replicas, and the near cache.

use super::{Router, converse};
use crate::failover::site::PAIR;
use crate::support::{Cluster, wait_until};

#[test]
fn clients_on_different_threads_reach_each_other() {
    let cluster = Cluster::start(1);
    let router = Router::start(&cluster.path, &["--threads", "3"]);
    let [mut reader, mut listener, mut admin] = [(); 3].map(|()| router.connect());
    let id = listener.call("CLIENT ID")[1..].trim_end().to_owned();
    listener.call("SUBSCRIBE __redis__:invalidate");
    converse(&mut reader, &[(&format!("CLIENT TRACKING ON REDIRECT {id}"), "+OK|"), ("GET a", "$-1|")]);
    converse(&mut admin, &[("SET a 1", "+OK|")]);
    assert!(listener.reply().ends_with("__redis__:invalidate\r\n*1\r\n$1\r\na\r\n"));

    wait_until("the first client to go", || admin.call("CLIENT LIST").matches(" addr=").count() == 3);
    converse(&mut admin, &[("CLIENT KILL TYPE pubsub", ":1|"), ("CLIENT PAUSE 60000 WRITE", "+OK|")]);
    listener.expect_close();
    reader.send_bytes("SET a 2\r\n");
    wait_until("the write to be held", || admin.call("CLIENT LIST").contains(" flags=bt"));
    converse(&mut admin, &[("GET a", "$1|1|"), ("CLIENT UNPAUSE", "+OK|")]);
    assert_eq!(reader.reply(), "+OK\r\n");
}

#[test]
fn replicas_take_reads_without_reordering_a_pipeline() {
    let mut site = PAIR.start();
    let router = Router::start(&site.path, &["--read-from-replicas"]);
    let (mut client, replica) = (router.connect(), site.replica(0));
    for round in 1..50 {
        let (old, new) = (format!(":{}|", round - 1), format!(":{round}|"));
        site.wait_until_level(site.master(0), replica);
        converse(&mut client, &[("LLEN a", &old), ("RPUSH a x", &new), ("LLEN a", &new)]);
    }
    assert_ne!(site.connect(replica).field("INFO", "keyspace_hits"), "0");
    site.kill(replica);
    converse(&mut client, &[("LLEN a", ":49|")]);
}

#[test]
fn the_near_cache_spares_the_shard_and_follows_its_writes() {
    let cluster = Cluster::start(1);
    let router = Router::start(&cluster.path, &["--near-cache", "hot:", "--near-cache", "hot:inner:"]);
    let (mut client, mut node) = (router.connect(), cluster.connect(0));
    client.call("MSET hot:1 old cold old");
    (0..1000).for_each(|_| converse(&mut client, &[("GET hot:1", "$3|old|"), ("GET cold", "$3|old|")]));
    let hits: u32 = node.field("INFO", "keyspace_hits").parse().unwrap();
    assert!((1001..1100).contains(&hits), "the node had {hits} reads");

    for round in 100..200 {
        converse(
            &mut client,
            &[(&format!("SET hot:1 {round}"), "+OK|"), ("GET hot:1", &format!("$3|{round}|"))],
        );
        converse(&mut client, &[("GET hot:1", &format!("$3|{round}|"))]);
    }
    node.call("DEL hot:1");
    wait_until("the key to go", || client.call("GET hot:1") == "$-1\r\n");
}
