//! One server, with no cluster.

use tempfile::TempDir;

use super::{Connection, Ports, Process, levee};

pub struct Node {
    pub process: Process,
    pub port: u16,
    _ports: Ports,
    _dir: TempDir,
}

impl Node {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With further directives, such as `["--databases", "4"]`.
    pub fn start_with(directives: &[&str]) -> Self {
        let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
        let port = ports.get(0);
        let mut command = levee(["node", "--port", &port.to_string(), "--dir"]);
        let mut process = Process::spawn(command.arg(dir.path()).args(directives));
        process.wait_for_port(port);
        Self { process, port, _ports: ports, _dir: dir }
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.port)
    }
}
