//! What becomes of values, code, and clients that wait for something, when their slots move.

use std::time::Instant;

use levee_common::ring::ShardId;
use levee_common::slot::Slot;

use super::{TWO, connect_to_owner, wait_until_tidy};
use crate::admin::{command, succeeds};
use crate::failover::site::{PAIR, Plan};
use crate::router::Router;
use crate::support::{Connection, DEADLINE, Process, wait_until};

fn call_all(connection: &mut Connection, lines: &[&str], tag: &str) -> Vec<String> {
    lines.iter().map(|line| connection.call(&line.replace('#', tag)).replace("\r\n", " ")).collect()
}

const WRITES: [&str; 12] = [
    "SET #string value EX 1000",
    "SETRANGE #long 3000000 end",
    "RPUSH #list a b c",
    "SADD #set 1 2 3",
    "ZADD #sorted 1.5 a -inf b",
    "HSET #hash a 1 b 2",
    "HPEXPIREAT #hash 4000000000000 FIELDS 1 a",
    "XADD #stream 1-1 field value",
    "XGROUP CREATE #stream group 0",
    "XREADGROUP GROUP group reader STREAMS #stream >",
    "PFADD #distinct a b c",
    "LOCK.ACQUIRE #lock owner 1000000",
];
const READS: [&str; 11] = [
    "GET #string",
    "PEXPIRETIME #string",
    "GETRANGE #long -5 -1",
    "LRANGE #list 0 -1",
    "SMEMBERS #set",
    "ZRANGE #sorted 0 -1 WITHSCORES",
    "HPEXPIRETIME #hash FIELDS 2 a b",
    "XINFO STREAM #stream FULL",
    "PFCOUNT #distinct",
    "LOCK.ACQUIRE #lock other 1000",
    "DBSIZE",
];

#[test]
fn a_new_shard_and_its_replica_get_every_type_every_database_and_the_code() {
    let mut site = Plan { spares: 2, ..PAIR }.start();
    let (old, mut connection) = (ShardId(1), site.connect(0));
    let library = "#!lua name=library\nredis.register_function('answer', function() return 42 end)";
    connection.send(&["FUNCTION", "LOAD", library]);
    connection.send(&["SCRIPT", "LOAD", "return 7"]);
    let (_, digest) = (connection.reply(), connection.reply().lines().nth(1).unwrap().to_owned());
    let mut expected = Vec::new();
    for database in [0, 3] {
        connection.call(&format!("SELECT {database}"));
        let written = call_all(&mut connection, &WRITES, "{t}");
        assert!(written.iter().all(|reply| !reply.starts_with('-')), "{written:?}");
        expected.push(call_all(&mut connection, &READS, "{t}"));
    }
    let token = |connection: &mut Connection, key| {
        connection.call(&format!("LOCK.ACQUIRE {key} owner 1"))[1..].trim().parse::<u64>().unwrap()
    };
    let first_token = token(&mut connection, "brief");
    connection.call("DEL brief");

    succeeds(&site, "cluster add-shard --yes", "finished");
    succeeds(&site, "cluster remove-shard s0 --yes", "finished");
    wait_until_tidy(&site);
    let topology = site.topology();
    assert!(!topology.shards.contains_key(&old));
    let (master, replica) =
        topology.shards.values().map(|it| (it.master, *it.in_sync.first().unwrap())).next().unwrap();
    let replica = site.node_of(replica);
    site.kill(site.node_of(master));
    let mut connection = site.connect(replica);
    wait_until("the replica to take over", || connection.call("EXISTS {t}string") == ":1\r\n");
    for (database, expected) in [0, 3].into_iter().zip(expected) {
        connection.call(&format!("SELECT {database}"));
        assert_eq!(call_all(&mut connection, &READS, "{t}"), expected);
    }
    assert_eq!(connection.call("FCALL answer 0"), ":42\r\n");
    assert_eq!(connection.call(&format!("EVALSHA {digest} 0")), ":7\r\n");
    assert!(token(&mut connection, "brief") > first_token);
}

#[test]
fn clients_that_wait_watch_track_or_subscribe_are_told() {
    let site = TWO.start();
    let after = site.file.ring.reweight(ShardId(2), 3).unwrap();
    let moving = super::tags(&site.file.ring, &after, |from, to| from != to).next().unwrap();
    let staying = super::tags(&site.file.ring, &after, |_, to| to == ShardId(1)).next().unwrap();
    let [mut popper, mut other_popper, mut watcher, mut tracker, mut subscriber] =
        [0; 5].map(|_| site.connect(0));
    popper.send(&["BLPOP", &moving, "0"]);
    other_popper.send(&["BLPOP", &staying, "0"]);
    watcher.call(&format!("WATCH {moving}watched"));
    call_all(&mut tracker, &["HELLO 3", "CLIENT TRACKING ON", "GET #tracked"], &moving);
    subscriber.call(&format!("SSUBSCRIBE {moving}"));
    wait_until("the pops to block", || watcher.field("INFO clients", "blocked_clients") == "2");

    succeeds(&site, "cluster set-weight s1 3 --yes", "finished");
    assert_eq!(site.topology().ring, after);
    let slot = Slot::of_key(moving.as_bytes());
    assert_eq!(popper.reply(), format!("-MOVED {slot} {}\r\n", site.address(1)));
    assert_eq!(call_all(&mut watcher, &["MULTI", "SET #other 1", "EXEC"], &staying)[2], "*-1 ");
    assert_eq!(tracker.reply(), ">2\r\n$10\r\ninvalidate\r\n_\r\n");
    assert!(subscriber.reply().contains("sunsubscribe"));
    assert_eq!(connect_to_owner(&site, slot).call(&format!("RPUSH {moving} a")), ":1\r\n");
    watcher.call(&format!("RPUSH {staying} b"));
    assert!(other_popper.reply().ends_with("b\r\n"));
}

#[test]
fn clients_of_the_router_go_on_at_the_new_shard() {
    let site = TWO.start();
    let (router, tag) = (Router::start(&site.path, &[]), site.tag(0));
    let on_source = |number: &u32| site.file.ring.owner(Slot::of_database(*number)) == ShardId(1);
    let select = format!("SELECT {}", (1..16).find(on_source).unwrap());
    let [mut popper, mut numbered, mut watcher, mut subscriber, mut other] =
        [(); 5].map(|()| Connection::open(router.port()));
    popper.send(&["BLPOP", &tag, "0"]);
    call_all(&mut numbered, &[&select, "SET kept value"], "");
    numbered.send(&["BLPOP", "queue", "0"]);
    watcher.call(&format!("WATCH {tag}watched"));
    subscriber.call(&format!("SSUBSCRIBE {tag}"));
    let mut source = site.connect(0);
    wait_until("the pops to block", || source.field("INFO clients", "blocked_clients") == "2");

    succeeds(&site, "cluster remove-shard s0 --yes", "finished");
    let changes = ["RPUSH # a", "SET #watched changed", &select, "RPUSH queue b", "GET kept", "SELECT 0"];
    assert_eq!(call_all(&mut other, &changes, &tag), [":1 ", "+OK ", "+OK ", ":1 ", "$5 value ", "+OK "]);
    assert!(popper.reply().ends_with("a\r\n") && numbered.reply().ends_with("b\r\n"));
    assert_eq!(call_all(&mut watcher, &["MULTI", "SET #watched mine", "EXEC"], &tag)[2], "*-1 ");
    wait_until("the subscription to follow", || other.call(&format!("SPUBLISH {tag} hello")) == ":1\r\n");
    assert!(subscriber.reply().ends_with("hello\r\n"));
}

#[test]
fn a_removed_master_redirects_its_busy_clients_and_closes_none() {
    let site = TWO.start();
    let (mut client, tag) = (site.connect(0), site.tag(0));
    client.call(&format!("SETRANGE {tag}long 5000000 end"));
    let _removal = Process::spawn(&mut command(&site, "cluster remove-shard s0 --yes"));
    // It goes on to become the other shard's replica, by loading a full copy.
    let started = Instant::now();
    while client.field("INFO replication", "role") != "slave" || client.call("DBSIZE") != ":1\r\n" {
        assert!(started.elapsed() < DEADLINE);
        client.send_bytes(format!("GET {tag}\r\n").repeat(500));
        for reply in (0..500).map(|_| client.reply()) {
            assert!(reply == "$-1\r\n" || reply.starts_with("-MOVED"), "{reply}");
        }
    }
}
