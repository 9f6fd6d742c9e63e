//! Order and failure, with nodes played by the test.

mod stage;

use std::thread;

use socket2::SockRef;
use stage::Stage;

#[test]
fn a_slow_shard_delays_only_the_replies_behind_its_own() {
    let stage = Stage::new();
    let (mut client, mut other) = (stage.client(), stage.client());
    client.ask("GET a; PING; GET b");
    let (mut fast, mut slow) = (stage.link(0), stage.link(1));
    fast.serve("GET b", "+b");
    other.ask("GET b");
    fast.serve("GET b", "+other");
    other.hear("+other");
    client.expect_nothing_yet();
    slow.serve("GET a", "+a");
    ["+a", "+PONG", "+b"].into_iter().for_each(|reply| client.hear(reply));
}

#[test]
fn a_split_keeps_the_keys_of_a_slot_together() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("MGET {a}2 b {a}1 d");
    let (mut lower, mut upper) = (stage.link(0), stage.link(1));
    upper.serve("MGET d; MGET {a}2 {a}1", "*1|+d|*2|+a2|+a1");
    lower.serve("MGET b", "*1|$-1");
    client.hear("*4|+a2|$-1|+a1|+d|");
}

#[test]
fn redirected_requests_go_before_newer_ones() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SET b 1; SET b 2");
    let mut old = stage.link(0);
    old.serve("SET b 1; SET b 2", &stage.moved("b", 1));
    stage.sync();
    client.ask("SET b 3");
    stage.sync();
    old.say(&stage.moved("b", 1));
    let mut new = stage.link(1);
    new.serve("SET b 1; SET b 2", "+1|+2");
    new.serve("SET b 3", "+3");
    ["+1", "+2", "+3"].into_iter().for_each(|reply| client.hear(reply));
}

#[test]
fn a_new_topology_lets_no_request_overtake() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SET b 1");
    let mut old = stage.link(0);
    old.expect("SET b 1");
    stage.assign([1, 1]);
    client.ask("SET b 2");
    stage.sync();
    old.say(&stage.moved("b", 1));
    let mut new = stage.link(1);
    new.serve("SET b 1", "+1");
    new.serve("SET b 2", "+2");
    ["+1", "+2"].into_iter().for_each(|reply| client.hear(reply));
}

#[test]
fn a_bounced_request_never_runs_after_a_later_write() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SET b 1; SET b 2");
    let mut node = stage.link(0);
    node.serve("SET b 1; SET b 2", &format!("{}|+OK", stage.moved("b", 1)));
    client.hear("-TRYAGAIN slot 3300 moved");
    client.hear("+OK");
}

#[test]
fn endless_redirects_end_in_an_error() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("GET b");
    let mut node = stage.link(0);
    let moved = stage.moved("b", 0);
    let socket = node.stream.try_clone().unwrap();
    let redirecting = thread::spawn(move || {
        while node.stream.peek(&mut [0]).unwrap() > 0 {
            node.serve("GET b", &moved);
        }
    });
    client.hear("-CLUSTERDOWN no node accepts slot 3300");
    socket.shutdown(std::net::Shutdown::Read).unwrap();
    redirecting.join().unwrap();
}

#[test]
fn a_lost_link_leaves_only_its_sent_writes_uncertain() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("INCR b; GET b; GET a");
    stage.link(0).expect("INCR b; GET b");
    let mut healthy = stage.link(1);
    healthy.serve("GET a", "+a");
    ["-UNCERTAIN ", "-CLUSTERDOWN ", "+a"].into_iter().for_each(|reply| client.hear(reply));

    client.ask("DECR b");
    let mut reopened = stage.link(0);
    reopened.serve("DECR b", ":0");
    client.hear(":0");
}

#[test]
fn no_request_is_sent_before_the_handshake_succeeds() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("INCR b");
    let _frozen = stage.accept(0);
    client.hear("-CLUSTERDOWN ");

    client.ask("SELECT 2; INCR a");
    let mut refusing = stage.accept(0);
    refusing.serve("SELECT 2", "-ERR DB index is out of range");
    client.hear("+OK");
    assert!(client.next().contains("refused the connection with: ERR DB index"));
}

#[test]
fn a_new_client_never_gets_a_departed_ones_reply() {
    let stage = Stage::new();
    let mut departing = stage.client();
    departing.ask("GET b");
    let mut node = stage.link(0);
    node.expect("GET b");
    SockRef::from(&departing.stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(departing);
    stage.sync();
    let mut clients = [(); 3].map(|()| stage.client());
    for client in &mut clients {
        client.ask("GET {b}new");
        node.expect("GET {b}new");
    }
    node.say("+secret|+new|+new|+new");
    clients.iter_mut().for_each(|client| client.hear("+new"));
}

#[test]
fn a_request_to_all_shards_waits_for_those_before_it() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SET b 1; DBSIZE");
    let mut lower = stage.link(0);
    lower.expect("SET b 1");
    stage.sync();
    lower.expect_nothing_yet();
    lower.say("+OK");
    let mut upper = stage.link(1);
    lower.serve("DBSIZE", ":1");
    upper.serve("DBSIZE", ":2");
    ["+OK", ":3"].into_iter().for_each(|reply| client.hear(reply));
}
