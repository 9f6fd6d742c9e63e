use super::{ask, pipeline, slow_entries};
use crate::router::Router;
use crate::support::{Cluster, Connection, Node, wait_until};

fn start_monitor(mut connection: Connection) -> Connection {
    assert_eq!(connection.call("MONITOR"), "+OK\r\n");
    connection
}

/// The lines, without their times, up to and without one that has `end` in it.
fn lines_until(monitor: &mut Connection, end: &str) -> Vec<String> {
    let lines = std::iter::repeat_with(|| monitor.reply().split_once(' ').unwrap().1.trim_end().to_string());
    lines.take_while(|line| !line.contains(end)).collect()
}

fn address(connection: &Connection) -> String {
    connection.stream.local_addr().unwrap().to_string()
}

/// Returns all that the slow log and a monitor then have.
fn mention_passwords(client: &mut Connection, monitor: &mut Connection) -> String {
    client.call("CONFIG SET slowlog-log-slower-than 0");
    let commands = [
        "AUTH hunter2",
        "AUTH someone hunter2 extra",
        "HELLO 2 AUTH someone hunter2",
        "HELLO 9 AUTH hunter2",
        "ACL SETUSER someone nonsense >hunter2",
        "CONFIG SET no-such-setting 1 requirepass hunter2",
        "MIGRATE 127.0.0.1 0 key 0 1 AUTH hunter2",
        "EVAL redis.pcall('auth',ARGV[1]) 0 hunter2",
        "EVAL redis.pcall(unpack(ARGV)) 0 AUTH hunter2",
    ]
    .map(String::from);
    pipeline(client, &commands);
    for command in commands {
        pipeline(client, &["MULTI".into(), "SET a 1".into(), command, "SET b 1".into(), "EXEC".into()]);
    }
    client.call("ECHO end");
    format!("{:?} {:?}", slow_entries(client), lines_until(monitor, "\"end\""))
}

#[test]
fn passwords_are_never_shown() {
    let (node, mut cluster) = (Node::start_with(&["--loglevel", "debug"]), Cluster::start(2));
    let routed = [cluster.start_router(), Connection::open(cluster.router_port())];
    for [mut client, monitor] in [[node.connect(), node.connect()], routed] {
        let shown = mention_passwords(&mut client, &mut start_monitor(monitor));
        assert!(shown.contains("CONFIG SET no-such-setting 1 requirepass (redacted)"), "{shown}");
        assert!(shown.contains(r#"\"AUTH\" \"(redacted)\""#) && !shown.contains("hunter2"), "{shown}");
    }
    assert!(!node.process.output().contains("hunter2"));
}

#[test]
fn a_monitor_that_does_not_read_is_closed() {
    let (node, mut cluster) = (Node::start_with(&["--appendonly", "no"]), Cluster::start(1));
    let routed = [cluster.start_router(), Connection::open(cluster.router_port())];
    for [mut client, monitor] in [[node.connect(), node.connect()], routed] {
        let (_monitor, value) = (start_monitor(monitor), "\0".repeat(256 << 10));
        assert!(client.call("CLIENT LIST").contains("flags=O"));
        wait_until("the monitor to be closed", || {
            (0..8).for_each(|_| drop(ask(&mut client, &["ECHO", &value])));
            !client.call("CLIENT LIST").contains("flags=O")
        });
    }
}

#[test]
fn through_the_router_each_command_is_shown_once_with_its_clients_address() {
    let mut cluster = Cluster::start(2);
    let mut other_routers_client = cluster.start_router();
    let router = Router::start(&cluster.path, &["--threads", "2"]);
    let (mut monitor, mut client) = (start_monitor(router.connect()), router.connect());
    let ([a, b], own) = ([0, 1].map(|node| cluster.keys_on(node).next().unwrap()), address(&client));
    let sent = [
        format!("MSET {a} 1 {b} 2"),
        "MULTI".into(),
        format!("INCR {a}"),
        format!("INCR {b}"),
        "EXEC".into(),
    ];
    pipeline(&mut client, &sent);
    client.call("DBSIZE");
    client.call("ECHO end");
    let expected = sent.iter().map(|it| &**it).chain(["DBSIZE"]);
    let expected = expected.map(|command| format!("[0 {own}] \"{}\"", command.replace(' ', "\" \"")));
    assert_eq!(lines_until(&mut monitor, "\"end\""), Vec::from_iter(expected));

    // Each master's lines keep their order, so what one had repeated would come first.
    for (node, key) in [a, b].iter().enumerate() {
        let mut direct = cluster.connect(node);
        direct.call(&format!("GET {key}"));
        other_routers_client.call(&format!("TTL {key}"));
        other_routers_client.call(&format!("EVAL redis.call('type',KEYS[1]) 1 {key}"));
        let lines = lines_until(&mut monitor, &format!("[0 lua] \"type\" \"{key}\""));
        assert_eq!(lines[0], format!("[0 {}] \"GET\" \"{key}\"", address(&direct)));
        assert!(lines.len() == 3 && lines[1].contains("TTL") && lines[2].contains("EVAL"), "{lines:?}");
    }

    monitor.send(&["RESET"]);
    while monitor.reply() != "+RESET\r\n" {}
    client.call("PING");
    assert_eq!(monitor.call("ECHO quiet"), "$5\r\nquiet\r\n");
    wait_until("the node's monitor to go", || !cluster.connect(0).call("CLIENT LIST").contains("flags=O"));
}

#[test]
fn a_routers_monitor_outlasts_a_master() {
    let mut cluster = Cluster::start(3);
    let mut monitor = start_monitor(cluster.start_router());
    cluster.kill_node(1);
    cluster.start_node(1);
    cluster.wait_until_serving();
    let mut direct = cluster.connect(1);
    wait_until("the router to be back", || direct.call("CLIENT LIST").contains("flags=O"));
    direct.call("ECHO again");
    lines_until(&mut monitor, "\"ECHO\" \"again\"");
}

#[test]
fn a_routers_monitor_needs_only_its_own_users_right_and_is_shown_no_login_of_a_link() {
    let mut cluster = Cluster::start(1);
    let (mut client, mut watcher) = (cluster.start_router(), Connection::open(cluster.router_port()));
    client.call("ACL SETUSER watcher on >secret +monitor");
    client.call("ACL SETUSER default -monitor");
    assert_eq!(watcher.call("AUTH watcher secret"), "+OK\r\n");
    let mut monitor = start_monitor(watcher);
    // Another database takes a new link.
    client.call("SELECT 1");
    client.call("EVAL redis.call('type','a') 0");
    let lines = lines_until(&mut monitor, "[1 lua] \"type\" \"a\"");
    assert!(lines.len() == 2 && lines.iter().all(|line| line.contains(&address(&client))), "{lines:?}");
}
