//! Locks and their fencing tokens.

use std::sync::Mutex;
use std::thread;

use levee_common::slot::Slot;
use levee_common::topology::Topology;

use super::{client, fencing_token_in, wait_for_waiters};
use crate::admin::succeeds;
use crate::failover::site::{PAIR, Plan};
use crate::support::{Cluster, Connection, Node};

/// Takes a free lock and releases it, so that no key is left to remember the token.
#[track_caller]
fn pass_through(connection: &mut Connection, key: &str) -> u64 {
    let token = fencing_token_in(&connection.call(&format!("LOCK.ACQUIRE {key} me 600000")));
    assert_eq!(connection.call(&format!("LOCK.RELEASE {key} me")), ":1\r\n");
    token
}

#[test]
fn contenders_hold_a_lock_one_at_a_time_in_the_order_of_their_tokens() {
    let mut cluster = Cluster::start(2);
    cluster.start_router();
    let (port, resource) = (cluster.router_port(), &Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for owner in 0..8 {
            scope.spawn(move || {
                let mut connection = Connection::open(port);
                for _ in 0..25 {
                    let token = fencing_token_in(
                        &connection.call(&format!("LOCK.ACQUIRE l {owner} 60000 WAIT 20000")),
                    );
                    let mut tokens = resource.try_lock().expect("two hold the lock");
                    tokens.push(token);
                    assert_eq!(connection.call(&format!("LOCK.EXTEND l {owner} 60000")), ":1\r\n");
                    drop(tokens);
                    assert_eq!(connection.call(&format!("LOCK.RELEASE l {owner}")), ":1\r\n");
                }
            });
        }
    });
    assert!(resource.lock().unwrap().is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_lock_that_lapses_wakes_its_waiter_on_an_idle_node() {
    let node = Node::start();
    let first = fencing_token_in(&node.connect().call("LOCK.ACQUIRE l dead 100"));
    assert!(fencing_token_in(&node.connect().call("LOCK.ACQUIRE l next 100 WAIT 20000")) > first);
}

#[test]
fn a_lock_is_kept_and_tokens_rise_across_a_crash_and_a_restart() {
    let mut site = PAIR.start();
    let held = site.connect(0).call("LOCK.ACQUIRE held ann 600000");
    let mut last = pass_through(&mut site.connect(0), "passed");
    let mut check = |mut master: Connection| {
        assert_eq!(master.call("LOCK.ACQUIRE held bob 600000"), "$-1\r\n");
        assert_eq!(master.call("LOCK.ACQUIRE held ann 600000"), held);
        let token = pass_through(&mut master, "passed");
        assert!(token > std::mem::replace(&mut last, token) && token < 1 << 53);
    };
    site.kill(0);
    check(site.connect(site.wait_for_successor(0, 0)));
    site.start(0);
    site.wait_until_healthy();

    let mut waiter = site.connect(1);
    waiter.send(&["LOCK.ACQUIRE", "held", "bob", "1000", "WAIT", "60000"]);
    wait_for_waiters(&mut site.connect(1), 1);
    site.connect(0).call("CLUSTER FAILOVER");
    assert!(waiter.reply().starts_with("-MOVED"));
    check(site.connect(site.wait_for_successor(0, 1)));

    site.kill_all();
    site.start_all();
    check(site.connect(site.master(0)));
}

/// A lock from a standalone node has a token far above any that a topology gives. No key is left to hold it.
fn import_high_token(master: &mut Connection) -> u64 {
    let node = Node::start();
    let token = fencing_token_in(&node.connect().call("LOCK.ACQUIRE l ann 600000"));
    let payload: Vec<u8> = redis::cmd("DUMP").arg("l").query(&mut client(node.port)).unwrap();
    master.send(&[&b"RESTORE"[..], b"l", b"0", &payload]);
    assert_eq!((master.reply(), master.call("FLUSHALL")), ("+OK\r\n".into(), "+OK\r\n".into()));
    token
}

#[test]
fn tokens_rise_on_the_shard_that_a_lock_moves_to_and_on_its_replica() {
    let mut site = Plan { spares: 2, ..PAIR }.start();
    let imported = import_high_token(&mut site.connect(0));
    succeeds(&site, "cluster add-shard --yes", "finished");
    site.wait_until_healthy();
    let (mut keys, mut old) = ((0..).map(|number| format!("l{number}")), site.connect(0));
    let key = keys.find(|key| old.call(&format!("EXISTS {key}")).starts_with("-MOVED")).unwrap();
    let master_in = |topology: &Topology| topology.master_of(Slot::of_key(key.as_bytes())).0;
    let first = master_in(&site.topology());
    site.kill(site.node_of(first));
    let topology = site.topology_where("a successor", |topology, statuses| {
        statuses.iter().any(|status| status.is_serving && status.id == master_in(topology))
    });
    assert!(pass_through(&mut site.connect(site.node_of(master_in(&topology))), &key) > imported);
}

#[test]
fn tokens_rise_from_the_data_where_the_topology_is_not_enough() {
    let mut site = PAIR.start();
    let mut master = site.connect(0);
    let imported = import_high_token(&mut master);
    let first = pass_through(&mut master, "l");
    assert!(first > imported);

    // The wiped copy comes back through a snapshot that has no key in it.
    site.kill(1);
    std::fs::remove_dir_all(site.dir(1).join("log")).unwrap();
    site.connect(0).call("CONFIG SET repl-backlog-size 1");
    (0..200).for_each(|_| drop(master.call(&format!("SET filler {}", "x".repeat(10_000)))));
    site.start(1);
    site.wait_until_healthy();
    assert_ne!(master.field("INFO stats", "sync_full"), "0");
    site.kill(0);
    assert!(pass_through(&mut site.connect(site.wait_for_successor(0, 0)), "l") > first);
}
