//! A data folder and a port, on which one node after another runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{expect, wait_for_field};
use crate::support::{Connection, Ports, Process, levee};

pub struct Site {
    dir: TempDir,
    ports: Ports,
}

impl Site {
    pub fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), ports: Ports::reserve(1) }
    }

    pub fn port(&self) -> u16 {
        self.ports.get(0)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn len(&self, name: &str) -> u64 {
        self.path(name).metadata().unwrap().len()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        change(&mut bytes);
        self.write(name, bytes);
    }

    /// The names in `log/`, in order and with spaces between.
    pub fn logs(&self) -> String {
        let entries = fs::read_dir(self.path("log")).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names.join(" ")
    }

    pub fn node(&self, directives: &[&str]) -> Command {
        let mut command = levee(["node", "--port", &self.port().to_string(), "--dir"]);
        command.arg(self.dir.path()).args(directives);
        command
    }

    /// Returns once the data is loaded. Dropping the process is a `kill -9`.
    #[track_caller]
    pub fn start(&self, directives: &[&str]) -> (Process, Connection) {
        let mut process = Process::spawn(&mut self.node(directives));
        let mut client = process.wait_for_port(self.port());
        wait_for_field(&mut client, "loading", "0");
        (process, client)
    }

    /// Starts a node, checks its replies, kills it, and returns what it printed.
    #[track_caller]
    pub fn run(&self, directives: &[&str], exchanges: &[(&str, &str)]) -> String {
        let (node, mut client) = self.start(directives);
        expect(&mut client, exchanges);
        node.output()
    }

    /// Why a node refuses to start.
    #[track_caller]
    pub fn refusal(&self) -> String {
        Process::failure(&mut self.node(&[]))
    }

    pub fn inspect(&self, name: &str) -> Command {
        let mut command = levee(["inspect"]);
        command.arg(self.path(name));
        command
    }

    /// Has a new node's first rewrite fail at its last step, so that it goes on in a second log.
    #[track_caller]
    pub fn fail_rewrite(&self, client: &mut Connection) {
        fs::create_dir(self.path("log/2.rdb")).unwrap();
        client.call("BGREWRITEAOF");
        wait_for_field(client, "aof_last_bgrewrite_status", "err");
        fs::remove_dir(self.path("log/2.rdb")).unwrap();
    }
}

/// A snapshot that holds one string.
pub fn snapshot_of(key: &str, value: &str) -> Vec<u8> {
    let site = Site::new();
    site.run(&[], &[(&format!("SET {key} {value}"), "+OK"), ("SAVE", "+OK")]);
    site.read("dump.rdb")
}
