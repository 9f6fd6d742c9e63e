//! Who a member is, and how it first gets into its cluster.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use levee_common::acl::{self, Unprotected, Users};
use levee_common::cluster_file::{ClusterFile, MemberSpec};
use levee_common::http_port::HttpPort;
use levee_common::net::Trust;
use levee_common::peer::Seed;
use levee_common::settings::Settings;

use super::ControlError;

#[derive(Clone, Debug)]
pub struct ControlSettings {
    pub(super) member: MemberSpec,
    pub(super) dir: PathBuf,
    pub(super) entry: Entry,
    pub trust: Trust,
    /// Whether other machines need a password on its client port.
    pub is_protected: bool,
}

/// The way in for a pristine node. One that has been admitted goes by its data folder alone.
#[derive(Clone, Debug)]
pub(super) enum Entry {
    Form(Box<ClusterFile>),
    Join(Seed),
}

impl ControlSettings {
    pub fn from_cluster_file(file: &ClusterFile, name: &str, trust: Trust) -> Result<Self, ControlError> {
        let member = file.member(name).ok_or_else(|| {
            let known: Vec<_> = file.members.iter().map(|member| member.name.as_str()).collect();
            ControlError::NotInFile { name: name.into(), known: known.join(", ") }
        })?;
        Ok(Self {
            member: member.clone(),
            dir: file.member_dir(member),
            entry: Entry::Form(file.clone().into()),
            trust,
            is_protected: true,
        })
    }

    /// A spare that asks the member at `seed` to admit it. `dir` is its own data folder.
    pub fn joining(
        name: &str,
        host: &str,
        port: u16,
        dir: impl Into<PathBuf>,
        seed: Seed,
        trust: Trust,
    ) -> Result<Self, ControlError> {
        if host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            return Err(ControlError::UnspecifiedHost(host.into()));
        }
        let Seed { host, port, peer_port } = Seed::new(host, port)?;
        let member = MemberSpec {
            name: name.into(),
            host,
            port,
            peer_port,
            http_port: HttpPort::default(),
            zone: None,
            witness: false,
        };
        Ok(Self { member, dir: dir.into(), entry: Entry::Join(seed), trust, is_protected: true })
    }

    /// What a cluster file would have said of a member that joins.
    pub fn described(self, zone: Option<String>, witness: bool) -> Self {
        Self { member: MemberSpec { zone, witness, ..self.member }, ..self }
    }

    /// This member's name, and the host and port on which it serves clients.
    pub fn member(&self) -> &MemberSpec {
        &self.member
    }

    /// The cluster file that it was started from.
    pub fn file(&self) -> Option<&ClusterFile> {
        if let Entry::Form(file) = &self.entry { Some(file) } else { None }
    }

    /// For a pristine node only: one that a cluster counts on starts anyway, and turns strangers away.
    pub(super) fn check_exposure(&self, users: &Users, settings: &Settings) -> Result<(), Unprotected> {
        let is_checked = self.is_protected && !settings.lift_protection();
        if is_checked { acl::check_exposure(&self.member.host, users) } else { Ok(()) }
    }

    /// Where the cluster file says that each member is, by name.
    pub(super) fn known_addresses(&self) -> HashMap<String, Seed> {
        match &self.entry {
            Entry::Form(file) => {
                file.members.iter().map(|member| (member.name.clone(), member.into())).collect()
            }
            Entry::Join(_) => HashMap::new(),
        }
    }

    /// This member's own data folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }
}
