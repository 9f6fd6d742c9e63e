//! What a router's clients see while masters and routers are killed.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::thread;

use rustix::process::Signal;

use super::{Router, converse, scan_page};
use crate::failover::site::{PAIR, Plan, Site};
use crate::support::{DEADLINE, Process, levee, wait_until};

/// Ends the clients' loops, also when the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn wait_for_more(count: &AtomicU64, more: u64) {
    let target = count.load(Relaxed) + more;
    wait_until("the clients to make progress", || count.load(Relaxed) >= target);
}

fn replace_master(site: &mut Site, shard: usize) {
    let master = site.master(shard);
    site.kill(master);
    site.wait_for_successor(shard, master);
    site.start(master);
    site.wait_until_healthy();
}

#[test]
fn no_read_fails_and_only_a_write_in_flight_can() {
    let mut site = PAIR.start();
    let (router, stop, rounds) =
        (Router::start(&site.path, &["--hold-seconds", "30"]), AtomicBool::new(false), AtomicU64::new(0));
    let count = |key: &str| {
        let (mut client, mut value, mut uncertain) = (router.connect(), 0, 0);
        while !stop.load(Relaxed) {
            client.send_bytes(format!("RPUSH {key} x\r\nLLEN {key}\r\n"));
            let (write, read) = (client.reply(), client.reply());
            let seen: u64 = read[1..].trim_end().parse().unwrap_or_else(|_| panic!("a read failed: {read}"));
            if write.starts_with("-UNCERTAIN ") {
                uncertain += 1;
                assert!(seen == value || seen == value + 1, "{value} became {seen}");
            } else {
                assert_eq!((write, seen), (read, value + 1));
            }
            value = seen;
            rounds.fetch_add(1, Relaxed);
        }
        assert!(uncertain <= 2, "{uncertain} writes failed in two faults");
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        ["a", "b", "c"].into_iter().for_each(|key| _ = scope.spawn(move || count(key)));
        wait_for_more(&rounds, 100);
        replace_master(&mut site, 0);
        wait_for_more(&rounds, 100);
        let master = site.master(0);
        site.process(master).signal(Signal::STOP);
        site.wait_for_successor(0, master);
        wait_for_more(&rounds, 100);
    });
}

#[test]
fn waits_subscriptions_tracking_scripts_and_scans_carry_on() {
    let mut site = PAIR.start();
    let router = Router::start(&site.path, &["--hold-seconds", "30"]);
    let [mut client, mut popper, mut reader, mut listener, mut cacher, mut watcher] =
        [(); 6].map(|()| router.connect());
    // Most are in one slot, whose order differs from node to node.
    let keys =
        BTreeSet::from_iter((0..600).map(|n| if n < 500 { format!("{{big}}{n}") } else { format!("k{n}") }));
    client.call(&format!("MSET {}", Vec::from_iter(keys.iter().map(|key| format!("{key} 1"))).join(" ")));
    let (mut cursor, mut scanned) = ("0".to_string(), BTreeSet::new());
    let mut scan_until = |client: &mut _, count: usize| loop {
        let (next, page) = scan_page(client, &cursor, "MATCH [{k]*");
        scanned.extend(page);
        cursor = next;
        if cursor == "0" || scanned.len() >= count {
            break scanned.clone();
        }
    };
    scan_until(&mut client, 300);

    client.call("CONFIG SET notify-keyspace-events El");
    let digest = client.call("SCRIPT LOAD return(7)").lines().nth(1).unwrap().to_owned();
    client.send(&[
        "FUNCTION",
        "LOAD",
        "#!lua name=lib\nredis.register_function('eight', function() return 8 end)",
    ]);
    assert_eq!(client.reply(), "$3\r\nlib\r\n");
    popper.send_bytes("BLPOP jobs 600\r\n");
    reader.send_bytes("XREAD BLOCK 0 STREAMS events $\r\n");
    converse(
        &mut listener,
        &[("SUBSCRIBE __keyevent@0__:rpush", "*3|"), ("SSUBSCRIBE local", "*3|"), ("SUBSCRIBE news", "*3|")],
    );
    converse(&mut cacher, &[("HELLO 3", "%7"), ("CLIENT TRACKING ON BCAST PREFIX user:", "+OK|")]);
    converse(&mut watcher, &[("WATCH a", "+OK|")]);
    let mut master = site.connect(site.master(0));
    wait_until("both to wait", || master.field("INFO", "blocked_clients") == "2");
    replace_master(&mut site, 0);

    let flush = ">2\r\n$10\r\ninvalidate\r\n_\r\n";
    assert_eq!([cacher.reply(), cacher.reply()], [flush, flush]);
    wait_until("the subscriber to be back", || client.call("SPUBLISH local 1") == ":1\r\n");
    converse(
        &mut client,
        &[
            ("PUBLISH news 2", ":1|"),
            ("RPUSH jobs one", ":1|"),
            ("XADD events 5-1 kind new", "$3|5-1|"),
            ("SET user:1 x", "+OK|"),
            (&format!("EVALSHA {digest} 0"), ":7|"),
            ("FCALL eight 0", ":8|"),
            ("WAIT 1 0", ":1|"),
        ],
    );
    let heard = [(); 3].map(|()| listener.reply()).concat();
    assert!(["local", "news", "jobs"].iter().all(|word| heard.contains(word)), "{heard}");
    assert_eq!(popper.reply(), "*2\r\n$4\r\njobs\r\n$3\r\none\r\n");
    assert!(reader.reply().contains("5-1"));
    while !cacher.reply().ends_with("user:1\r\n") {}
    converse(&mut watcher, &[("MULTI", "+OK|"), ("SET a 1", "+QUEUED|"), ("EXEC", "*-1|")]);
    assert_eq!(scan_until(&mut client, usize::MAX), keys);
}

/// Returns the reply's numbers, or `None` if the router or the transaction failed.
fn transact(stream: &mut BufReader<TcpStream>, commands: &[String]) -> Option<Vec<i64>> {
    stream.get_mut().write_all(format!("MULTI\r\n{}\r\nEXEC\r\n", commands.join("\r\n")).as_bytes()).ok()?;
    let mut lines = stream.lines().skip(commands.len() + 1).map_while(Result::ok);
    lines.next().filter(|header| header.starts_with('*'))?;
    let numbers: Option<Vec<_>> =
        lines.take(commands.len()).map(|line| line.strip_prefix(':')?.parse().ok()).collect();
    numbers.filter(|numbers| numbers.len() == commands.len())
}

/// Calls `upset` with each round's number, while clients move money between shards and audit the total.
fn keep_total_through(rounds: usize, upset: impl Fn(&mut Site, usize)) {
    let mut site = Plan { shards: 3, ..PAIR }.start();
    let accounts = Vec::from_iter((0..12).map(|n| format!("account:{n}")));
    let audit = Vec::from_iter(accounts.iter().map(|account| format!("INCRBY {account} 0")));
    let mut routers = [(); 2].map(|()| Router::start(&site.path, &[]));
    let (ports, stop, done) =
        (routers.each_ref().map(|it| AtomicU16::new(it.port())), AtomicBool::new(false), AtomicU64::new(0));
    let work = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        while !stop.load(Relaxed) {
            let Ok(stream) = TcpStream::connect(("127.0.0.1", ports[random.usize(..2)].load(Relaxed))) else {
                continue;
            };
            stream.set_read_timeout(Some(DEADLINE)).unwrap();
            let mut stream = BufReader::new(stream);
            for _ in 0..50 {
                let [from, to] = [(); 2].map(|()| &accounts[random.usize(..accounts.len())]);
                let amount = random.u8(1..);
                let transfer = [format!("DECRBY {from} {amount}"), format!("INCRBY {to} {amount}")];
                let Some(balances) =
                    transact(&mut stream, &transfer).and_then(|_| transact(&mut stream, &audit))
                else {
                    break;
                };
                assert_eq!(balances.iter().sum::<i64>(), 0, "{balances:?}");
                done.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        (0..4).for_each(|seed| _ = scope.spawn(move || work(seed)));
        for round in 0..3 * rounds {
            wait_for_more(&done, 20);
            if round % 3 == 2 {
                upset(&mut site, round / 3);
            } else {
                routers[round % 3] = Router::start(&site.path, &[]);
                ports[round % 3].store(routers[round % 3].port(), Relaxed);
            }
        }
        wait_for_more(&done, 20);
    });
    let mut stream = BufReader::new(routers[0].connect().stream);
    let balances = transact(&mut stream, &audit).expect("a key is still locked");
    assert!(
        balances.iter().sum::<i64>() == 0 && balances.iter().any(|&balance| balance != 0),
        "{balances:?}"
    );
    for shard in 0..3 {
        let mut master = site.connect(site.master(shard));
        wait_until("the records to go", || master.call("TXN LIST") == "*0\r\n");
    }
}

#[test]
fn transfers_keep_their_total_while_routers_and_masters_are_killed() {
    keep_total_through(3, replace_master);
}

#[test]
fn transfers_keep_their_total_while_slots_move() {
    keep_total_through(2, |site, shard| {
        let (name, weight) = (format!("s{shard}"), (4 + 8 * shard).to_string());
        Process::success(
            levee(["cluster", "set-weight", &name, &weight, "--yes", "--cluster"]).arg(&site.path),
        );
    });
}
