//! Giving a node or a router its HTTP port.

use anyhow::{Result, ensure};
use levee_common::cluster_file::ClusterFile;
use levee_common::http_port::HttpPort;
use levee_common::net::{Secret, Tls, Trust};
use levee_common::peer::Seed;
use levee_node::config::Config;
use levee_node::control::ControlSettings;
use levee_router::Router;
use levee_web::{Listener, Part, Subject};

/// Notes in `config` which port it is, and the secret that it logs in with.
pub fn start_for_node(
    config: &mut Config,
    tls: Option<Tls>,
    membership: Option<&ControlSettings>,
) -> Result<()> {
    let client_port = if tls.is_some() { config.tls.port } else { config.port };
    let member = membership.map(ControlSettings::member);
    let port = config.http_port.or(member.map(|member| member.http_port)).unwrap_or(HttpPort::Off);
    let listed = membership.and_then(ControlSettings::file).into_iter().flat_map(ClusterFile::ports);
    let reserved = Vec::from_iter(listed.chain(member.map(|member| member.peer_port)).chain([config.port]));
    let Some(listener) = Listener::open(&config.bind, port, client_port, &reserved)? else { return Ok(()) };
    ensure!(client_port != 0, "http-port needs port or tls-port too, through which it reads the node");
    config.open_http_port = listener.port();
    let (name, part) = match member {
        Some(member) => (member.name.clone(), Part::Member(Seed::from(member))),
        None => (format!("node:{client_port}"), Part::Standalone),
    };
    let trust = match membership {
        Some(settings) => settings.trust.clone(),
        None => Trust { secret: Secret::random()?, tls },
    };
    config.access.secret = Some(trust.secret.clone());
    Ok(levee_web::serve(listener, Subject { name, hosts: config.bind.clone(), client_port, trust, part })?)
}

/// Returns which port it is, or 0.
pub fn start_for_router(
    router: &Router,
    name: Option<String>,
    host: String,
    port: HttpPort,
    file: Option<&ClusterFile>,
    trust: Trust,
) -> Result<u16> {
    let (address, reserved) =
        (router.address(), Vec::from_iter(file.into_iter().flat_map(ClusterFile::ports)));
    let Some(listener) = Listener::open(&[address.ip().to_string()], port, address.port(), &reserved)? else {
        return Ok(0);
    };
    let (opened, name) = (listener.port(), name.unwrap_or(format!("router:{}", address.port())));
    let part = Part::Router(router.topology());
    levee_web::serve(
        listener,
        Subject { name, hosts: vec![host], client_port: address.port(), trust, part },
    )?;
    Ok(opened)
}
