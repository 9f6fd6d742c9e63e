//! A node's settings, under the names of Redis's directives.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Config {
    pub bind: Vec<String>,
    pub port: u16,
    pub dir: PathBuf,
    pub databases: usize,
    pub maxclients: usize,
    /// Whether the node is a cluster member, and so files its keys by slot.
    pub cluster_enabled: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec!["127.0.0.1".into()],
            port: 6379,
            dir: ".".into(),
            databases: 16,
            maxclients: 10_000,
            cluster_enabled: false,
        }
    }
}
