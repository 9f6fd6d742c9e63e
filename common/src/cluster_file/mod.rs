//! `cluster.toml`: the members, shards and routers that a cluster starts with.

mod check;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod users;

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub use self::settings::SettingSpec;
use crate::acl::Users;
use crate::clients::limits::ClientLimits;
use crate::http_port::HttpPort;
use crate::net::TlsSettings;
use crate::ring::{Ring, ShardId};
use crate::settings::Settings;
use crate::text_file;
use crate::topology::Policy;

/// How far above its client port a member listens for its peers, unless told otherwise.
pub const PEER_PORT_OFFSET: u16 = 10_000;

/// A cluster file without mistakes: names and addresses are unique, and every member has a job.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterFile {
    /// Holds a folder for each member. Already resolved against the file's own folder.
    pub data_dir: PathBuf,
    pub secret_file: Option<PathBuf>,
    pub tls: Option<TlsSettings>,
    pub virtual_nodes: u32,
    pub policy: Policy,
    /// In the file's order, witnesses included.
    pub members: Vec<MemberSpec>,
    pub shards: Vec<ShardSpec>,
    pub routers: Vec<RouterSpec>,
    /// In the file's order. Only a node can tell whether they are right.
    pub settings: Vec<SettingSpec>,
    /// The ring that the cluster forms with.
    pub ring: Ring,
    /// The users that it forms with.
    pub users: Users,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberSpec {
    pub name: String,
    /// An IP address or a host name.
    pub host: String,
    pub port: u16,
    pub peer_port: u16,
    pub http_port: HttpPort,
    pub zone: Option<String>,
    /// A witness votes, and holds no data.
    pub witness: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardSpec {
    /// The shard's position in the file, from 1.
    pub id: ShardId,
    pub name: String,
    pub weight: u32,
    /// The names of members.
    pub master: String,
    pub replicas: Vec<String>,
}

impl ShardSpec {
    pub fn has(&self, member: &str) -> bool {
        self.master == member || self.replicas.iter().any(|replica| replica == member)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RouterSpec {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub http_port: HttpPort,
    pub settings: RouterSettings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RouterSettings {
    pub max_clients: usize,
    pub limits: ClientLimits,
    /// Whether a user without a password is for this machine alone.
    pub is_protected: bool,
    pub threads: u16,
    /// How long requests wait for a shard that does not serve, before they fail.
    pub hold_seconds: u16,
    pub reads_from_replicas: bool,
    /// `GET` of a key with one of these prefixes may be answered from the router's own memory.
    pub near_prefixes: Vec<String>,
    /// The HTTP port that was opened, or 0.
    pub open_http_port: u16,
}

impl RouterSettings {
    pub const THREADS: RangeInclusive<u16> = 1..=256;
    pub const HOLD_SECONDS: RangeInclusive<u16> = 1..=600;
}

impl Default for RouterSettings {
    fn default() -> Self {
        Self {
            max_clients: 65_000,
            limits: ClientLimits::default(),
            is_protected: true,
            threads: 1,
            hold_seconds: 5,
            reads_from_replicas: false,
            near_prefixes: Vec::new(),
            open_http_port: 0,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterFileError {
    #[error("cannot read the cluster file {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: io::Error },
    #[error("{}:{line}: {problem}; {remedy}", path.display())]
    Mistake { path: PathBuf, line: usize, problem: String, remedy: String },
}

/// A mistake before it is placed on a line.
struct Mistake {
    offset: usize,
    problem: String,
    remedy: String,
}

impl ClusterFile {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ClusterFileError> {
        let path = path.as_ref();
        let bytes = text_file::read(path)
            .map_err(|reason| ClusterFileError::Unreadable { path: path.into(), reason })?;
        let text = str::from_utf8(&bytes).map_err(|error| ClusterFileError::Mistake {
            path: path.into(),
            line: line_at(&bytes, error.valid_up_to()),
            problem: "the line is not UTF-8 text".into(),
            remedy: "save the file as UTF-8".into(),
        })?;
        Self::parse(text, path)
    }

    /// Reads `text` as the content of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ClusterFileError> {
        let folder = path.parent().unwrap_or(Path::new(""));
        syntax::parse(text).and_then(|document| check::check(document, text, folder)).map_err(|mistake| {
            let line = line_at(text.as_bytes(), mistake.offset);
            ClusterFileError::Mistake {
                path: path.into(),
                line,
                problem: mistake.problem,
                remedy: mistake.remedy,
            }
        })
    }

    pub fn first_settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.apply(self.settings.iter().map(SettingSpec::change));
        settings
    }

    pub fn member(&self, name: &str) -> Option<&MemberSpec> {
        self.members.iter().find(|member| member.name == name)
    }

    /// Every port that the file gives to a process, on any host.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        let members =
            self.members.iter().flat_map(|it| [Some(it.port), Some(it.peer_port), it.http_port.named()]);
        members.chain(self.routers.iter().flat_map(|it| [Some(it.port), it.http_port.named()])).flatten()
    }

    /// Where `member` keeps its files.
    pub fn member_dir(&self, member: &MemberSpec) -> PathBuf {
        self.data_dir.join(&member.name)
    }
}

impl MemberSpec {
    /// Where clients connect.
    pub fn address(&self) -> String {
        address(&self.host, self.port)
    }

    /// Where other members and routers connect.
    pub fn peer_address(&self) -> String {
        address(&self.host, self.peer_port)
    }
}

impl RouterSpec {
    pub fn address(&self) -> String {
        address(&self.host, self.port)
    }
}

pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Counted from 1.
fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
