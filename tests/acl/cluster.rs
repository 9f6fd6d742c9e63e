//! Users in Raft, through restarts, failovers and a lost quorum.

use std::io::{Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{assert_nowhere_in, logged_in};
use crate::failover::site::{PAIR, Plan, Site};
use crate::router::{Router, converse};
use crate::support::{Cluster, Connection, Ports, Process, levee, wait_until};

fn operate(site: &Site, words: &[&str]) -> String {
    Process::success(levee(["cluster", "--seed", &site.address(0)]).args(words))
}

#[test]
fn a_change_made_anywhere_reaches_every_member_and_router_and_outlives_them() {
    let mut site = Plan { settings: "requirepass = 'first'\nusers = ['ops on >o +@all']", ..PAIR }.start();
    let routers = [(); 2].map(|()| Router::start(&site.path, &["--threads", "2"]));
    let ports =
        Vec::from_iter(site.file.members.iter().map(|it| it.port).chain(routers.iter().map(Router::port)));
    // Concurrent changes compose, and each has taken effect where it was made once it is answered.
    thread::scope(|scope| {
        for &port in &ports {
            scope.spawn(move || {
                wait_until("the users", || Connection::open(port).call("GET k").starts_with("-NOAUTH"));
                let change = format!("ACL SETUSER app on >hunter2 +@all ~{port}");
                converse(&mut logged_in(Connection::open(port), "first"), &[(&change, "+OK")]);
                let mut app = logged_in(Connection::open(port), "app hunter2");
                converse(&mut app, &[(&format!("ACL DRYRUN app GET {port}"), "+OK")]);
            });
        }
    });
    let has_all = |port| {
        let rules = logged_in(Connection::open(port), "ops o").call("ACL LIST");
        ports.iter().all(|port| rules.contains(&format!("~{port} ")))
    };
    wait_until("every change everywhere", || ports.iter().all(|&port| has_all(port)));

    let doomed = Vec::from_iter(ports.iter().map(|&port| logged_in(Connection::open(port), "ops o")));
    let mut ops = logged_in(routers[0].connect(), "ops o");
    converse(&mut ops, &[("CONFIG SET requirepass second", "+OK"), ("ACL DELUSER ops nobody", ":1")]);
    doomed.into_iter().chain([ops]).for_each(Connection::expect_close);
    assert!(!operate(&site, &["status", "--json"]).contains("hunter2"));
    (0..3).for_each(|node| assert!(!site.process(node).output().contains("hunter2")));

    site.kill_all();
    assert_nowhere_in(&site.file.data_dir, "hunter2");
    site.start_all();
    let mut master = site.connect(site.master(0));
    wait_until("the member to know its users", || master.call("AUTH first").starts_with("-WRONGPASS"));
    converse(&mut master, &[("AUTH second", "+OK"), ("AUTH app hunter2", "+OK"), ("GET k", "-NOPERM")]);

    // Whoever has the secret cannot be locked out.
    converse(&mut master, &[("ACL SETUSER default off", "+OK"), ("ACL DELUSER app", ":1")]);
    master.expect_close();
    assert_eq!(operate(&site, &["acl", "setuser", "default", "on", "-@dangerous", ">third"]), "OK\n");
    wait_until("the router to hear", || routers[1].connect().call("AUTH third") == "+OK\r\n");
}

#[test]
fn rights_hold_through_a_failover_and_without_a_quorum_nothing_changes() {
    let mut site = PAIR.start();
    let router = Router::start(&site.path, &[]);
    let mut admin = router.connect();
    converse(
        &mut admin,
        &[("ACL SETUSER app on >p +@all ~app:*", "+OK"), ("CONFIG SET requirepass d", "+OK")],
    );
    let (mut app, old) = (logged_in(router.connect(), "app p"), site.master(0));
    let exchanges = [("EVAL redis.call('get','k') 0", "-ERR ACL failure"), ("INCR app:n", ":")];
    converse(&mut app, &exchanges);
    site.kill(old);
    let new = site.wait_for_successor(0, old);
    converse(&mut app, &exchanges);
    converse(&mut admin, &[("ACL SETUSER app ~more:*", "+OK")]);

    site.kill(2);
    let began = Instant::now();
    let mut direct = logged_in(site.connect(new), "d");
    [&mut admin, &mut direct].into_iter().for_each(|client| client.send(&["ACL", "DELUSER", "app"]));
    converse(&mut app, &exchanges);
    assert!([admin.reply(), direct.reply()].iter().all(|reply| reply.starts_with("-NOQUORUM")));
    assert!(began.elapsed() < Duration::from_secs(10));

    // Alone, a restarted member cannot know that its users are still the cluster's.
    site.kill(new);
    site.start(old);
    let mut early = site.connect(old);
    wait_until("the data to load", || early.call("INFO").starts_with("-CLUSTERDOWN"));
    converse(
        &mut early,
        &[("PING", "+PONG"), ("AUTH d", "-CLUSTERDOWN"), ("CONFIG GET dir", "-CLUSTERDOWN")],
    );
    site.start(new);
    wait_until("the member to know its users", || early.call("CONFIG GET dir").starts_with("-NOAUTH"));
    converse(&mut early, &[("AUTH d", "+OK"), ("ACL DRYRUN app GET more:1", "+OK")]);
}

#[test]
fn levee_up_sets_a_password_and_writes_it_nowhere() {
    let (ports, dir) = (Ports::reserve(2), TempDir::new().unwrap());
    for password in ["hunter2", "hunter3"] {
        let mut command =
            levee(["up", "--shards", "1", "--replicas", "0", "--base-port", &ports.get(0).to_string()]);
        command.args(["--router-port", &ports.get(1).to_string(), "--dir"]).arg(dir.path());
        let mut up = Process::spawn(command.env("LEVEE_REQUIREPASS", password));
        up.wait_for_output("Ctrl-C stops everything.");
        for port in [ports.get(0), ports.get(1)] {
            converse(
                &mut Connection::open(port),
                &[("PING", "-NOAUTH"), (&format!("AUTH {password}"), "+OK")],
            );
        }
        up.signal(rustix::process::Signal::INT);
        assert!(up.wait().success() && !up.output().contains(password));
        assert_nowhere_in(dir.path(), password);
    }
}

#[test]
fn whoever_got_in_before_levee_up_set_a_password_is_shut_out() {
    let (ports, dir) = (Ports::reserve(2), TempDir::new().unwrap());
    let [port, router] = [0, 1].map(|index| ports.get(index).to_string());
    let up = |more: &[&str]| {
        let shape =
            ["up", "--shards", "1", "--replicas", "0", "--base-port", &port, "--router-port", &router];
        Process::spawn(levee(shape).args(more).arg("--dir").arg(dir.path()))
    };
    let mut open = up(&[]);
    open.wait_for_output("Ctrl-C stops everything.");
    open.signal(rustix::process::Signal::INT);
    open.wait();

    let mut guarded = up(&["--requirepass", "secret"]);
    let mut early = guarded.wait_for_port(ports.get(0)).stream;
    guarded.wait_for_output("Ctrl-C stops everything.");
    let mut reply = String::new();
    // It has been closed, unless it came too late to get in.
    early.write_all(b"GET key\r\nQUIT\r\n").and_then(|()| early.read_to_string(&mut reply)).ok();
    assert!(reply.is_empty() || reply.starts_with("-NOAUTH"), "{reply}");
}

#[test]
fn a_starting_member_asks_for_a_retry_however_long_the_request() {
    let mut cluster = Cluster::configure(&[1, 1, 1]);
    cluster.start_node(0);
    let mut client = cluster.connect(0);
    wait_until("the load to end", || client.call("GET key").starts_with("-CLUSTERDOWN"));
    converse(&mut client, &[("HSET hash a 1 b 2 c 3 d 4 e 5", "-CLUSTERDOWN")]);
    client.send_bytes("*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$1000000\r\n");
    assert!(client.reply().starts_with("-CLUSTERDOWN"));
}

#[test]
fn a_skipped_reply_stays_skipped_when_it_has_to_wait() {
    let cluster = Cluster::start(1);
    let mut client = cluster.connect(0);
    client.send_bytes("CLIENT REPLY SKIP\r\nACL SETUSER app\r\nCLIENT REPLY SKIP\r\nSAVE\r\nPING\r\n");
    assert_eq!(client.reply(), "+PONG\r\n");
    assert!(client.call("ACL USERS").contains("app"));
}
