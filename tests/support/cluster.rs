//! A cluster whose nodes and router a test starts and kills one by one.

use std::fs;
use std::path::PathBuf;

use levee_common::cluster_file::ClusterFile;
use levee_common::slot::Slot;
use tempfile::TempDir;

use super::{Connection, Ports, Process, levee, wait_until};

/// Node `i`, counted from 0, is `node-{i + 1}`, the master of `shard-{i + 1}`.
pub struct Cluster {
    nodes: Vec<Option<Process>>,
    router: Option<Process>,
    pub file: ClusterFile,
    pub path: PathBuf,
    _ports: Ports,
    _dir: TempDir,
}

impl Cluster {
    /// Equal shards, formed and serving. The router is not started.
    pub fn start(shards: usize) -> Self {
        let mut cluster = Self::configure(&vec![1; shards]);
        cluster.start_all_nodes();
        cluster
    }

    /// Writes the file for shards of these weights and one router, and starts nothing.
    pub fn configure(weights: &[u32]) -> Self {
        let (ports, dir) = (Ports::reserve(weights.len() + 1), TempDir::new().unwrap());
        let mut text = format!("[[router]]\nname = 'router-1'\nport = {}\n", ports.get(0));
        for (number, weight) in (1..).zip(weights) {
            text += &format!("[[member]]\nname = 'node-{number}'\nport = {}\n", ports.get(number));
            text +=
                &format!("[[shard]]\nname = 'shard-{number}'\nmaster = 'node-{number}'\nweight = {weight}\n");
        }
        let path = dir.path().join("cluster.toml");
        fs::write(&path, text).unwrap();
        let (nodes, file) = (weights.iter().map(|_| None).collect(), ClusterFile::load(&path).unwrap());
        Self { nodes, router: None, file, path, _ports: ports, _dir: dir }
    }

    /// Returns once the node listens, which may be before the cluster has formed.
    pub fn start_node(&mut self, node: usize) {
        self.start_node_with(node, &[]);
    }

    pub fn start_node_with(&mut self, node: usize, directives: &[&str]) {
        let member = &self.file.members[node];
        let mut command = levee(["node", "--id", &member.name, "--cluster"]);
        let mut process = Process::spawn(command.arg(&self.path).args(directives));
        process.wait_for_port(member.port);
        self.nodes[node] = Some(process);
    }

    pub fn start_all_nodes(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.start_node(node));
        self.wait_until_serving();
    }

    /// As `kill -9` does.
    pub fn kill_node(&mut self, node: usize) {
        self.nodes[node].take().expect("the node is not running");
    }

    pub fn node_process(&mut self, node: usize) -> &mut Process {
        self.nodes[node].as_mut().expect("the node is not running")
    }

    /// Waits for `cluster_state:ok` from every running node.
    pub fn wait_until_serving(&self) {
        for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].is_some()) {
            let mut connection = self.connect(node);
            wait_until("cluster_state:ok", || connection.field("CLUSTER INFO", "cluster_state") == "ok");
        }
    }

    /// Returns a connection once the router listens. Its first reply waits for the cluster to form.
    pub fn start_router(&mut self) -> Connection {
        let port = self.router_port();
        self.router.insert(Process::spawn(levee(["router", "--cluster"]).arg(&self.path))).wait_for_port(port)
    }

    pub fn port(&self, node: usize) -> u16 {
        self.file.members[node].port
    }

    pub fn router_port(&self) -> u16 {
        self.file.routers[0].port
    }

    pub fn connect(&self, node: usize) -> Connection {
        Connection::open(self.port(node))
    }

    pub fn node_of_slot(&self, slot: Slot) -> usize {
        let owner = self.file.ring.owner(slot);
        self.file.shards.iter().position(|shard| shard.id == owner).unwrap()
    }

    /// Endless distinct keys that `node` serves.
    pub fn keys_on(&self, node: usize) -> impl Iterator<Item = String> {
        let keys = (0..).map(|number| format!("key:{number}"));
        keys.filter(move |key| self.node_of_slot(Slot::of_key(key.as_bytes())) == node)
    }
}
