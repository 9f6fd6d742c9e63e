//! Order and failure, with nodes played by the test.

mod stage;

use std::thread;

use levee_common::cluster_file::RouterSettings;
use socket2::SockRef;
use stage::{Stage, refusal};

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
fn a_refusal_returns_all_that_follows_it_in_order() {
    let stage = Stage::new();
    let (mut client, mut bystander) = (stage.client(), stage.client());
    client.ask("SET b 1; SET b 2");
    let mut first = stage.link(0);
    first.expect("SET b 1; SET b 2");
    bystander.ask("INCR c");
    first.serve("INCR c", &refusal("TRYAGAIN held"));
    let mut second = stage.link(0);
    client.ask("SET b 3");
    // The refused slot rests, and other slots do not.
    second.serve("INCR c; SET b 1; SET b 2", ":1|+1|+2");
    second.serve("SET b 3", "+3");
    ["+1", "+2", "+3"].into_iter().for_each(|reply| client.hear(reply));
    bystander.hear(":1");
}

#[test]
fn a_new_topology_lets_no_request_overtake() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SET b 1");
    let mut old = stage.link(0);
    old.expect("SET b 1");
    stage.assign([1, 0]);
    client.ask("SET b 2");
    stage.sync();
    old.say(&refusal("MOVED 3300 elsewhere:1"));
    let mut new = stage.link(1);
    new.serve("SET b 1", "+1");
    new.serve("SET b 2", "+2");
    ["+1", "+2"].into_iter().for_each(|reply| client.hear(reply));
}

#[test]
fn an_error_that_looks_like_a_refusal_is_only_a_reply() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("EVAL script 1 b");
    stage.link(0).serve("EVAL script 1 b", "-TRYAGAIN says the script");
    client.hear("-TRYAGAIN says the script");
}

#[test]
fn endless_refusals_end_in_an_error() {
    let stage = Stage::with(RouterSettings { hold_seconds: 1, ..RouterSettings::default() });
    let mut client = stage.client();
    client.ask("GET b");
    thread::spawn(move || {
        loop {
            stage.link(0).serve("GET b", &refusal("MOVED 3300 elsewhere:1"));
        }
    });
    client.hear("-TRYAGAIN the request was not applied");
}

#[test]
fn a_lost_link_repeats_reads_and_leaves_only_its_sent_writes_uncertain() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("INCR b; GET b; GET a");
    stage.link(0).expect("INCR b; GET b");
    let mut healthy = stage.link(1);
    healthy.serve("GET a", "+a");
    let mut reopened = stage.link(0);
    reopened.serve("GET b", "+b");
    ["-UNCERTAIN ", "+b", "+a"].into_iter().for_each(|reply| client.hear(reply));
}

#[test]
fn writes_for_a_frozen_master_go_to_its_successor() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("INCR b");
    let _frozen = stage.accept(0);
    stage.assign([1, 1]);
    let mut new = stage.link(1);
    new.serve("INCR b", ":1");
    client.hear(":1");
}

#[test]
fn a_wait_is_repeated_only_if_it_is_known_to_have_taken_nothing() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("BLPOP b 0");
    stage.link(0).serve("BLPOP b 0", ">2|+blocked|:7");
    let mut shared = stage.link(0);
    assert!(shared.next().contains("RECLAIM\r\n$1\r\nb\r\n$1\r\n7"));
    shared.say(":1");
    stage.link(0).serve("BLPOP b 0", ">2|+blocked|:8");
    assert!(shared.next().contains("RECLAIM\r\n$1\r\nb\r\n$1\r\n8"));
    shared.say(":0");
    client.hear("-UNCERTAIN ");
}

#[test]
fn an_invalidation_never_overtakes_its_value() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("HELLO 3; CLIENT TRACKING ON; GET a; GET b");
    let [mut fast, mut slow] = [0, 1].map(|node| stage.link(node));
    let set_up = "CLIENT TRACKING ON; HELLO 3";
    fast.serve(&format!("{set_up}; GET b"), "+OK|+OK|+old|>2|$10|invalidate|*1|$1|b");
    stage.sync();
    slow.serve(&format!("{set_up}; GET a"), "+OK|+OK|+a");
    ["%7", "+OK", "+a", "+old", ">2|$10|invalidate|*1|$1|b"].into_iter().for_each(|reply| client.hear(reply));
    drop(fast);
    client.hear(">2|$10|invalidate|_");
}

#[test]
fn a_refused_request_for_the_whole_node_delays_none_for_its_slot() {
    let stage = Stage::new();
    let (mut wide, mut narrow) = (stage.client(), stage.client());
    // Key `1` is in the slot that stands for the home node.
    wide.ask("EVAL script 0");
    for _ in 0..10 {
        stage.link(1).serve("EVAL script 0", &refusal("TRYAGAIN held"));
    }
    narrow.ask("GET 1");
    stage.link(1).serve("GET 1", "+1");
    narrow.hear("+1");
}

#[test]
fn a_subscription_that_is_refused_is_not_confirmed() {
    let stage = Stage::new();
    let mut client = stage.client();
    client.ask("SUBSCRIBE news");
    stage.accept(1).greet("-ERR max number of clients reached");
    client.hear("-ERR max number of clients");
}

#[test]
fn a_stalled_node_with_a_full_queue_fails_further_requests_at_once() {
    let stage = Stage::new();
    let (mut heavy, mut late) = (stage.client(), stage.client());
    heavy.ask(&format!("SET b {}", "x".repeat(64 << 20)));
    let _stalled = stage.link(0);
    let _probe = stage.accept(0);
    late.ask("GET b");
    assert!(late.next().contains("too many requests already wait"));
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
    for (node, count) in [(&mut lower, "+OK|:1"), (&mut upper, "+OK|:2")] {
        assert!(node.next().contains("COVERS"));
        node.serve("DBSIZE", count);
    }
    ["+OK", ":3"].into_iter().for_each(|reply| client.hear(reply));
}
