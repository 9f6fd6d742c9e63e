//! Finds the mistakes that TOML's grammar cannot, and fills in the defaults.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use toml::{Spanned, Value};

use super::syntax::{self, Document, Number, OnShardLoss, Text};
use super::{
    ClusterFile, MemberSpec, Mistake, PEER_PORT_OFFSET, RouterSettings, RouterSpec, ShardSpec, address,
};
use crate::http_port::HttpPort;
use crate::net::{ClientCerts, TlsSettings};
use crate::ring::{MAX_SHARDS, MAX_VIRTUAL_NODES, MIN_SHARE, Ring, RingError, ShardId};
use crate::slot::SLOT_COUNT;
use crate::topology::Policy;

const DEFAULT_DATA_DIR: &str = "levee-data";
const DEFAULT_HOST: &str = "127.0.0.1";
const DEFAULT_VIRTUAL_NODES: u32 = 16;
const DEFAULT_SHARD_LOSS_SECONDS: u64 = 30;
const MAX_NAME_LEN: usize = 64;
const PORTS: RangeInclusive<u16> = 1..=u16::MAX;

pub(super) fn check(document: Document, text: &str, folder: &Path) -> Result<ClusterFile, Mistake> {
    let virtual_nodes = match &document.virtual_nodes {
        Some(count) => number(count, "virtual_nodes", 1..=MAX_VIRTUAL_NODES)?,
        None => DEFAULT_VIRTUAL_NODES,
    };
    let mut taken = Taken::default();
    let members: Vec<_> =
        document.member.iter().map(|member| taken.member(member)).collect::<Result<_, _>>()?;
    let routers = document.router.iter().map(|router| taken.router(router)).collect::<Result<_, _>>()?;
    let shards = shards(&document.shard, &members)?;
    let ring = ring(&shards, &document.shard, virtual_nodes)?;
    for (member, written) in members.iter().zip(&document.member) {
        let has_shard = shards.iter().any(|shard| shard.has(&member.name));
        let (problem, remedy) = match (has_shard || member.witness, written.spare) {
            (false, false) => (
                "belongs to no shard",
                "make it the master or a replica of a [[shard]], or set spare = true or witness = true",
            ),
            (true, true) => ("is a spare, yet has a job", "remove its spare = true"),
            _ => continue,
        };
        return Err(at(&written.name, format!("member {:?} {problem}", member.name), remedy));
    }
    let policy = policy(&document)?;
    let settings = super::settings::read(&document, text)?;
    let users = super::users::first_users(&document)?;
    let data_dir = folder.join(document.data_dir.unwrap_or_else(|| DEFAULT_DATA_DIR.into()));
    let (secret_file, tls) = (
        document.secret_file.map(|path| folder.join(path)),
        document.tls.map(|written| tls(written, folder)),
    );
    Ok(ClusterFile {
        data_dir,
        secret_file,
        tls,
        virtual_nodes,
        policy,
        members,
        shards,
        routers,
        settings,
        ring,
        users,
    })
}

fn tls(written: syntax::Tls, folder: &Path) -> TlsSettings {
    TlsSettings {
        cert_file: Some(folder.join(written.cert_file)),
        key_file: written.key_file.map(|path| folder.join(path)),
        ca_file: written.ca_file.map(|path| folder.join(path)),
        client_certs: if written.require_client_certs { ClientCerts::Required } else { ClientCerts::Ignored },
        ..TlsSettings::default()
    }
}

fn policy(document: &Document) -> Result<Policy, Mistake> {
    let seconds = match (document.on_shard_loss, &document.shard_loss_seconds) {
        (OnShardLoss::Wait, None) => None,
        (OnShardLoss::Wait, Some(seconds)) => {
            let problem = "shard_loss_seconds has no effect while lost shards are waited for".into();
            return Err(at(seconds, problem, "remove it, or set on_shard_loss = \"redistribute\""));
        }
        (OnShardLoss::Redistribute, None) => Some(DEFAULT_SHARD_LOSS_SECONDS),
        (OnShardLoss::Redistribute, Some(seconds)) => {
            Some(number(seconds, "shard_loss_seconds", 1..=86_400)?)
        }
    };
    Ok(Policy { durability: document.durability, redistribute_after: seconds.map(Duration::from_secs) })
}

/// The names and addresses that members and routers have claimed so far.
#[derive(Default)]
struct Taken {
    names: HashSet<String>,
    addresses: HashMap<String, String>,
}

impl Taken {
    fn member(&mut self, member: &syntax::Member) -> Result<MemberSpec, Mistake> {
        let name = unique_name(&member.name, &mut self.names)?;
        let host = host(member.host.as_ref())?;
        let port = number(&member.port, "port", PORTS)?;
        let peer_port = match &member.peer_port {
            Some(peer_port) => number(peer_port, "peer_port", PORTS)?,
            None => port.checked_add(PEER_PORT_OFFSET).ok_or_else(|| {
                let problem = format!("the peer port, {port} + {PEER_PORT_OFFSET}, is above {}", u16::MAX);
                at(
                    &member.port,
                    problem,
                    format!("use a port up to {}, or set peer_port", u16::MAX - PEER_PORT_OFFSET),
                )
            })?,
        };
        self.claim(address(&host, port), format!("the port of {name:?}"), &member.port)?;
        let peer_port_source = member.peer_port.as_ref().unwrap_or(&member.port);
        self.claim(address(&host, peer_port), format!("the peer port of {name:?}"), peer_port_source)?;
        let http_port = self.http_port(member.http_port.as_ref(), &name, &host)?;
        Ok(MemberSpec {
            name,
            host,
            port,
            peer_port,
            http_port,
            zone: member.zone.clone(),
            witness: member.witness,
        })
    }

    fn router(&mut self, router: &syntax::Router) -> Result<RouterSpec, Mistake> {
        let name = unique_name(&router.name, &mut self.names)?;
        let host = host(router.host.as_ref())?;
        let port = number(&router.port, "port", PORTS)?;
        self.claim(address(&host, port), format!("the port of {name:?}"), &router.port)?;
        let mut settings = RouterSettings {
            reads_from_replicas: router.read_from_replicas,
            near_prefixes: router.near_cache.clone(),
            ..RouterSettings::default()
        };
        if let Some(threads) = &router.threads {
            settings.threads = number(threads, "threads", RouterSettings::THREADS)?;
        }
        if let Some(seconds) = &router.hold_seconds {
            settings.hold_seconds = number(seconds, "hold_seconds", RouterSettings::HOLD_SECONDS)?;
        }
        let http_port = self.http_port(router.http_port.as_ref(), &name, &host)?;
        Ok(RouterSpec { name, host, port, http_port, settings })
    }

    fn http_port(
        &mut self,
        written: Option<&Spanned<Value>>,
        name: &str,
        host: &str,
    ) -> Result<HttpPort, Mistake> {
        let Some(written) = written else { return Ok(HttpPort::default()) };
        let port = match written.get_ref() {
            Value::Integer(port) => u16::try_from(*port).ok().map(HttpPort::from),
            Value::String(text) => text.parse().ok(),
            _ => None,
        };
        let problem = || format!("http_port cannot be {}", written.get_ref());
        let port = port.ok_or_else(|| at(written, problem(), "use a port, \"auto\", or 0 for none"))?;
        if let Some(port) = port.named() {
            self.claim(address(host, port), format!("the HTTP port of {name:?}"), written)?;
        }
        Ok(port)
    }

    fn claim<T>(&mut self, address: String, purpose: String, source: &Spanned<T>) -> Result<(), Mistake> {
        if let Some(earlier) = self.addresses.get(&address) {
            return Err(at(
                source,
                format!("{address} is both {earlier} and {purpose}"),
                "choose another port",
            ));
        }
        self.addresses.insert(address, purpose);
        Ok(())
    }
}

fn shards(written: &[syntax::Shard], members: &[MemberSpec]) -> Result<Vec<ShardSpec>, Mistake> {
    let (mut names, mut jobs) = (HashSet::new(), HashMap::new());
    let mut shards = Vec::<ShardSpec>::new();
    for (shard, id) in written.iter().zip((1..=u16::MAX).map(ShardId)) {
        let name = unique_name(&shard.name, &mut names)?;
        let weight = shard.weight.as_ref().map_or(Ok(1), |weight| number(weight, "weight", 1..=u32::MAX))?;
        let mut employ = |written: &Text, job: &str| {
            let copy = written.get_ref();
            let Some(member) = members.iter().find(|member| member.name == *copy) else {
                let problem = format!("no member is named {copy:?}");
                return Err(at(written, problem, "correct the name, or add a [[member]] that has it"));
            };
            if member.witness {
                let problem = format!("{copy:?} is a witness, which holds no data");
                return Err(at(written, problem, "name another member, or remove its witness = true"));
            }
            if let Some(earlier) = jobs.insert(copy.clone(), format!("{job} of {name:?}")) {
                let problem = format!("{copy:?} is {earlier} already");
                return Err(at(written, problem, "give each copy of each shard a member of its own"));
            }
            Ok(copy.clone())
        };
        let master = employ(&shard.master, "the master")?;
        let replicas =
            shard.replicas.iter().map(|replica| employ(replica, "a replica")).collect::<Result<_, _>>()?;
        shards.push(ShardSpec { id, name, weight, master, replicas });
    }
    Ok(shards)
}

fn ring(shards: &[ShardSpec], written: &[syntax::Shard], virtual_nodes: u32) -> Result<Ring, Mistake> {
    let weights: Vec<_> = shards.iter().map(|shard| (shard.id, shard.weight)).collect();
    Ring::new(&weights, virtual_nodes).map_err(|error| match error {
        RingError::ShareTooSmall(ShardId(position)) => {
            let name = &written[usize::from(position) - 1].name;
            let problem =
                format!("{:?} would get fewer than {MIN_SHARE} of the {SLOT_COUNT} slots", name.get_ref());
            at(name, problem, format!("give every shard at least 1/{MAX_SHARDS} of the total weight"))
        }
        RingError::NoShards => Mistake {
            offset: 0,
            problem: "there is no shard".into(),
            remedy: "add a [[shard]] with a name and a master".into(),
        },
        other => unreachable!("the ids and virtual_nodes were checked, yet {other}"),
    })
}

/// Names become folders and command-line arguments, so they are plain, and differ by more than case.
fn unique_name(name: &Text, taken: &mut HashSet<String>) -> Result<String, Mistake> {
    let text = name.get_ref();
    if !is_plain_word(text) || text.len() > MAX_NAME_LEN {
        let remedy = format!(
            "use up to {MAX_NAME_LEN} ASCII letters, digits, '-', '_' and '.', starting with a letter or digit"
        );
        return Err(at(name, format!("{text:?} cannot be a name"), remedy));
    }
    if !taken.insert(text.to_ascii_lowercase()) {
        return Err(at(name, format!("the name {text:?} is used twice"), "rename one of the two"));
    }
    Ok(text.clone())
}

fn host(host: Option<&Text>) -> Result<String, Mistake> {
    let Some(host) = host else { return Ok(DEFAULT_HOST.into()) };
    let text = host.get_ref();
    match text.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Err(at(
            host,
            format!("nobody can connect to {text}"),
            "give the address at which others reach this host",
        )),
        Ok(ip) => Ok(ip.to_string()),
        Err(_) if is_plain_word(text) && text.contains(char::is_alphabetic) => Ok(text.to_ascii_lowercase()),
        Err(_) => Err(at(
            host,
            format!("{text:?} is not a host"),
            "give an IP address or a host name, without a port",
        )),
    }
}

fn is_plain_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn number<T>(written: &Number, key: &str, range: RangeInclusive<T>) -> Result<T, Mistake>
where
    T: TryFrom<i64> + PartialOrd + std::fmt::Display,
{
    let value = *written.get_ref();
    T::try_from(value).ok().filter(|value| range.contains(value)).ok_or_else(|| {
        at(written, format!("{key} cannot be {value}"), format!("use {} to {}", range.start(), range.end()))
    })
}

fn at<T>(source: &Spanned<T>, problem: String, remedy: impl Into<String>) -> Mistake {
    Mistake { offset: source.span().start, problem, remedy: remedy.into() }
}
