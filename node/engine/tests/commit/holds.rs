use levee_common::slot::Slot;
use levee_engine::HoldId;

use crate::node::Node;

fn hold(node: &mut Node, key: &str) -> HoldId {
    node.engine.hold_slots([Slot::of_key(key.as_bytes())])
}

fn release(node: &mut Node, hold: HoldId) {
    node.engine.release_slots(hold);
    node.run();
}

#[test]
fn whatever_touches_a_held_slot_waits_for_it() {
    for (before, request, reply) in [
        ("", "GET a", "$1 1"),
        ("", "INCR {a}b", ":1"),
        ("", "EVAL \"return redis.call('get', 'a')\" 1 {a}b", "$1 1"),
        ("", "EVAL \"return redis.call('get', 'a')\" 0", "$1 1"),
        ("", "DBSIZE", ":1"),
        ("", "FLUSHALL", "+OK"),
        ("SELECT 1", "FLUSHALL", "+OK"),
        ("MULTI;GET a", "EXEC", "*1 $1 1"),
        ("WATCH a;MULTI;GET b", "EXEC", "*1 $-1"),
        ("SELECT 1;MULTI;SELECT 0;GET a", "EXEC", "*2 +OK $1 1"),
    ] {
        let mut node = Node::alone();
        node.ask(1, "SET a 1");
        node.ask(1, before);
        let held = hold(&mut node, "a");
        assert_eq!(node.ask(1, request), "", "{request}");
        assert_eq!(node.ask(2, "GET b;PING;MULTI;GET a;DISCARD"), "$-1 +PONG +OK +QUEUED +OK");
        release(&mut node, held);
        assert_eq!(node.replies(1), reply, "{request}");
    }
}

#[test]
fn a_wait_ends_in_tryagain_with_nothing_applied() {
    let mut node = Node::alone();
    let held = hold(&mut node, "a");
    node.ask(1, "SET a 1");
    node.ask(2, "MULTI;SET a 2;EXEC");
    node.ask(3, "SET a 3");
    node.disconnect(3);
    node.advance(4900);
    assert_eq!(node.replies(1), "");
    node.advance(200);
    assert!(node.replies(1).starts_with("-TRYAGAIN") && node.replies(2).starts_with("-TRYAGAIN"));
    release(&mut node, held);
    assert_eq!(node.ask(2, "GET a"), "$-1");
}

#[test]
fn a_script_cannot_stray_into_a_held_slot() {
    let mut node = Node::alone();
    hold(&mut node, "a");
    for call in ["'set', 'a', 1", "'flushall'"] {
        let reply = node.ask(1, &format!("EVAL \"return redis.call({call})\" 1 b"));
        assert!(reply.contains("undeclared key"), "{reply}");
    }
}

#[test]
fn held_keys_and_fields_outlive_their_deadlines() {
    let mut node = Node::alone();
    node.ask(1, "SET a 1 PX 10;SET b 1 PX 10;HSET {a}h f v;HPEXPIRE {a}h 10 FIELDS 1 f");
    let held = hold(&mut node, "a");
    node.advance(1000);
    assert_eq!(node.engine.store.databases()[0].len(), 2);
    release(&mut node, held);
    node.advance(1000);
    assert_eq!(node.engine.store.databases()[0].len(), 0);
}

#[test]
fn a_hold_is_alone_once_earlier_ones_have_ended() {
    let mut node = Node::alone();
    let (first, apart, second) = (hold(&mut node, "a"), hold(&mut node, "b"), hold(&mut node, "a"));
    assert_eq!([first, apart, second].map(|id| node.engine.holds_alone(id)), [true, true, false]);
    release(&mut node, first);
    assert!(node.engine.holds_alone(second));
    assert_eq!(node.ask(1, "GET a"), "");
}

#[test]
fn a_connection_that_many_share_waits_only_for_a_young_hold() {
    let mut node = Node::alone();
    hold(&mut node, "a");
    node.ask(1, &format!("RELAY START {}", levee_common::relay::VERSION));
    node.ask(1, "GET a");
    node.advance(45);
    assert_eq!(node.replies(1), "");
    node.advance(15);
    assert!(node.replies(1).contains("-TRYAGAIN"));
}
