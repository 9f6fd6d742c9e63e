//! Which processes of a cluster file belong on this machine, and how each is started.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::net::{TcpListener, ToSocketAddrs};
use std::path::{self, Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use levee_common::acl::PasswordHash;
use levee_common::cluster_file::{ClusterFile, address};
use levee_common::http_port::HttpPort;
use levee_common::net::{Tls, Trust};
use levee_node::config::LogFormat;
use tracing::{info, warn};

use crate::access::SecretOptions;
use crate::memory;

pub struct Plan {
    pub services: Vec<Service>,
    pub cluster: ClusterFile,
    pub password: Option<PasswordHash>,
}

/// A member or a router.
#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub role: Role,
    pub host: String,
    pub port: u16,
    pub address: String,
    pub program: PathBuf,
    file: PathBuf,
    /// Its options, each followed by its value.
    directives: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    Master { shard: String },
    Replica { shard: String },
    Spare,
    Witness,
    Router,
}

impl Plan {
    pub fn from_file(path: &Path) -> Result<Self> {
        let cluster = levee_node::config_file::load_cluster(path)?;
        if cluster.members.len() == 2 {
            warn!(
                "two members cannot outvote a failure: add a [[member]] with witness = true to {}",
                path.display()
            );
        }
        let remedy = format!("change the port in {}", path.display());
        Self::new(&cluster, path, &remedy, &remedy)
    }

    /// The remedies say how to move a member or a router whose port is taken.
    pub fn new(cluster: &ClusterFile, path: &Path, member_remedy: &str, router_remedy: &str) -> Result<Self> {
        let (program, file) = (env::current_exe()?, path::absolute(path)?);
        let service = |name: &str, role, host: &str, port, address| Service {
            name: name.into(),
            role,
            host: host.into(),
            port,
            address,
            program: program.clone(),
            file: file.clone(),
            directives: Vec::new(),
        };
        let http = |host, port: HttpPort| port.named().map(|port| address(host, port));
        let mut services = Vec::new();
        for member in &cluster.members {
            let addresses = [member.address(), member.peer_address()]
                .into_iter()
                .chain(http(&member.host, member.http_port));
            if can_run_here(&member.name, addresses, member_remedy)? {
                let role = match cluster.shards.iter().find(|shard| shard.has(&member.name)) {
                    Some(shard) if shard.master == member.name => Role::Master { shard: shard.name.clone() },
                    Some(shard) => Role::Replica { shard: shard.name.clone() },
                    None if member.witness => Role::Witness,
                    None => Role::Spare,
                };
                services.push(service(&member.name, role, &member.host, member.port, member.address()));
            }
        }
        for router in &cluster.routers {
            if can_run_here(
                &router.name,
                [router.address()].into_iter().chain(http(&router.host, router.http_port)),
                router_remedy,
            )? {
                services.push(service(
                    &router.name,
                    Role::Router,
                    &router.host,
                    router.port,
                    router.address(),
                ));
            }
        }
        ensure!(
            !services.is_empty(),
            "no member or router in {} has an address of this machine",
            path.display()
        );
        Ok(Self { services, cluster: cluster.clone(), password: None })
    }

    /// Makes the secret if need be, before any child looks for it.
    pub fn share_secret(&mut self, options: &SecretOptions) -> Result<Trust> {
        if let Some(file) = options.file() {
            let option = ["--secret-file".into(), path::absolute(file)?.to_string_lossy().into_owned()];
            self.services.iter_mut().for_each(|service| service.directives.extend(option.clone()));
        }
        let tls = self.cluster.tls.as_ref().map(Tls::new).transpose()?;
        Ok(Trust { secret: options.load(Some(&self.cluster))?, tls })
    }

    pub fn choose_log_format(&mut self, format: LogFormat) {
        for service in self.services.iter_mut().filter(|_| format == LogFormat::Json) {
            service.directives.extend(["--log-format", "json"].map(String::from));
        }
    }

    /// Gives each member that holds data its `limit`, or else an equal share of this machine's memory.
    pub fn limit_memory(&mut self, limit: Option<String>, policy: Option<String>) -> Result<()> {
        let holds_data = |service: &&mut Service| !matches!(service.role, Role::Witness | Role::Router);
        let members: Vec<_> = self.services.iter_mut().filter(holds_data).collect();
        let limit = limit.unwrap_or((memory::default_limit()? / members.len().max(1)).to_string());
        for member in members {
            member.directives.extend(["--maxmemory".into(), limit.clone()]);
            member
                .directives
                .extend(policy.iter().flat_map(|policy| ["--maxmemory-policy".into(), policy.clone()]));
        }
        Ok(())
    }

    /// Gives each process its `limit`, or else an equal share of what clients may take of this machine's memory.
    pub fn limit_clients_memory(&mut self, limit: Option<String>) -> Result<()> {
        let limit = limit.unwrap_or((memory::default_for_clients()? / self.services.len()).to_string());
        for service in &mut self.services {
            service.directives.extend(["--maxmemory-clients".into(), limit.clone()]);
        }
        Ok(())
    }
}

/// False for another machine's addresses. A taken port is an error now, before any process has written a file.
fn can_run_here(name: &str, addresses: impl Iterator<Item = String>, remedy: &str) -> Result<bool> {
    for address in addresses {
        let resolved =
            address.to_socket_addrs().with_context(|| format!("cannot resolve {address}, for {name}"))?;
        match TcpListener::bind(resolved.as_slice()) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::AddrNotAvailable => {
                info!("{name} is left to the machine that has {address}");
                return Ok(false);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                bail!("{name} needs {address}, which is in use; stop what listens there, or {remedy}")
            }
            Err(error) => bail!("{name} cannot listen on {address}: {error}; {remedy}"),
        }
    }
    Ok(true)
}

impl Service {
    pub fn arguments(&self) -> impl Iterator<Item = &OsStr> {
        let subcommand = if self.role == Role::Router { "router" } else { "node" };
        let identity: [&OsStr; 4] =
            ["--cluster".as_ref(), self.file.as_ref(), "--id".as_ref(), self.name.as_ref()];
        [subcommand.as_ref()].into_iter().chain(self.directives.iter().map(AsRef::as_ref)).chain(identity)
    }

    /// The command, ready to paste into a shell in any folder.
    pub fn command_line(&self) -> String {
        let words = [self.program.as_os_str()].into_iter().chain(self.arguments());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(AsRef::as_ref)).expect("paths and names hold no NUL")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Master { shard } => write!(f, "master of {shard}"),
            Self::Replica { shard } => write!(f, "replica of {shard}"),
            Self::Spare => f.write_str("spare"),
            Self::Witness => f.write_str("witness"),
            Self::Router => f.write_str("router"),
        }
    }
}
