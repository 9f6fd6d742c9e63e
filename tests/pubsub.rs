//! Pub/sub on real nodes, and between the members of a cluster.

use std::io::Read;

use rustix::process::Signal;

use crate::support::{Cluster, Connection, Node, wait_until};

fn array(words: &[&str]) -> String {
    let bulks: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{bulks}", words.len())
}

#[track_caller]
fn subscribe(mut connection: Connection, command: &str) -> Connection {
    let reply = connection.call(command);
    assert!(reply.contains("subscribe\r\n"), "{reply}");
    connection
}

fn wait_for_links(cluster: &Cluster, node: usize, links: usize) {
    let mut connection = cluster.connect(node);
    wait_until("pub/sub links", || connection.field("INFO", "pubsub_peer_links") == links.to_string());
}

#[test]
fn a_subscriber_that_does_not_read_is_disconnected_and_stalls_nobody() {
    let node = Node::start();
    let mut stalled = subscribe(node.connect(), "SUBSCRIBE news");
    let (mut reader, mut publisher) = (subscribe(node.connect(), "SUBSCRIBE news"), node.connect());
    let text = "x".repeat(1 << 20);
    let message = array(&["message", "news", &text]);
    let mut megabytes = 0;
    loop {
        publisher.call(&format!("PUBLISH news {text}"));
        assert!(reader.reply() == message);
        megabytes += 1;
        if publisher.call("PUBSUB NUMSUB news").ends_with(":1\r\n") {
            break;
        }
        assert!(megabytes < 100, "the subscriber is still being buffered for");
    }
    assert!(megabytes >= 32);
    assert_eq!(publisher.field("INFO", "client_output_buffer_limit_disconnections"), "1");
    assert!(stalled.stream.read_to_end(&mut Vec::new()).unwrap() < megabytes << 20);
}

#[test]
fn a_subscriber_that_stays_past_the_soft_limit_is_disconnected() {
    let node = Node::start_with(&["--client-output-buffer-limit", "pubsub", "0", "1mb", "0"]);
    let (_stalled, mut publisher) = (subscribe(node.connect(), "SUBSCRIBE news"), node.connect());
    assert_eq!(publisher.call(&format!("PUBLISH news {}", "x".repeat(40 << 20))), ":1\r\n");
    wait_until("the disconnection", || publisher.call("PUBSUB CHANNELS") == "*0\r\n");
}

#[test]
fn a_subscriber_that_is_behind_can_still_leave() {
    let node = Node::start();
    let (mut subscriber, mut publisher) = (subscribe(node.connect(), "SUBSCRIBE news"), node.connect());
    let text = "x".repeat(24 << 20);
    publisher.send(&["PUBLISH", "news", &text]);
    assert_eq!(publisher.reply(), ":1\r\n");
    subscriber.send(&["UNSUBSCRIBE"]);
    wait_until("the channel to go", || publisher.call("PUBSUB CHANNELS") == "*0\r\n");
    assert!(subscriber.reply() == array(&["message", "news", &text]));
}

#[test]
fn a_long_reply_does_not_count_against_the_limit_on_pushes() {
    let node = Node::start_with(&["--client-output-buffer-limit", "pubsub", "1mb", "0", "0"]);
    let (mut reader, mut writer) = (node.connect(), node.connect());
    writer.call("SETRANGE big 30000000 x");
    reader.call("HELLO 3");
    reader.call("CLIENT TRACKING ON");
    reader.send(&["GET", "big"]);
    wait_until("the read", || writer.field("INFO", "tracking_total_keys") == "1");
    writer.call("DEL big");
    assert!(reader.reply_bytes().ends_with(b"x\r\n"));
    assert_eq!(reader.reply(), format!(">2\r\n$10\r\ninvalidate\r\n{}", array(&["big"])));
}

#[test]
fn a_pattern_that_would_slow_every_publisher_is_refused() {
    let node = Node::start();
    let mut connection = node.connect();
    let refusal = connection.call(&format!("PSUBSCRIBE fine* *{}b", "a".repeat(100_000)));
    assert_eq!(refusal, "-ERR a pattern may have at most 512 bytes from its first '*' or '[' on\r\n");
    assert_eq!(connection.call("PUBSUB NUMPAT"), ":0\r\n");

    let _subscriber = subscribe(node.connect(), &format!("PSUBSCRIBE {}b", "a*".repeat(250)));
    assert_eq!(connection.call(&format!("PUBLISH {} hi", "a".repeat(100_000))), ":0\r\n");
}

#[test]
fn a_message_published_just_after_a_subscription_elsewhere_arrives() {
    let cluster = Cluster::start(3);
    let mut publishers: Vec<_> = (0..3).map(|node| cluster.connect(node)).collect();
    for round in 0..90 {
        let channel = format!("job:{round}");
        let (command, expected) = match round % 2 {
            0 => ("SUBSCRIBE", array(&["message", &channel, "done"])),
            _ => ("PSUBSCRIBE", array(&["pmessage", &channel, &channel, "done"])),
        };
        let mut subscriber = subscribe(cluster.connect(round % 3), &format!("{command} {channel}"));
        assert_eq!(publishers[(round + 1) % 3].call(&format!("PUBLISH {channel} done")), ":0\r\n");
        assert_eq!(subscriber.reply(), expected);
    }
}

#[test]
fn messages_cross_once_in_order_and_only_to_nodes_that_want_them() {
    let cluster = Cluster::start(3);
    let mut subscriber = subscribe(cluster.connect(1), "SUBSCRIBE news");
    subscriber = subscribe(subscriber, "PSUBSCRIBE new?");
    let mut bystander = subscribe(cluster.connect(2), "SUBSCRIBE last");
    wait_for_links(&cluster, 1, 2);

    let mut publisher = cluster.connect(0);
    let mut texts: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    // Longer than a frame of the peer protocol.
    texts[1000] = "x".repeat(5 << 20);
    texts.iter().for_each(|text| publisher.send(&["PUBLISH", "news", text]));
    publisher.send(&["PUBLISH", "last", "word"]);
    for text in &texts {
        assert!(subscriber.reply() == array(&["message", "news", text]));
        assert!(subscriber.reply() == array(&["pmessage", "new?", "news", text]));
    }
    assert_eq!(bystander.reply(), array(&["message", "last", "word"]));
    let received = [1, 2].map(|node| cluster.connect(node).field("INFO", "pubsub_peer_messages_received"));
    assert_eq!(received, ["2000", "1"]);
}

#[test]
fn pubsub_recovers_when_either_end_restarts() {
    let mut cluster = Cluster::start(3);
    let mut survivor = subscribe(cluster.connect(1), "SUBSCRIBE before");
    cluster.kill_node(0);
    survivor = subscribe(survivor, "SUBSCRIBE meanwhile");
    cluster.start_node(0);
    cluster.wait_until_serving();

    for channel in ["before", "meanwhile"] {
        cluster.connect(0).call(&format!("PUBLISH {channel} hi"));
        assert_eq!(survivor.reply(), array(&["message", channel, "hi"]));
    }
    let mut newcomer = subscribe(cluster.connect(0), "SUBSCRIBE after");
    cluster.connect(2).call("PUBLISH after hi");
    assert_eq!(newcomer.reply(), array(&["message", "after", "hi"]));
}

#[test]
fn a_frozen_member_stops_neither_publishers_nor_subscribers() {
    let mut cluster = Cluster::start(3);
    let _frozen = subscribe(cluster.connect(2), "SUBSCRIBE flood");
    wait_for_links(&cluster, 2, 2);
    cluster.node_process(2).signal(Signal::STOP);

    let (mut subscriber, mut publisher) =
        (subscribe(cluster.connect(1), "SUBSCRIBE news"), cluster.connect(0));
    let flood = format!("PUBLISH flood {}", "x".repeat(1 << 20));
    (0..64).for_each(|_| assert_eq!(publisher.call(&flood), ":0\r\n"));
    assert!(publisher.field("INFO", "pubsub_peer_messages_sent").parse::<u32>().unwrap() < 64);
    publisher.call("PUBLISH news hi");
    assert_eq!(subscriber.reply(), array(&["message", "news", "hi"]));
    cluster.node_process(2).signal(Signal::CONT);
}

#[test]
fn shard_channels_are_placed_as_keys_are() {
    let cluster = Cluster::start(2);
    let channel = cluster.keys_on(1).next().unwrap();
    for command in [format!("SSUBSCRIBE {channel}"), format!("SPUBLISH {channel} hi")] {
        let reply = cluster.connect(0).call(&command);
        assert!(
            reply.starts_with("-MOVED ") && reply.ends_with(&format!(":{}\r\n", cluster.port(1))),
            "{reply}"
        );
    }
    assert!(cluster.connect(1).call("SSUBSCRIBE a b").starts_with("-CROSSSLOT"));
    assert!(cluster.connect(0).call(&format!("SUNSUBSCRIBE {channel}")).contains("sunsubscribe"));

    let mut subscriber = subscribe(cluster.connect(1), &format!("SSUBSCRIBE {channel}"));
    assert_eq!(cluster.connect(1).call(&format!("SPUBLISH {channel} hi")), ":1\r\n");
    assert_eq!(subscriber.reply(), array(&["smessage", &channel, "hi"]));
}
