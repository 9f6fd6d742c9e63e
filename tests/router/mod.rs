//! The router, in front of real nodes.

mod commands;
mod connections;
mod failover;
mod options;

use std::path::Path;

use levee_common::resp::{Value, encode_request};

use crate::support::{Cluster, Connection, Ports, Process, levee};

/// One that the cluster file does not list.
pub struct Router {
    pub process: Process,
    ports: Ports,
}

impl Router {
    pub fn start(cluster_file: &Path, options: &[&str]) -> Self {
        let ports = Ports::reserve(1);
        let mut command = levee(["router", "--port", &ports.get(0).to_string(), "--cluster"]);
        let mut process = Process::spawn(command.arg(cluster_file).args(options));
        assert_eq!(process.wait_for_port(ports.get(0)).call("RESET"), "+RESET\r\n");
        Self { process, ports }
    }

    pub fn port(&self) -> u16 {
        self.ports.get(0)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.port())
    }
}

fn routed_cluster() -> (Cluster, Connection) {
    let mut cluster = Cluster::start(3);
    let router = cluster.start_router();
    (cluster, router)
}

/// Sends all the commands at once, then checks how each reply starts. A `|` stands for a line break.
#[track_caller]
pub fn converse(connection: &mut Connection, exchanges: &[(&str, &str)]) {
    let mut pipeline = Vec::new();
    for (command, _) in exchanges {
        encode_request(&mut pipeline, &command.split(' ').collect::<Vec<_>>());
    }
    connection.send_bytes(pipeline);
    for (command, expected) in exchanges {
        let reply = connection.reply().replace("\r\n", "|");
        assert!(reply.starts_with(expected), "{command}: expected {expected}, got {reply}");
    }
}

/// The next cursor, and the keys.
pub fn scan_page(connection: &mut Connection, cursor: &str, options: &str) -> (String, Vec<String>) {
    let reply = connection.call(format!("SCAN {cursor} {options}").trim_end());
    let text = |value: &Value<'_>| match value {
        Value::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => panic!("{reply}"),
    };
    let (page, _) = Value::decode(reply.as_bytes()).unwrap().unwrap();
    let Some([cursor, keys]) = page.items() else { panic!("{reply}") };
    (text(cursor), keys.items().unwrap().iter().map(text).collect())
}
