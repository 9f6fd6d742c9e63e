//! A cluster described by options. It is written out as a cluster file, which is all that the children read.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::value_parser;
use levee_common::cluster_file::{ClusterFile, ClusterFileError, PEER_PORT_OFFSET};
use levee_common::ring::MAX_SHARDS;

use super::DEFAULT_FILE;
use super::plan::Plan;

const HEADER: &str = "# Written by `levee up` from its options.\n";
const SHARDS: u16 = 3;
const REPLICAS: u16 = 1;
const MAX_REPLICAS: i64 = 15;
const BASE_PORT: u16 = 7000;
const ROUTER_PORT: u16 = 6379;
const DIR: &str = "levee-data";

#[derive(clap::Args)]
pub struct Shape {
    /// How many shards
    #[arg(long, value_name = "N", default_value_t = SHARDS, value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    shards: u16,
    /// Replicas of each shard
    #[arg(long, value_name = "N", default_value_t = REPLICAS, value_parser = value_parser!(u16).range(0..=MAX_REPLICAS))]
    replicas: u16,
    /// The first master's port; the other masters and then the replicas follow it, and each also listens on its port + 10000
    #[arg(long, value_name = "PORT", default_value_t = BASE_PORT, value_parser = value_parser!(u16).range(1..))]
    base_port: u16,
    /// The router's port
    #[arg(long, value_name = "PORT", default_value_t = ROUTER_PORT, value_parser = value_parser!(u16).range(1..))]
    router_port: u16,
    /// Where the cluster keeps its files
    #[arg(long, default_value = DIR)]
    dir: PathBuf,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            shards: SHARDS,
            replicas: REPLICAS,
            base_port: BASE_PORT,
            router_port: ROUTER_PORT,
            dir: DIR.into(),
        }
    }
}

impl Shape {
    pub fn plan(&self) -> Result<Plan> {
        let (text, path) = (self.to_toml()?, self.dir.join(DEFAULT_FILE));
        let cluster = ClusterFile::parse(&text, &path).map_err(|error| match error {
            // The line is of no use to someone who wrote no file.
            ClusterFileError::Mistake { problem, remedy, .. } => anyhow!("{problem}; {remedy}"),
            other => other.into(),
        })?;
        if let Ok(earlier) = fs::read_to_string(&path) {
            // Raft would keep the earlier members and ring, whatever the new file said.
            let same_members = ClusterFile::parse(&earlier, &path)
                .is_ok_and(|old| (&old.members, &old.shards) == (&cluster.members, &cluster.shards));
            ensure!(
                earlier.starts_with(HEADER) && same_members,
                "{0} describes a different cluster; run that one with `levee up {0}`, or choose another --dir",
                path.display()
            );
        }
        let plan = Plan::new(&cluster, &path, "choose another --base-port", "choose another --router-port")?;
        fs::create_dir_all(&self.dir)
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(plan)
    }

    fn to_toml(&self) -> Result<String> {
        let nodes = self.shards * (1 + self.replicas);
        // Two voters both have to agree, so the failure of either would freeze the topology.
        let witnesses = u16::from(nodes == 2);
        let highest_base = u16::MAX - PEER_PORT_OFFSET - (nodes + witnesses - 1);
        ensure!(
            self.base_port <= highest_base,
            "each node also listens on its port + {PEER_PORT_OFFSET}; use a --base-port up to {highest_base}"
        );
        let mut text = format!("{HEADER}data_dir = \".\"\n");
        for (number, port) in (1..=nodes).zip(self.base_port..) {
            text += &format!("\n[[member]]\nname = \"node-{number}\"\nport = {port}\n");
        }
        for number in 1..=self.shards {
            let replicas = Vec::from_iter(
                (1..=self.replicas).map(|round| format!("node-{}", number + round * self.shards)),
            );
            text += &format!(
                "\n[[shard]]\nname = \"shard-{number}\"\nmaster = \"node-{number}\"\nreplicas = {replicas:?}\n"
            );
        }
        if witnesses > 0 {
            let port = self.base_port + nodes;
            text += &format!("\n[[member]]\nname = \"witness-1\"\nport = {port}\nwitness = true\n");
        }
        Ok(text + &format!("\n[[router]]\nname = \"router-1\"\nport = {}\n", self.router_port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_cluster_is_the_one_in_cluster_toml() {
        let parse = |text: &str| ClusterFile::parse(text, DEFAULT_FILE.as_ref()).unwrap();
        let generated = parse(&Shape::default().to_toml().unwrap());
        let shipped = parse(include_str!("../../cluster.toml"));
        assert_eq!(ClusterFile { data_dir: shipped.data_dir.clone(), ..generated }, shipped);
    }
}
