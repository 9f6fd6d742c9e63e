//! Lua scripts and functions on real processes: runaways, deep nesting, restarts and slots.

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Cluster, Connection, Node, Ports, Process, levee, wait_until};

const SPIN: &str = "while true do pcall(function() while true do end end) end";

fn ask(client: &mut Connection, words: &[&str]) -> String {
    client.send(words);
    client.reply()
}

fn library(name: &str, code: &str) -> String {
    format!("#!lua name={name}\nredis.register_function('{name}', function() {code} end)")
}

#[track_caller]
fn assert_starts(reply: String, start: &str) {
    assert!(reply.starts_with(start), "{reply}");
}

fn impatient_node() -> Node {
    Node::start_with(&["--busy-reply-threshold", "10"])
}

fn wait_until_busy(client: &mut Connection) {
    wait_until("BUSY", || client.call("PING").starts_with("-BUSY"));
}

#[test]
fn each_kind_of_runaway_has_its_own_kill() {
    let node = impatient_node();
    let (mut runner, mut other) = (node.connect(), node.connect());
    ask(&mut runner, &["FUNCTION", "LOAD", &library("spin", SPIN)]);
    for (request, kill, wrong_kill) in [
        (["EVAL", SPIN, "0"], "SCRIPT KILL", "FUNCTION KILL"),
        (["FCALL", "spin", "0"], "FUNCTION KILL", "SCRIPT KILL"),
    ] {
        runner.send(&request);
        runner.send(&["PING"]);
        wait_until_busy(&mut other);
        assert_starts(other.call(wrong_kill), "-BUSY");
        assert_eq!(node.connect().call(kill), "+OK\r\n");
        assert_starts(runner.reply(), "-ERR Script killed by user");
        assert_eq!(runner.reply(), "+PONG\r\n");
        assert_starts(other.call(kill), "-NOTBUSY");
    }
}

#[test]
fn a_request_that_arrives_together_with_a_runaway_is_answered() {
    let mut node = impatient_node();
    let [mut before, mut runner, mut after] = [(); 3].map(|()| node.connect());
    for client in [&mut before, &mut runner, &mut after] {
        client.call("PING");
    }
    node.process.signal(Signal::STOP);
    before.send(&["PING"]);
    runner.send(&["EVAL", SPIN, "0"]);
    after.send(&["PING"]);
    node.process.signal(Signal::CONT);
    for client in [&mut before, &mut after] {
        let reply = client.reply();
        assert!(reply == "+PONG\r\n" || reply.starts_with("-BUSY"), "{reply}");
        wait_until_busy(client);
    }
    assert_eq!(after.call("SCRIPT KILL"), "+OK\r\n");
}

#[test]
fn functions_and_whole_scripts_survive_a_restart_but_half_a_script_does_not() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    let port = ports.get(0);
    let start = || {
        let mut command =
            levee(["node", "--busy-reply-threshold", "10", "--port", &port.to_string(), "--dir"]);
        let mut process = Process::spawn(command.arg(dir.path()));
        let mut client = process.wait_for_port(port);
        wait_until("the log to load", || client.call("DBSIZE").starts_with(':'));
        (process, client)
    };
    let (mut process, mut client) = start();
    let load = |client: &mut Connection, name| {
        assert_starts(
            ask(client, &["FUNCTION", "LOAD", &library(name, "return redis.call('INCR', 'n')")]),
            "$",
        );
    };
    load(&mut client, "flushed");
    client.call("FUNCTION FLUSH");
    load(&mut client, "deleted");
    client.call("FUNCTION DELETE deleted");
    load(&mut client, "kept");
    assert_eq!(client.call("FCALL kept 0"), ":1\r\n");

    let mut other = Connection::open(port);
    client.send(&["EVAL", &format!("redis.call('INCR', 'n') {SPIN}"), "0"]);
    wait_until_busy(&mut other);
    assert_starts(other.call("SCRIPT KILL"), "-UNKILLABLE");
    other.send(&["SHUTDOWN", "NOSAVE"]);
    assert!(process.wait().success());

    let (_process, mut client) = start();
    assert_eq!(client.call("FCALL kept 0"), ":2\r\n");
    for name in ["flushed", "deleted"] {
        assert_eq!(client.call(&format!("FCALL {name} 0")), "-ERR Function not found\r\n");
    }
}

/// Each also runs at the bottom of the deepest recursion through native code that Lua allows.
#[test]
fn deep_nesting_ends_in_an_error() {
    let node = Node::start();
    let mut client = node.connect();
    for (code, complaint) in [
        ("('a'):rep(3e5):find(('a?'):rep(3e5))", "pattern too complex"),
        ("cjson.decode(('[{\"a\":'):rep(1e5))", "too many nested data structures"),
        ("cjson.encode(cycle)", "excessive nesting"),
        ("cmsgpack.unpack(('\\145'):rep(1e5))", "too many nested data structures"),
        ("assert(loadstring('return ' .. ('('):rep(1e5)))", "too many syntax levels"),
        ("(function() local function f() return coroutine.wrap(f)() end f() end)()", "stack overflow"),
        ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("('x'):rep(2^40)", "larger than 512 MB"),
    ] {
        for depth in ["0", "185"] {
            let script = format!(
                "local cycle = {{}} cycle.a = cycle
                 local function dive(n)
                   if n == 0 then return {code} end
                   string.gsub('a', 'a', function() dive(n - 1) end)
                 end
                 dive({depth})"
            );
            let reply = ask(&mut client, &["EVAL", &script, "0"]);
            assert!(reply.starts_with("-ERR") && reply.contains(complaint), "{code} at {depth}: {reply}");
        }
    }
    for link in ["t[1] = t", "t.map = {t}"] {
        let reply = ask(&mut client, &["EVAL", &format!("local t = {{}} {link} return t"), "0"]);
        assert!(reply.ends_with("-ERR reached lua stack limit\r\n"), "{link}");
    }
}

#[test]
fn a_script_may_use_undeclared_keys_of_its_slot() {
    let cluster = Cluster::start(2);
    let (mut client, mut local) = (cluster.connect(0), cluster.keys_on(0));
    let (own, neighbour, remote) =
        (local.next().unwrap(), local.next().unwrap(), cluster.keys_on(1).next().unwrap());
    let mut touch = |shebang: &str, key: &str| {
        ask(&mut client, &["EVAL", &format!("{shebang}return redis.call('INCR', ARGV[1])"), "1", &own, key])
    };
    assert_eq!(touch("#!lua\n", &format!("{{{own}}}:x")), ":1\r\n");
    assert_starts(
        touch("#!lua\n", &neighbour),
        "-ERR Script attempted to access keys that do not hash to the same slot",
    );
    assert_eq!(touch("", &neighbour), ":1\r\n");
    assert_eq!(touch("#!lua flags=allow-cross-slot-keys\n", &neighbour), ":2\r\n");
    assert_starts(touch("", &remote), "-ERR Script attempted to access a non local key in a cluster node");
    assert_starts(touch("#!lua flags=no-cluster\n", &own), "-ERR Can not run script on cluster");
    assert_eq!(client.call(&format!("GET {neighbour}")), "$1\r\n2\r\n");
    assert_starts(ask(&mut client, &["EVAL", "return 1", "2", &own, &neighbour]), "-CROSSSLOT");
    assert_starts(ask(&mut client, &["EVAL", "return 1", "1", &remote]), "-MOVED");
}
