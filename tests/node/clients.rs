//! What one client, or a limit, can do to another.

use super::{bulk, client_field, id_of, number, wait_for_number};
use crate::support::Node;

#[test]
fn a_client_past_maxclients_is_told_so() {
    let node = Node::start();
    let mut first = node.connect();
    wait_for_number(&mut first, "connected_clients", 1);
    assert_eq!(first.call("CONFIG SET maxclients 2"), "+OK\r\n");
    let mut second = node.connect();
    assert_eq!(second.call("PING"), "+PONG\r\n");

    let mut third = node.connect();
    assert_eq!(third.reply(), "-ERR max number of clients reached\r\n");
    third.expect_close();
    assert_eq!(number(&mut first, "rejected_connections"), 1);

    drop(second);
    wait_for_number(&mut first, "connected_clients", 1);
    assert_eq!(node.connect().call("PING"), "+PONG\r\n");
}

#[test]
fn kill_closes_the_clients_that_match() {
    let node = Node::start();
    let [mut admin, mut by_id, mut by_address, mut last] = [(); 4].map(|()| node.connect());
    assert_eq!(admin.call(&format!("CLIENT KILL ID {} MAXAGE 1000", id_of(&mut last))), ":0\r\n");

    assert_eq!(admin.call(&format!("CLIENT KILL ID {}", id_of(&mut by_id))), ":1\r\n");
    by_id.expect_close();
    by_address.call("PING");
    assert_eq!(admin.call(&format!("CLIENT KILL {}", by_address.stream.local_addr().unwrap())), "+OK\r\n");
    by_address.expect_close();

    wait_for_number(&mut admin, "connected_clients", 2);
    admin.send_bytes("CLIENT KILL TYPE normal SKIPME no\r\nPING\r\n");
    assert_eq!(admin.reply(), ":2\r\n");
    admin.expect_close();
    last.expect_close();
}

#[test]
fn a_pause_holds_writes_and_what_follows_them() {
    let node = Node::start();
    let (mut admin, mut writer) = (node.connect(), node.connect());
    assert_eq!(admin.call("CLIENT PAUSE 600000 WRITE"), "+OK\r\n");
    writer.send_bytes("GET k\r\nSET k v\r\nGET k\r\n");
    assert_eq!(writer.reply(), "$-1\r\n");
    wait_for_number(&mut admin, "blocked_clients", 1);
    assert_eq!(admin.call("GET k"), "$-1\r\n");

    admin.call("CLIENT UNPAUSE");
    assert_eq!([writer.reply(), writer.reply()], ["+OK\r\n".into(), bulk("v")]);
}

#[test]
fn a_pause_ends_by_itself() {
    let node = Node::start();
    let (mut client, start) = (node.connect(), std::time::Instant::now());
    client.call("CLIENT PAUSE 100");
    assert_eq!(client.call("PING"), "+PONG\r\n");
    assert!(start.elapsed().as_millis() >= 100);
}

#[test]
fn unblock_ends_a_wait_and_the_pipeline_goes_on() {
    let node = Node::start();
    let (mut admin, mut waiter) = (node.connect(), node.connect());
    let id = id_of(&mut waiter);
    for (reason, answer) in
        [("TIMEOUT", ":0\r\n"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n")]
    {
        waiter.send_bytes("WAIT 1 0\r\nPING\r\n");
        wait_for_number(&mut admin, "blocked_clients", 1);
        assert_eq!(["flags", "cmd"].map(|name| client_field(&mut admin, id, name)), ["b", "wait"]);
        assert_eq!(admin.call(&format!("CLIENT UNBLOCK {id} {reason}")), ":1\r\n");
        assert_eq!([waiter.reply(), waiter.reply()], [answer, "+PONG\r\n"]);
    }
    assert_eq!(admin.call(&format!("CLIENT UNBLOCK {id}")), ":0\r\n");
}

#[test]
fn a_blocked_client_that_has_gone_takes_no_element() {
    let node = Node::start();
    let [mut admin, mut leaver, mut killed, mut patient] = [(); 4].map(|()| node.connect());
    let killed_id = id_of(&mut killed);
    for (client, waiting) in [&mut leaver, &mut killed, &mut patient].into_iter().zip(1..) {
        client.send_bytes("BLPOP jobs 0\r\n");
        wait_for_number(&mut admin, "blocked_clients", waiting);
    }
    drop(leaver);
    wait_for_number(&mut admin, "blocked_clients", 2);

    admin.send_bytes(format!("CLIENT KILL ID {killed_id}\r\nRPUSH jobs a b\r\nLRANGE jobs 0 -1\r\n"));
    assert_eq!([admin.reply(), admin.reply(), admin.reply()], [":1\r\n", ":2\r\n", "*1\r\n$1\r\nb\r\n"]);
    assert_eq!(patient.reply(), "*2\r\n$4\r\njobs\r\n$1\r\na\r\n");
    killed.expect_close();
}

#[test]
fn the_timeout_closes_idle_clients_but_not_waiting_ones() {
    let node = Node::start();
    let (mut waiter, mut idler) = (node.connect(), node.connect());
    let id = id_of(&mut waiter);
    waiter.send_bytes("WAIT 1 0\r\n");
    wait_for_number(&mut idler, "blocked_clients", 1);
    idler.call("CONFIG SET timeout 1");
    idler.expect_close();

    let mut admin = node.connect();
    admin.call("CONFIG SET timeout 0");
    assert_eq!(admin.call(&format!("CLIENT UNBLOCK {id}")), ":1\r\n");
    assert_eq!(waiter.reply(), ":0\r\n");
}

#[test]
fn a_transaction_dies_with_its_client() {
    let node = Node::start();
    let (mut admin, mut client) = (node.connect(), node.connect());
    for request in ["WATCH k", "MULTI", "SET k v"] {
        client.call(request);
    }
    assert_eq!(number(&mut admin, "watching_clients"), 1);
    drop(client);
    wait_for_number(&mut admin, "total_watched_keys", 0);
    assert_eq!(admin.call("EXISTS k"), ":0\r\n");
}
