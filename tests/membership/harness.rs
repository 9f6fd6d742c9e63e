use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use levee_common::cluster_file::ClusterFile;
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::topology::Topology;
use levee_node::control::{self, Control, ControlError, ControlSettings};
use levee_node::coupling::{self, Message};
use tempfile::TempDir;

use crate::support::{Ports, block_on, eventually, trust};

/// A cluster file in which member `i` is `m{i}`, with two ports left over for newcomers.
pub struct Site {
    pub file: ClusterFile,
    pub path: PathBuf,
    pub ports: Ports,
    _dir: TempDir,
}

impl Site {
    pub fn new(masters: usize, witnesses: usize) -> Self {
        let (ports, dir) = (Ports::reserve(masters + witnesses + 2), TempDir::new().unwrap());
        let mut text = String::new();
        for n in 0..masters + witnesses {
            text +=
                &format!("[[member]]\nname = 'm{n}'\nport = {}\nwitness = {}\n", ports.get(n), n >= masters);
            if n < masters {
                text += &format!("[[shard]]\nname = 's{n}'\nmaster = 'm{n}'\n");
            }
        }
        let path = dir.path().join("cluster.toml");
        std::fs::write(&path, text).unwrap();
        Self { file: ClusterFile::load(&path).unwrap(), path, ports, _dir: dir }
    }

    pub fn seed(&self, n: usize) -> Seed {
        Seed::new("127.0.0.1", self.ports.get(n)).unwrap()
    }

    pub fn settings(&self, n: usize) -> ControlSettings {
        ControlSettings::from_cluster_file(&self.file, &format!("m{n}"), trust()).unwrap()
    }

    pub fn start(&self, n: usize) -> Running {
        Running::start(self.settings(n))
    }

    /// Starts every member, and waits until each has a topology.
    pub fn form(&self) -> Vec<Running> {
        let members: Vec<_> = (0..self.file.members.len()).map(|n| self.start(n)).collect();
        members.iter().for_each(|member| drop(member.topology()));
        members
    }

    /// Starts a newcomer on port number `n`, which asks member `through` to admit it.
    pub fn join(&self, name: &str, n: usize, through: usize) -> Running {
        let dir = self.file.data_dir.join(format!("newcomer-{n}"));
        Running::start(
            ControlSettings::joining(name, "127.0.0.1", self.ports.get(n), dir, self.seed(through), trust())
                .unwrap(),
        )
    }

    pub fn status(&self, n: usize) -> MemberStatus {
        eventually("a status", || block_on(peer::status(&self.seed(n), &trust())))
    }
}

/// A control thread, and the topologies that it has reported.
pub struct Running {
    pub control: Control,
    reported: Arc<Mutex<Vec<Arc<Topology>>>>,
}

impl Running {
    pub fn start(settings: ControlSettings) -> Self {
        let reported = Arc::<Mutex<Vec<_>>>::default();
        // Another test's child process holds a copy of a just-closed port or lock until it has exec'd.
        let control = eventually("the port and the folder", || {
            let reported = reported.clone();
            let (data_end, control_end) = coupling::couple();
            data_end.gauges.had_keys.send_replace(Some(false));
            control::start(settings.clone(), control_end, move |message| {
                if let Message::Instructions(instructions) = message {
                    reported.lock().unwrap().push(instructions.topology);
                }
            })
        });
        Self { control, reported }
    }

    pub fn reported(&self) -> Vec<Arc<Topology>> {
        self.reported.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn topology(&self) -> Arc<Topology> {
        self.topology_where(|_| true)
    }

    #[track_caller]
    pub fn topology_where(&self, wanted: impl Fn(&Topology) -> bool) -> Arc<Topology> {
        eventually("a topology", || match self.reported().pop() {
            Some(latest) if wanted(&latest) => Ok(latest),
            other => Err(other),
        })
    }

    pub fn failure(mut self) -> ControlError {
        block_on(self.control.failure())
    }
}
