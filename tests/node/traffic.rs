//! Clients that send too much, too little or nonsense, or do not read.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;

use super::{bulk, client_field, id_of, number, wait_for_number};
use crate::support::{Node, wait_until};

const MB: u64 = 1 << 20;

#[test]
fn a_malformed_request_closes_only_its_connection() {
    let node = Node::start();
    let mut bystander = node.connect();
    for (request, fault) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$1\r\nabc", "invalid CRLF in request"),
        ("GET \"a\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = node.connect();
        client.send_bytes(format!("PING\r\n{request}SET after 1\r\n"));
        assert_eq!(client.reply(), "+PONG\r\n");
        assert_eq!(client.reply(), format!("-ERR Protocol error: {fault}\r\n"));
        client.expect_close();
        assert_eq!(bystander.call("EXISTS after"), ":0\r\n");
    }
}

#[test]
fn the_body_of_an_http_request_is_not_run() {
    let node = Node::start();
    let mut browser = node.connect();
    browser.send_bytes("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET smuggled 1\r\n");
    browser.expect_close();
    assert_eq!(node.connect().call("EXISTS smuggled"), ":0\r\n");
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let node = Node::start();
    let (mut client, mut observer) = (node.connect(), node.connect());
    let (id, request) = (id_of(&mut client), b"*2\r\n$4\r\nECHO\r\n$2\r\n\r\n\r\n");
    for (sent, byte) in request.iter().enumerate() {
        wait_until("the byte to arrive", || client_field(&mut observer, id, "qbuf") == sent.to_string());
        client.send_bytes([*byte]);
    }
    assert_eq!(client.reply(), bulk("\r\n"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_announced_length_reserves_no_memory() {
    let node = Node::start();
    // Address space rather than resident memory, which an untouched reservation would not raise.
    let mapped = || {
        let figures = std::fs::read_to_string(format!("/proc/{}/statm", node.process.id())).unwrap();
        figures.split(' ').next().unwrap().parse::<u64>().unwrap() * rustix::param::page_size() as u64
    };
    let mut observer = node.connect();
    observer.call("PING");
    let before = mapped();
    let announcement = "*4000000\r\n$536870912\r\nabc";
    let mut clients: Vec<_> = (0..20).map(|_| node.connect()).collect();
    clients.iter_mut().for_each(|client| client.send_bytes(announcement));
    wait_for_number(&mut observer, "mem_clients_normal", 20 * announcement.len() as u64);
    assert!(mapped() < before + 256 * MB, "grew from {before} to {}", mapped());
}

#[test]
fn a_client_that_never_reads_is_slowed_and_not_buffered_for() {
    let node = Node::start();
    let (mut greedy, mut observer) = (node.connect(), node.connect());
    let (key, value) = ("k".repeat(4000), "v".repeat(100_000));
    observer.call(&format!("SET {key} {value}"));
    let (id, request) = (id_of(&mut greedy), format!("GET {key}\r\n").into_bytes());
    greedy.stream.set_nonblocking(true).unwrap();

    let (mut sent, mut refusals) = (0, 0);
    while refusals < 20 {
        match greedy.stream.write(&request[sent % request.len()..]) {
            Ok(len) => (sent, refusals) = (sent + len, 0),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                // Each round trip gives the node a turn in which it could have read more.
                assert_eq!(observer.call("PING"), "+PONG\r\n");
                refusals += 1;
            }
            Err(error) => panic!("{error}"),
        }
        assert!((sent as u64) < 128 * MB, "the node never stopped reading");
    }
    for buffer in ["qbuf", "omem"] {
        let bytes: u64 = client_field(&mut observer, id, buffer).parse().unwrap();
        assert!((1..48 * MB).contains(&bytes), "{buffer} is {bytes}");
    }

    // More than the node and the kernel can have held, so it must have gone on.
    greedy.stream.set_nonblocking(false).unwrap();
    let expected = bulk(&value);
    (0..700).for_each(|_| assert!(greedy.reply() == expected));
    drop(greedy);
    wait_for_number(&mut observer, "connected_clients", 1);
}

#[test]
fn a_long_pipeline_may_be_written_before_any_reply_is_read() {
    let node = Node::start();
    let (mut client, padding) = (node.connect(), "x".repeat(200));
    let pair = format!("*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*2\r\n$4\r\nECHO\r\n{}", bulk(&padding));
    client.send_bytes(pair.repeat(100_000));
    for count in 1..=100_000 {
        assert_eq!([client.reply(), client.reply()], [format!(":{count}\r\n"), bulk(&padding)]);
    }
}

#[test]
fn what_was_sent_before_a_half_close_is_answered() {
    let node = Node::start();
    let (mut client, value) = (node.connect(), "v".repeat(20_000));
    client.send_bytes(format!("SET k {value}\r\n{}GET unfinished", "GET k\r\n".repeat(2000)));
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.reply(), "+OK\r\n");
    (0..2000).for_each(|_| assert!(client.reply() == bulk(&value)));
    client.expect_close();
}

#[test]
fn a_value_larger_than_any_buffer_comes_back_whole() {
    let node = Node::start();
    let mut random = fastrand::Rng::with_seed(1);
    let value =
        std::iter::repeat_with(|| random.alphanumeric()).take(10_007).collect::<String>().repeat(2000);
    let mut client = node.connect();
    client.send(&["SET", "big", &value]);
    assert_eq!(client.reply(), "+OK\r\n");
    assert!(client.call("GET big") == bulk(&value));
    assert!(number(&mut client, "used_memory") > value.len() as u64);
    client.call("DEL big");
    wait_until("the memory to be freed", || number(&mut client, "used_memory") < MB);
}

#[test]
fn many_clients_at_once_each_get_their_own_replies() {
    let node = Node::start();
    let mut clients: Vec<_> = (0..150).map(|_| node.connect()).collect();
    for (index, client) in clients.iter_mut().enumerate() {
        client.send_bytes(format!("INCRBY counter:{index} {index}\r\n").repeat(index + 1));
    }
    for (index, client) in clients.iter_mut().enumerate() {
        (1..=index + 1).for_each(|times| assert_eq!(client.reply(), format!(":{}\r\n", index * times)));
    }
}

#[test]
fn a_big_string_is_sent_as_it_was_when_it_was_read() {
    let node = Node::start();
    let (mut client, mut expected) = (node.connect(), Vec::new());
    let mut value = "a".repeat(300_000);
    client.send(&["SET", "big", &value]);
    assert_eq!(client.reply(), "+OK\r\n");
    for step in 0..40 {
        client.send_bytes(format!("GET big\r\nCLIENT REPLY SKIP\r\nGET big\r\nSETRANGE big {step} b\r\n"));
        expected.extend([format!("${}\r\n{value}\r\n", value.len()), ":300000\r\n".into()]);
        value.replace_range(step..=step, "b");
    }
    client.send_bytes("MULTI\r\nGET big\r\nEXEC\r\nGET big\r\nDEL big\r\n");
    let last = format!("${}\r\n{value}\r\n", value.len());
    expected.extend(["+OK\r\n".into(), "+QUEUED\r\n".into(), format!("*1\r\n{last}"), last, ":1\r\n".into()]);
    for (index, reply) in expected.iter().enumerate() {
        assert!(client.reply() == *reply, "reply {index}");
    }
}
