//! A replicated cluster whose members a test starts, signals and kills one by one.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use levee_common::cluster_file::ClusterFile;
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::slot::Slot;
use levee_common::topology::{MemberId, Shard, Topology};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Connection, Ports, Process, eventually, levee, wait_until};

/// Member `i` is `m{i}`: first the masters, then each round of replicas, then the spares, then any witness.
pub struct Site {
    pub file: ClusterFile,
    pub path: PathBuf,
    nodes: Vec<Option<Process>>,
    plan: Plan,
    ports: Ports,
    _dir: TempDir,
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub shards: usize,
    pub replicas: usize,
    pub spares: usize,
    /// The top of the cluster file.
    pub settings: &'static str,
    pub directives: &'static [&'static str],
    pub host: fn(usize) -> String,
    /// Wraps the command that starts a member.
    pub launch: fn(usize, Command) -> Command,
}

/// One shard of two copies, and a witness.
pub const PAIR: Plan = Plan {
    shards: 1,
    replicas: 1,
    spares: 0,
    settings: "",
    directives: &[],
    host: |_| "127.0.0.1".into(),
    launch: |_, command| command,
};

impl Plan {
    fn holders(&self) -> usize {
        self.shards * (1 + self.replicas)
    }

    /// With a witness where the voters would be even.
    pub fn members(&self) -> usize {
        let members = self.holders() + self.spares;
        if members < 5 { members | 1 } else { members }
    }

    /// Starts every member, and waits until each shard serves with all its replicas in sync.
    pub fn start(self) -> Site {
        let (ports, dir) = (Ports::reserve(2 * self.members()), TempDir::new().unwrap());
        let path = dir.path().join("cluster.toml");
        fs::write(&path, self.to_toml(&ports, 0)).unwrap();
        let (file, nodes) = (ClusterFile::load(&path).unwrap(), (0..self.members()).map(|_| None).collect());
        let mut site = Site { file, path, nodes, plan: self, ports, _dir: dir };
        site.start_all();
        site
    }

    fn to_toml(self, ports: &Ports, first_port: usize) -> String {
        let mut text = format!("{}\n", self.settings);
        for n in 0..self.members() {
            let (host, port) = ((self.host)(n), ports.get(first_port + n));
            let (witness, spare) = (
                n >= self.holders() + self.spares,
                (self.holders()..self.holders() + self.spares).contains(&n),
            );
            text += &format!(
                "[[member]]\nname = 'm{n}'\nhost = '{host}'\nport = {port}\nwitness = {witness}\nspare = {spare}\n"
            );
        }
        for n in 0..self.shards {
            let replicas =
                Vec::from_iter((1..=self.replicas).map(|round| format!("m{}", n + round * self.shards)));
            text += &format!("[[shard]]\nname = 's{n}'\nmaster = 'm{n}'\nreplicas = {replicas:?}\n");
        }
        text
    }
}

impl Site {
    pub fn start(&mut self, node: usize) {
        let mut command = levee(["node", "--id", &format!("m{node}"), "--cluster"]);
        command.arg(&self.path).args(self.plan.directives);
        self.nodes[node] = Some(Process::spawn(&mut (self.plan.launch)(node, command)));
    }

    pub fn start_all(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.start(node));
        self.wait_until_healthy();
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node].take().expect("the node is not running");
    }

    pub fn kill_all(&mut self) {
        // Frozen first, so that none sees the others go.
        self.nodes.iter_mut().flatten().for_each(|node| node.signal(Signal::STOP));
        self.nodes.fill_with(|| None);
    }

    pub fn process(&mut self, node: usize) -> &mut Process {
        self.nodes[node].as_mut().expect("the node is not running")
    }

    pub fn dir(&self, node: usize) -> PathBuf {
        self.file.member_dir(&self.file.members[node])
    }

    /// Gives every member other ports in the cluster file.
    pub fn move_everyone(&mut self) {
        fs::write(&self.path, self.plan.to_toml(&self.ports, self.nodes.len())).unwrap();
        self.file = ClusterFile::load(&self.path).unwrap();
    }

    pub fn address(&self, node: usize) -> String {
        self.file.members[node].address()
    }

    pub fn connect(&self, node: usize) -> Connection {
        eventually("the node to listen", || Connection::try_open(self.file.members[node].port))
    }

    /// A hash tag of one shard's keys.
    pub fn tag(&self, shard: usize) -> String {
        let mut tags = (0..).map(|number| format!("{{{number}}}"));
        tags.find(|tag| self.file.ring.owner(Slot::of_key(tag.as_bytes())) == self.file.shards[shard].id)
            .unwrap()
    }

    /// What the members say that answer at once.
    fn statuses(&self) -> Vec<MemberStatus> {
        let ask = async |member| {
            tokio::time::timeout(
                std::time::Duration::from_millis(200),
                peer::status(&Seed::from(member), &crate::support::trust()),
            )
            .await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime
            .block_on(futures_util::future::join_all(self.file.members.iter().map(ask)))
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }

    /// The newest topology, once `is_wanted` says so.
    #[track_caller]
    pub fn topology_where(
        &self,
        what: &str,
        is_wanted: impl Fn(&Topology, &[MemberStatus]) -> bool,
    ) -> Arc<Topology> {
        eventually(what, || {
            let statuses = self.statuses();
            let newest = statuses
                .iter()
                .filter_map(|status| status.topology.clone())
                .max_by_key(|topology| topology.version);
            newest
                .clone()
                .filter(|topology| is_wanted(topology, &statuses))
                .ok_or(newest.map(|it| it.shards.clone()))
        })
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.topology_where("a topology", |_, _| true)
    }

    pub fn shard(&self, shard: usize) -> Shard {
        self.topology().shards[&self.file.shards[shard].id].clone()
    }

    pub fn node_of(&self, member: MemberId) -> usize {
        self.topology().members[&member].name[1..].parse().unwrap()
    }

    pub fn master(&self, shard: usize) -> usize {
        self.node_of(self.shard(shard).master)
    }

    pub fn replica(&self, shard: usize) -> usize {
        self.node_of(*self.shard(shard).in_sync.first().expect("no replica is in sync"))
    }

    pub fn raft_leader(&self) -> usize {
        let leader = || self.statuses().into_iter().find(|status| status.leader == Some(status.id));
        self.node_of(eventually("a Raft leader", || leader().ok_or("none")).id)
    }

    /// Waits until a shard is served by another master than `old`, and returns that one.
    #[track_caller]
    pub fn wait_for_successor(&self, shard: usize, old: usize) -> usize {
        let (id, old) = (self.file.shards[shard].id, format!("m{old}"));
        let topology = self.topology_where("another master", |topology, statuses| {
            statuses.iter().any(|status| {
                status.id == topology.shards[&id].master && status.is_serving && status.name != old
            })
        });
        self.node_of(topology.shards[&id].master)
    }

    /// Waits until every running member knows that each shard serves, with enough replicas in sync.
    #[track_caller]
    pub fn wait_until_healthy(&self) {
        self.topology_where("a healthy cluster", |topology, statuses| {
            let status = |member| statuses.iter().find(|status| status.id == member);
            let is_healthy = |shard: &Shard| {
                status(shard.master).is_some_and(|master| master.is_serving)
                    && shard.in_sync.len() >= shard.wanted_replicas
                    && shard
                        .in_sync
                        .iter()
                        .all(|&replica| status(replica).is_some_and(|it| it.position.epoch == shard.epoch))
            };
            let informed = statuses
                .iter()
                .filter(|status| status.confirmed && status.topology.as_deref() == Some(topology));
            informed.count() == self.nodes.iter().flatten().count()
                && topology.shards.values().all(is_healthy)
        });
    }

    /// Waits until a replica has applied all that its master has logged.
    #[track_caller]
    pub fn wait_until_level(&self, master: usize, replica: usize) {
        let offset = |node| self.connect(node).field("INFO replication", "master_repl_offset");
        wait_until("the replica to catch up", || offset(replica) == offset(master));
    }
}
