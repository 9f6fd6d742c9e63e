//! Two engines, whose link the tests carry, delay and cut.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use levee_common::resp::encode_request;
use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{ClusterId, Member, RaftRole, Shard};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::Config;
use crate::{ClientId, ClientState, Endpoints, Host, Input};

const PUBLISHER: MemberId = MemberId([1; 20]);
const LISTENER: MemberId = MemberId([2; 20]);
const SOURCE: Link = Link::Source(PUBLISHER);
const AUDIENCE: Link = Link::Audience(LISTENER);

struct Clock(Duration);

impl Host for Clock {
    fn clock(&self) -> Duration {
        self.0
    }

    fn serve_others(&mut self, _: &mut Engine) {}
}

fn topology(master: MemberId) -> Arc<Topology> {
    let member = Member {
        name: "a".into(),
        host: "127.0.0.1".into(),
        port: 7000,
        peer_port: 17000,
        zone: None,
        raft_role: RaftRole::Voter,
        witness: false,
        reachable: true,
    };
    Arc::new(Topology::new(
        ClusterId([1; 16]),
        [(PUBLISHER, member.clone()), (LISTENER, member)].into(),
        [(ShardId(0), Shard::new("shard-1".into(), 1, master, [].into()))].into(),
        Ring::new(&[(ShardId(0), 1)], 16).unwrap(),
    ))
}

/// A member with one client.
struct Node {
    engine: Engine,
    clock: Clock,
    client: ClientId,
    unrun: Vec<u8>,
}

impl Node {
    fn new(me: MemberId) -> Self {
        let mut engine = Engine::new(Config { cluster_enabled: true, ..Config::default() });
        engine.set_topology(me, topology(LISTENER));
        let address = ([127, 0, 0, 1], 7000).into();
        let client = engine.connect(Endpoints { peer: address, local: address }, UnixMillis(0)).unwrap();
        Self { engine, clock: Clock(Duration::ZERO), client, unrun: Vec::new() }
    }

    fn send(&mut self, line: &str) {
        encode_request(&mut self.unrun, &line.split(' ').collect::<Vec<_>>());
        self.run();
    }

    fn run(&mut self) {
        let mut input = [Input::new(self.client, &self.unrun, usize::MAX)];
        self.engine.run(&mut input, &mut self.clock);
        let consumed = input[0].consumed;
        self.unrun.drain(..consumed);
    }

    fn advance(&mut self, millis: u64) {
        self.clock.0 += Duration::from_millis(millis);
        self.engine.keep_time(&mut self.clock);
        self.engine.maintain(&mut self.clock);
    }

    fn is_withheld(&self) -> bool {
        self.engine.state(self.client) == ClientState::Withheld
    }

    /// The words of its output, without RESP's framing.
    fn read(&mut self) -> String {
        let output = String::from_utf8(std::mem::take(self.engine.output(self.client))).unwrap();
        output.lines().filter(|line| !line.starts_with(['*', '$', '>'])).collect::<Vec<_>>().join(" ")
    }

    /// Carries a link's output to its other end, in pieces of `size`. Returns whether there was any.
    fn carry(&mut self, link: Link, to: &mut Self, other_end: Link, size: usize) -> bool {
        self.engine.begin_link_output();
        let output = self.engine.take_link_output(link).unwrap();
        output.chunks(size).for_each(|piece| to.engine.link_received(other_end, piece).unwrap());
        !output.is_empty()
    }
}

fn link(publisher: &mut Node, listener: &mut Node) {
    publisher.engine.link_opened(AUDIENCE);
    listener.engine.link_opened(SOURCE);
}

fn settle(publisher: &mut Node, listener: &mut Node, size: usize) {
    while listener.carry(SOURCE, publisher, AUDIENCE, size)
        | publisher.carry(AUDIENCE, listener, SOURCE, size)
    {}
}

fn linked_pair() -> (Node, Node) {
    let (mut publisher, mut listener) = (Node::new(PUBLISHER), Node::new(LISTENER));
    link(&mut publisher, &mut listener);
    settle(&mut publisher, &mut listener, 64);
    (publisher, listener)
}

#[test]
fn a_subscriber_waits_until_the_publishers_node_knows() {
    let (mut publisher, mut listener) = linked_pair();
    ["SUBSCRIBE a", "SUBSCRIBE b", "PING"].iter().for_each(|line| listener.send(line));
    listener.carry(SOURCE, &mut publisher, AUDIENCE, 64);
    assert!(listener.is_withheld());
    publisher.carry(AUDIENCE, &mut listener, SOURCE, 64);
    assert!(!listener.is_withheld());
    assert_eq!(listener.read(), "subscribe a :1 subscribe b :2");
    listener.run();
    assert_eq!(listener.read(), "pong ");
}

#[test]
fn a_silent_member_delays_subscribers_once_until_it_catches_up() {
    let (mut publisher, mut listener) = linked_pair();
    listener.send("SUBSCRIBE a");
    listener.advance(500);
    assert!(listener.is_withheld());
    listener.advance(1);
    listener.send("SUBSCRIBE b");
    assert!(!listener.is_withheld());

    settle(&mut publisher, &mut listener, 64);
    listener.send("SUBSCRIBE c");
    assert!(listener.is_withheld());
    listener.engine.link_closed(SOURCE);
    assert!(!listener.is_withheld());
}

#[test]
fn a_new_node_keeps_messages_briefly_for_members_that_have_not_called() {
    for (delay, expected) in [(2000, "message a early message a late"), (2001, "message a late")] {
        let (mut publisher, mut listener) = (Node::new(PUBLISHER), Node::new(LISTENER));
        listener.send("SUBSCRIBE a");
        listener.read();
        ["PUBLISH a early", "PUBLISH b unwanted"].iter().for_each(|line| publisher.send(line));
        publisher.advance(delay);
        link(&mut publisher, &mut listener);
        settle(&mut publisher, &mut listener, 64);
        publisher.send("PUBLISH a late");
        settle(&mut publisher, &mut listener, 64);
        assert_eq!(listener.read(), expected);
        assert_eq!(listener.engine.pubsub.peers.stats.received, expected.matches("message").count() as u64);
    }
}

#[test]
fn messages_for_a_stalled_member_are_dropped_past_the_limit() {
    let (mut publisher, mut listener) = linked_pair();
    listener.send("SUBSCRIBE a");
    settle(&mut publisher, &mut listener, 64);
    let (peers, message) = (&mut publisher.engine.pubsub.peers, vec![0; 1 << 20]);
    (0..40).for_each(|_| peers.forward(b"a", &message));
    assert_eq!((peers.stats.sent, peers.stats.dropped), (32, 8));
}

#[test]
fn a_long_list_crosses_in_steps_while_it_changes() {
    let (mut publisher, mut listener) = linked_pair();
    let (mut random, mut names) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    let mut change = |listener: &mut Node| {
        let (topic, name) = match random.u32(..6000) {
            number @ ..4000 => (Topic::Channel, format!("{number}.")),
            number => (Topic::Pattern, format!("{number}?")),
        };
        if names.insert(name.clone()) {
            listener.engine.subscribe(listener.client, topic, name.as_bytes());
        } else {
            listener.engine.unsubscribe(listener.client, topic, name.as_bytes());
            names.remove(&name);
        }
    };
    (0..6000).for_each(|_| change(&mut listener));
    link(&mut publisher, &mut listener);
    let mut steps = 0;
    while listener.engine.pubsub.peers.linked_sources() == 0 {
        listener.carry(SOURCE, &mut publisher, AUDIENCE, 999);
        publisher.carry(AUDIENCE, &mut listener, SOURCE, 999);
        (0..200).for_each(|_| change(&mut listener));
        steps += 1;
    }
    assert!(steps > 2);
    settle(&mut publisher, &mut listener, 999);

    let peers = &mut publisher.engine.pubsub.peers;
    for number in 0..6000 {
        let (channel, before) = (format!("{number}."), peers.stats.sent);
        peers.forward(channel.as_bytes(), b"");
        let pattern = format!("{number}?");
        assert_eq!(
            peers.stats.sent > before,
            names.contains(&channel) || names.contains(&pattern),
            "{number}"
        );
    }
}

#[test]
fn a_lost_slot_ends_its_subscriptions_and_empties_clients_caches() {
    let mut node = Node::new(LISTENER);
    node.engine.link_closed(SOURCE);
    ["HELLO 3", "CLIENT TRACKING ON", "SUBSCRIBE a", "SSUBSCRIBE b"].iter().for_each(|line| node.send(line));
    node.read();
    node.engine.set_topology(LISTENER, topology(LISTENER));
    assert_eq!(node.read(), "");
    node.engine.set_topology(LISTENER, topology(PUBLISHER));
    assert_eq!(node.read(), "sunsubscribe b :0 invalidate _");
    node.send("PUBSUB NUMSUB a");
    assert_eq!(node.read(), "a :1");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

    #[test]
    fn a_damaged_stream_reads_the_same_however_it_is_cut(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        size in 1..40usize,
    ) {
        let records = [
            Record::Interest { topic: Topic::Pattern, name: b"a*", is_wanted: true },
            Record::Interest { topic: Topic::Channel, name: b"", is_wanted: false },
            Record::Revision(Revision(7)),
            Record::Message { channel: b"a", message: b"\r\n" },
        ];
        let mut stream = Vec::new();
        records.iter().for_each(|record| record.encode(&mut stream));
        for (position, byte) in &damage {
            *position.get_mut(&mut stream) = *byte;
        }
        let read = |size| {
            let (mut reader, mut seen) = (Reader::default(), Vec::new());
            let outcome = stream.chunks(size).try_for_each(|piece| {
                reader.read(piece, |record| {
                    seen.push(format!("{record:?}"));
                    Ok(())
                })
            });
            (seen, outcome)
        };
        prop_assert_eq!(read(size), read(stream.len()));
        if damage.is_empty() {
            prop_assert_eq!(read(size).0, records.map(|record| format!("{record:?}")));
        }
    }
}
