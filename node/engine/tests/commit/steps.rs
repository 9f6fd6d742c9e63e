//! The `TXN` commands on one node, with the test for a coordinator.

use levee_common::resp::encode_request;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;

use crate::node::{Node, encode, topology};

const ROUTER: u64 = 9;

/// `TXN verb id 0 1 commands options`: the part is addressed by slot 0, and the other one by slot 1.
fn send_part(node: &mut Node, client: u64, step: &str, commands: &str, options: &str) -> String {
    let (commands, mut request) = (encode(commands), Vec::new());
    let words = ["TXN"].into_iter().chain(step.split(' ')).chain(["0", "1"]).map(str::as_bytes);
    let options = options.split_whitespace().map(str::as_bytes);
    encode_request(&mut request, &Vec::from_iter(words.chain([&commands[..]]).chain(options)));
    node.receive(client, &request);
    node.replies(client)
}

fn prepare(node: &mut Node, commands: &str, options: &str) -> String {
    send_part(node, ROUTER, "PREPARE 5-1", commands, options)
}

#[test]
fn a_prepared_part_runs_once_and_its_replies_are_kept_a_while() {
    let mut node = Node::alone();
    assert_eq!(prepare(&mut node, "INCR a;PING;SELECT 1;INCR a", ""), "+PREPARED");
    assert_eq!(node.ask(1, "GET a"), "");
    for _ in 0..2 {
        assert_eq!(node.ask(ROUTER, "TXN COMMIT 5-1 0"), "*4 :1 +PONG +OK :1");
    }
    assert_eq!(node.replies(1), "$1 1");
    node.advance(11_000);
    assert_eq!(node.ask(ROUTER, "TXN COMMIT 5-1 0;INCR a;TXN LIST"), "+COMMITTED :2 *0");
}

#[test]
fn what_can_be_refused_is_refused_first_and_holds_nothing() {
    for (before, commands, options, answer) in [
        ("WATCH a;SET a 1", "SET b 1", "WATCHED", "+CONFLICT"),
        ("", "SET b 1", "WATCHED", "+CONFLICT"),
        ("SET a 1", "SET b 1", "ABSENT b a", "+EXISTS"),
        ("CONFIG SET maxmemory 1", "SET b 1", "", "-OOM"),
        ("CONFIG SET maxmemory 1", "EVAL return 1 b", "", "-OOM"),
        ("", "SET b 1;MGET a b", "", "-CROSSSLOT"),
        ("", "SET b 1;GET", "", "-ERR wrong number"),
        ("", "SET b 1;SUBSCRIBE a", "", "-ERR Command not allowed"),
        ("", "SET b 1;TXN ABORT 1-1 0", "", "-ERR Command not allowed"),
        ("", "SET b 1", "SOON", "-ERR syntax"),
    ] {
        for step in ["PREPARE 5-1", "DECIDE 5-1"] {
            let mut node = Node::alone();
            node.ask(ROUTER, before);
            let reply = send_part(&mut node, ROUTER, step, commands, options);
            assert!(reply.starts_with(answer), "{step} {commands} {options}: {reply}");
            assert_eq!(node.ask(1, "GET b;TXN LIST"), "$-1 *0");
        }
    }
}

#[test]
fn steps_are_refused_where_they_do_not_belong() {
    let (ring, mut node) = (topology(2), Node::alone());
    for (request, answer) in [
        ("TXN RECORD CLEARED", "-ERR TXN RECORD is only"),
        ("TXN PREPARE 5-1 0 1 PING", "-ERR malformed commands"),
        ("TXN COMMIT 5 0", "-ERR malformed id"),
        ("TXN QUERY 5-1 16384", "-ERR malformed slot"),
        ("TXN QUERY 9000000000000000000-1 0", "-ERR the transaction's stamp"),
        ("EVAL \"return redis.call('txn', 'abort', '5-1', 0)\" 0", "-ERR This Redis command is not allowed"),
    ] {
        let reply = node.ask(1, request);
        assert!(reply.starts_with(answer), "{request}: {reply}");
    }
    let home = ring.ring.owner(Slot::default());
    let away = (0..).find(|n| ring.ring.owner(Slot::of_key(format!("{n}").as_bytes())) != home).unwrap();
    assert_eq!(prepare(&mut Node::new(home, &ring), &format!("GET {away}"), ""), "+SCATTERED");
    assert!(prepare(&mut Node::new(ShardId(1 - home.0), &ring), "PING", "").starts_with("-MOVED 0 "));
}

#[test]
fn nothing_that_happens_after_preparing_changes_what_a_part_does() {
    let mut node = Node::alone();
    let digest = node.ask(1, "SET a 1 PX 10;SCRIPT LOAD \"return redis.call('incr', 'a')\"")[8..].to_string();
    node.ask(ROUTER, "HELLO 3");
    assert_eq!(prepare(&mut node, &format!("EVALSHA {digest} 1 a;GET b"), ""), "+PREPARED");
    node.advance(100);
    assert_eq!(node.ask(1, "SCRIPT FLUSH;CONFIG SET maxmemory 1;FLUSHALL"), "+OK +OK");
    let handoff = node.engine.hold_slots([Slot::of_key(b"a")]);
    assert!(!node.engine.holds_alone(handoff));
    assert_eq!(node.ask(2, "TXN COMMIT 5-1 0"), "*2 :2 _");
    assert!(node.engine.holds_alone(handoff));
}

#[test]
fn a_blocked_client_is_served_only_once_its_slot_is_free() {
    let mut node = Node::alone();
    node.ask(1, "BLPOP a 0");
    prepare(&mut node, "RPUSH a x", "");
    let handoff = node.engine.hold_slots([Slot::of_key(b"a")]);
    assert_eq!(node.ask(ROUTER, "TXN COMMIT 5-1 0"), "*1 :1");
    assert_eq!(node.replies(1), "");
    node.engine.release_slots(handoff);
    node.run();
    assert_eq!(node.replies(1), "*2 $1 a $1 x");
}

#[test]
fn no_transaction_overtakes_a_waiting_request() {
    let mut node = Node::alone();
    prepare(&mut node, "INCR a", "");
    assert_eq!(node.ask(3, "GET a"), "");
    assert_eq!(send_part(&mut node, 2, "PREPARE 6-1", "INCR a", ""), "");
    assert_eq!(send_part(&mut node, 4, "PREPARE 7-1", "INCR a", "NOWAIT"), "+BUSY");
    // The next one is there in the very turn that frees the slot.
    let mut pipeline = encode("TXN COMMIT 5-1 0");
    encode_request(&mut pipeline, &[&b"TXN"[..], b"PREPARE", b"8-1", b"2", b"1", &encode("INCR a")]);
    node.receive(ROUTER, &pipeline);
    assert_eq!([ROUTER, 3, 2].map(|client| node.replies(client)), ["*1 :1", "$1 1", "+PREPARED"]);
    node.ask(2, "TXN ABORT 6-1 0");
    assert_eq!(node.replies(ROUTER), "+PREPARED");
}

#[test]
fn a_question_aborts_an_undecided_transaction_for_good() {
    let mut node = Node::alone();
    assert_eq!(send_part(&mut node, ROUTER, "DECIDE 5-1", "INCR a", ""), "*1 :1");
    assert_eq!(node.ask(1, "TXN QUERY 7-1 0;TXN QUERY 5-1 0"), "+ABORTED 7 *1 :1");
    assert_eq!(send_part(&mut node, ROUTER, "DECIDE 7-1", "INCR a", ""), "+ABORTED 7");
    assert_eq!(node.ask(1, "TXN FORGET 5-1 0 UNHEARD;TXN QUERY 5-1 0;GET a"), "+OK +FORGOTTEN $1 1");
}

#[test]
fn an_intent_is_recovered_when_its_connection_closes_or_after_a_second() {
    let lapses: [fn(&mut Node); 2] = [|node| node.disconnect(ROUTER), |node| node.advance(200)];
    for lapse in lapses {
        let mut node = Node::alone();
        prepare(&mut node, "INCR a", "");
        node.advance(900);
        assert!(node.engine.next_recovery().is_none());
        lapse(&mut node);
        assert!(node.engine.next_recovery().is_some());
    }
}

#[test]
fn decisions_move_with_their_slot_and_are_frozen_meanwhile() {
    let (mut source, mut target) = (Node::alone(), Node::alone());
    send_part(&mut source, ROUTER, "DECIDE 5-1", "INCR a", "");
    source.ask(1, "TXN QUERY 7-1 0");
    source.engine.hold_slots([Slot::default()]);
    assert_eq!(source.ask(1, "TXN QUERY 8-1 0"), "");
    target.import(&source.engine.export_decisions(|slot| slot == Slot::default()));
    assert_eq!(target.ask(1, "TXN QUERY 5-1 0"), "*1 :1");
    assert_eq!(send_part(&mut target, ROUTER, "DECIDE 7-1", "INCR a", ""), "+ABORTED 7");
}

#[test]
fn random_steps_never_panic_and_aborting_every_intent_frees_every_slot() {
    let parts =
        ["INCR a;SELECT 1;DBSIZE", "FLUSHDB", "BLPOP a 0;EVAL return 0", "SELECT x;WAIT 1 0", ""].map(encode);
    let choices: [&[&[u8]]; 7] = [
        &[b"PREPARE", b"PREPARE", b"DECIDE", b"COMMIT", b"ABORT", b"QUERY", b"FORGET", b"RECORD"],
        &[b"1-1", b"2-1", b"3-1", b"0-0", b"18446744073709551615-1", b"-"],
        &[b"0", b"0", b"1", b"-1"],
        &[b"1", b"1", b"", b"1,2", b"QUIET", b"UNHEARD"],
        &[&parts[0], &parts[1], &parts[2], &parts[3], &parts[4], b"*1\r\n$4\r\nPI", b"*0\r\n"],
        &[b"NOWAIT", b"WATCHED", b"ABSENT"],
        &[b"ABSENT", b"a"],
    ];
    let (mut random, mut node, mut prepared) = (fastrand::Rng::with_seed(1), Node::alone(), 0);
    for client in 0..4000 {
        let (words, mut request) = (choices[..random.usize(3..=7)].iter(), Vec::new());
        let words = [&b"TXN"[..]].into_iter().chain(words.map(|words| *random.choice(*words).unwrap()));
        encode_request(&mut request, &Vec::from_iter(words));
        node.receive(client, &request);
        prepared += usize::from(node.replies(client) == "+PREPARED");
        node.disconnect(client);
    }
    assert!(prepared > 10, "only {prepared} were prepared");
    for id in ["1-1", "2-1", "3-1", "0-0"] {
        node.ask(1, &format!("TXN ABORT {id} 0;TXN ABORT {id} 1"));
    }
    assert!(node.engine.store.held.is_empty());
}
