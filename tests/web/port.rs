//! Which port is opened, and what a client can hold of it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use levee_common::http_port::HttpPort;
use levee_common::net::Dialer;
use tempfile::TempDir;

use super::{Http, exchange, node_with_port};
use crate::security::authority::Authority;
use crate::support::{Cluster, DEADLINE, Node, Ports, Process, levee};

#[test]
fn a_standalone_node_has_none_unless_asked() {
    assert_eq!(Node::start().connect().field("INFO", "http_port"), "0");
    let ports = Ports::reserve(1);
    let named = ports.get(0).to_string();
    let node = Node::start_with(&["--http-port", &named]);
    assert_eq!(node.connect().field("INFO", "http_port"), named);
    assert_eq!(Http::at(ports.get(0)).get("/healthz").body, "ok\n");

    let (other, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    let mut command = levee(["node", "--port", &other.get(0).to_string(), "--http-port", &named, "--dir"]);
    let output = Process::failure(command.arg(dir.path()));
    assert!(
        output.contains(&format!("127.0.0.1:{named} is in use")) && output.contains("HTTP port"),
        "{output}"
    );
}

#[test]
fn a_taken_default_stops_no_cluster_and_a_taken_choice_does() {
    let cluster = Cluster::configure(&[1]);
    let usual = cluster.router_port() + HttpPort::OFFSET;
    // If this fails, something else has taken it.
    let _squatter = TcpListener::bind(("127.0.0.1", usual));
    let mut up = Process::spawn(levee(["up"]).arg(&cluster.path));
    let output = up.wait_for_output("Ctrl-C stops everything.");
    let printed = output.lines().find_map(|line| line.strip_prefix("Dashboard:")).unwrap();
    let port =
        printed.trim().strip_prefix("http://127.0.0.1:").unwrap().trim_end_matches('/').parse().unwrap();
    assert_ne!(port, usual);
    assert_eq!(Http::at(port).json("/api/cluster")["source"], "router-1");
    Http::of(&mut cluster.connect(0)).wait_for("/readyz", 200, "ok");

    let other = Cluster::configure(&[1]);
    let text = fs::read_to_string(&other.path).unwrap();
    fs::write(&other.path, text.replace("[[member]]", &format!("[[member]]\nhttp_port = {port}"))).unwrap();
    let output = Process::failure(levee(["up"]).arg(&other.path));
    assert!(output.contains(&format!("node-1 needs 127.0.0.1:{port}, which is in use")), "{output}");
}

#[test]
fn with_tls_it_speaks_https_at_an_address_that_its_certificate_does_not_name() {
    let (authority, ports) = (Authority::new(), Ports::reserve(2));
    authority.issue("named", "localhost");
    let (port, http) = (ports.get(0), Http::at(ports.get(1)));
    let words = format!(
        "node --port 0 --tls-port {port} --http-port {} --tls-cert-file named.crt --tls-key-file named.key \
         --tls-ca-cert-file ca.crt",
        http.port
    );
    let mut node = Process::spawn(levee(words.split_whitespace()).current_dir(&authority.dir));
    node.wait_for_port(port);
    let open = |dialer: Dialer| dialer.open_blocking(&format!("localhost:{}", http.port), DEADLINE);
    let request = http.request("GET /metrics");
    let response = exchange(open(authority.dialer(Some(&authority))).unwrap(), &request);
    assert!(response.body.contains("\nlevee_up 1\n"), "{response:?}");

    for dialer in [authority.dialer(None), Dialer::default()] {
        let mut answer = Vec::new();
        if let Ok(mut stream) = open(dialer) {
            _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut answer));
        }
        assert!(!answer.starts_with(b"HTTP"));
    }
}

#[test]
fn bad_requests_are_refused_and_idlers_give_way() {
    let (_node, http) = node_with_port();
    let status = |request: &str| exchange(http.connect(), request).status;
    assert_eq!(status("*1\r\n$4\r\nPING\r\n"), 400);
    assert_eq!(status(&format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(40_000))), 431);
    assert_eq!(status(&http.request("POST /metrics")), 405);
    assert_eq!(status(&http.request("GET /assets/../../Cargo.toml")), 404);

    let mut idlers = Vec::from_iter((0..100).map(|_| http.connect()));
    idlers.iter_mut().for_each(|idler| idler.write_all(b"GET /metrics HTTP/1.1\r\nX: ").unwrap());
    let response = http.get("/");
    assert!(response.head.contains("content-security-policy: default-src 'none'"), "{response:?}");
    assert!(response.body.contains("<title>Levee</title>"));
    let mut is_closed = |index: usize| {
        idlers[index].set_nonblocking(true).unwrap();
        !idlers[index].read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    assert!(is_closed(0) && !is_closed(99), "the oldest should have given way, before any timed out");
}
