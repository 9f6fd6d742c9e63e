//! `CACHE.GET` and its tokens.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::cache_aside::{CacheAside, Error};
use super::{client, fencing_token_in, wait_for_waiters};
use crate::admin::succeeds;
use crate::failover::site::{PAIR, Plan};
use crate::router::Router;
use crate::support::{Cluster, Connection, Node};

const HIT: &str = "*3\r\n$3\r\nhit\r\n$3\r\nrow\r\n$-1\r\n";

#[track_caller]
fn token_in(reply: &str, state: &str) -> String {
    let lines: Vec<_> = reply.lines().collect();
    assert!(lines[2] == state && !reply.ends_with("$-1\r\n"), "{reply:?}");
    lines[lines.len() - 1].into()
}

#[track_caller]
fn miss(connection: &mut Connection, key: &str) -> String {
    token_in(&connection.call(&format!("CACHE.GET {key} LEASE 600000")), "miss")
}

#[test]
fn a_thousand_clients_that_miss_one_key_get_one_token() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let mut cluster = Cluster::start(1);
    cluster.start_router();
    for port in [cluster.port(0), cluster.router_port()] {
        let (key, mut node) = (format!("hot:{port}"), cluster.connect(0));
        let mut crowd = Vec::from_iter((0..1000).map(|_| Connection::open(port)));
        crowd.iter_mut().for_each(|one| one.send(&["CACHE.GET", &key, "LEASE", "60000", "WAIT", "60000"]));
        wait_for_waiters(&mut node, 999);
        let has_reply = |one: &Connection| {
            one.stream.set_nonblocking(true).unwrap();
            let has_reply = one.stream.peek(&mut [0]).is_ok();
            one.stream.set_nonblocking(false).unwrap();
            has_reply
        };
        let chosen = crate::support::eventually("a token", || crowd.iter().position(has_reply).ok_or("none"));
        let mut loader = crowd.swap_remove(chosen);
        let token = token_in(&loader.reply(), "miss");
        assert_eq!(loader.call(&format!("CACHE.SET {key} {token} row EX 600")), ":1\r\n");
        crowd.iter_mut().for_each(|one| assert_eq!(one.reply(), HIT));
    }
    assert_eq!(cluster.connect(0).field("INFO stats", "cache_tokens_issued"), "2");
}

/// The database is one number, which readers load slowly while a writer raises it.
#[test]
fn no_read_after_an_update_returns_an_older_row() {
    let mut cluster = Cluster::start(2);
    cluster.start_router();
    let (port, cache, row, invalidated) =
        (cluster.router_port(), CacheAside::default(), AtomicU64::new(0), AtomicU64::new(0));
    let load = || {
        let version = row.load(SeqCst);
        thread::sleep(Duration::from_micros(fastrand::u64(..1500)));
        Ok::<_, Infallible>(Some(version.to_le_bytes().into()))
    };
    const UPDATES: u64 = 300;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (mut connection, mut least) = (client(port), 0);
                while least < UPDATES {
                    least = invalidated.load(SeqCst);
                    let value = cache.get(&mut connection, "row", load).unwrap().unwrap();
                    assert!(u64::from_le_bytes(value.try_into().unwrap()) >= least);
                }
            });
        }
        let mut connection = client(port);
        for version in 1..=UPDATES {
            row.store(version, SeqCst);
            cache.invalidate(&mut connection, "row").unwrap();
            invalidated.store(version, SeqCst);
            thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
        }
    });
    let refusals = |node| cluster.connect(node).field("INFO stats", "cache_fills_refused");
    assert_ne!([0, 1].map(refusals), ["0", "0"], "the race never happened");
}

#[test]
fn the_rust_helper_remembers_absence_and_hands_on_a_failed_load() {
    let node = Node::start();
    let (mut connection, cache) =
        (client(node.port), CacheAside { wait: Duration::ZERO, ..CacheAside::default() });
    let mut get = |key, row: Result<Option<&str>, &'static str>| {
        cache.get(&mut connection, key, || row.map(|row| row.map(Vec::from)))
    };
    assert!(matches!(get("a", Err("down")), Err(Error::Load("down"))));
    assert!(matches!(get("a", Ok(None)), Ok(None)));
    assert!(matches!(get("a", Ok(Some("never loaded"))), Ok(None)));
    miss(&mut node.connect(), "b");
    assert!(matches!(get("b", Ok(None)), Err(Error::Busy)));
    node.connect().call("RPUSH c element");
    assert!(matches!(get("c", Ok(None)), Err(Error::Cache(error)) if error.code() == Some("WRONGTYPE")));
}

#[test]
fn jitter_spreads_lifetimes_and_never_lengthens_one() {
    let node = Node::start();
    let mut connection = node.connect();
    let lifetimes = Vec::from_iter((0..100).map(|key| {
        let token = miss(&mut connection, &key.to_string());
        connection.call(&format!("CACHE.SET {key} {token} row EX 10000 JITTER 20"));
        connection.call(&format!("TTL {key}"))[1..].trim().parse::<u32>().unwrap()
    }));
    assert!(lifetimes.iter().all(|seconds| (7900..=10_000).contains(seconds)), "{lifetimes:?}");
    assert!(lifetimes.iter().any(|&it| it < 8600) && lifetimes.iter().any(|&it| it > 9400), "{lifetimes:?}");
}

/// Returns a token for one more key.
fn fill_one_of_each_kind(master: &mut Connection, tag: &str) -> Vec<String> {
    for (key, fill) in
        [("fresh", "SET ? row EX 600"), ("stale", "SET ? old PX 1 STALE 600"), ("none", "ABSENT ? EX 600")]
    {
        let key_and_token = format!("{tag}{key} {}", miss(master, &format!("{tag}{key}")));
        assert_eq!(master.call(&format!("CACHE.{}", fill.replace('?', &key_and_token))), ":1\r\n");
    }
    vec![miss(master, &format!("{tag}loading"))]
}

/// Adds a new token to those of that key.
#[track_caller]
fn expect_values_but_no_tokens(mut master: Connection, tag: &str, tokens: &mut Vec<String>) {
    assert_eq!(master.call(&format!("CACHE.GET {tag}fresh")), HIT);
    token_in(&master.call(&format!("CACHE.GET {tag}stale")), "stale");
    assert!(master.call(&format!("CACHE.GET {tag}none")).contains("absent"));
    let new = miss(&mut master, &format!("{tag}loading"));
    for old in &*tokens {
        assert_eq!(master.call(&format!("CACHE.SET {tag}loading {old} row EX 600")), ":0\r\n");
    }
    tokens.push(new);
}

#[test]
fn values_move_with_their_slots_and_tokens_are_void_though_the_slots_return() {
    let site = Plan { replicas: 0, spares: 1, ..PAIR }.start();
    let (mut master, tags) = (site.connect(0), (0..30).map(|number| format!("{{{number}}}")));
    let filled = Vec::from_iter(tags.map(|tag| (fill_one_of_each_kind(&mut master, &tag), tag)));
    succeeds(&site, "cluster add-shard --yes", "finished");
    let has_moved = |(_, tag): &(_, String)| master.call(&format!("EXISTS {tag}")).starts_with("-MOVED");
    let (mut tokens, tag) = filled.into_iter().find(has_moved).unwrap();
    expect_values_but_no_tokens(site.connect(1), &tag, &mut tokens);

    let mut waiter = site.connect(1);
    waiter.send(&["CACHE.GET", &format!("{tag}loading"), "WAIT", "600000"]);
    wait_for_waiters(&mut site.connect(1), 1);
    let new_shard = site.topology().shards.values().last().unwrap().name.clone();
    succeeds(&site, &format!("cluster remove-shard {new_shard} --yes"), "finished");
    assert!(waiter.reply().starts_with("-MOVED"));
    expect_values_but_no_tokens(master, &tag, &mut tokens);
}

#[test]
fn a_router_keeps_callers_waiting_through_a_crash() {
    let mut site = PAIR.start();
    let router = Router::start(&site.path, &["--hold-seconds", "30"]);
    let [mut holder, mut reader, mut contender] = [(); 3].map(|()| router.connect());
    let (token, fence) = (miss(&mut holder, "row"), holder.call("LOCK.ACQUIRE l holder 600000"));
    reader.send(&["CACHE.GET", "row", "WAIT", "60000"]);
    contender.send(&["LOCK.ACQUIRE", "l", "contender", "600000", "WAIT", "60000"]);
    wait_for_waiters(&mut site.connect(0), 2);
    // The router may take the lock's waiter elsewhere only once the node has told it that it waits.
    holder.call("EXISTS l");
    site.kill(0);
    token_in(&reader.reply(), "miss");
    assert_eq!(holder.call(&format!("CACHE.SET row {token} old EX 600")), ":0\r\n");
    wait_for_waiters(&mut site.connect(1), 1);
    assert_eq!(holder.call("LOCK.RELEASE l holder"), ":1\r\n");
    assert!(fencing_token_in(&contender.reply()) > fencing_token_in(&fence));
}

#[test]
fn values_outlive_a_master_and_a_restart_and_tokens_do_not() {
    let mut site = PAIR.start();
    let mut master = site.connect(0);
    let mut tokens = fill_one_of_each_kind(&mut master, "");
    let mut replica = site.connect(1);
    replica.call("READONLY");
    site.wait_until_level(0, 1);
    assert_eq!(
        (replica.call("GET fresh"), replica.call("GET none")),
        ("$3\r\nrow\r\n".into(), "$-1\r\n".into())
    );
    assert!(replica.call("CACHE.GET fresh").starts_with("-MOVED"));
    replica.send(&["EVAL_RO", "return redis.call('CACHE.GET', KEYS[1])", "1", "loading"]);
    assert!(replica.reply().starts_with("-READONLY"));

    let mut check = |master| expect_values_but_no_tokens(master, "", &mut tokens);
    site.kill(0);
    check(site.connect(site.wait_for_successor(0, 0)));
    site.start(0);
    site.wait_until_healthy();
    // Back to a process that is still running, which has not seen the writes in between.
    for (heir, old) in [(0, 1), (1, 0)] {
        site.connect(heir).call("CLUSTER FAILOVER");
        check(site.connect(site.wait_for_successor(0, old)));
        site.wait_until_healthy();
    }
    site.kill_all();
    site.start_all();
    check(site.connect(site.master(0)));
}
