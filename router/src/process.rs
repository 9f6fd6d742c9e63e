//! What the router says about itself in `INFO` and `CONFIG GET`. It describes this process, not the nodes.

use std::net::SocketAddr;
use std::time::Instant;

use levee_common::glob;
use levee_common::handshake::{LEVEE_VERSION, REDIS_VERSION};
use levee_common::resp::{MAX_BULK_LEN, Reply};

use crate::links::DATABASES;
use crate::reactor::MAX_CLIENTS;

type Field<'a> = (&'a str, &'a dyn std::fmt::Display);

pub struct Process {
    address: SocketAddr,
    started: Instant,
    pub connections: i64,
    pub connected_clients: usize,
    pub commands: u64,
}

impl Process {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, started: Instant::now(), connections: 0, connected_clients: 0, commands: 0 }
    }

    pub fn info(&self, wanted: &[&[u8]], reply: &mut Reply) {
        let is_named = |name: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        let wants_all = wanted.is_empty() || ["default", "all", "everything"].into_iter().any(is_named);
        let uptime = self.started.elapsed().as_secs();
        let sections: [(&str, &[Field<'_>]); _] = [
            (
                "Server",
                &[
                    ("redis_version", &REDIS_VERSION),
                    ("levee_version", &LEVEE_VERSION),
                    ("levee_role", &"router"),
                    ("redis_mode", &"standalone"),
                    ("process_id", &std::process::id()),
                    ("tcp_port", &self.address.port()),
                    ("uptime_in_seconds", &uptime),
                    ("uptime_in_days", &(uptime / 86_400)),
                ],
            ),
            ("Clients", &[("connected_clients", &self.connected_clients), ("maxclients", &MAX_CLIENTS)]),
            ("Persistence", &[("loading", &0)]),
            (
                "Stats",
                &[
                    ("total_connections_received", &self.connections),
                    ("total_commands_processed", &self.commands),
                ],
            ),
            ("Replication", &[("role", &"master"), ("connected_slaves", &0)]),
            ("Cluster", &[("cluster_enabled", &0)]),
        ];
        let shown =
            sections.iter().filter(|(title, _)| wants_all || is_named(title)).map(|(title, fields)| {
                let lines = fields.iter().map(|(name, value)| format!("{name}:{value}\r\n"));
                format!("# {title}\r\n{}", lines.collect::<String>())
            });
        reply.text(shown.collect::<Vec<_>>().join("\r\n"));
    }

    pub fn config_get(&self, patterns: &[&[u8]], reply: &mut Reply) {
        let mut settings = vec![
            ("appendonly", "no".to_string()),
            ("bind", self.address.ip().to_string()),
            ("databases", DATABASES.to_string()),
            ("maxclients", MAX_CLIENTS.to_string()),
            ("port", self.address.port().to_string()),
            ("proto-max-bulk-len", MAX_BULK_LEN.to_string()),
            ("save", String::new()),
        ];
        settings.retain(|(name, _)| {
            patterns.iter().any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
        });
        reply.map(settings.len());
        for (name, value) in settings {
            reply.bulk(name);
            reply.bulk(value);
        }
    }
}
