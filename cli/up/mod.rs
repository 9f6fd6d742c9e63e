//! `levee up`: a whole cluster on this machine, a process for each member and router.

mod child;
mod generate;
mod plan;
mod readiness;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use levee_common::acl::PasswordHash;
use levee_common::cluster_file::address;
use levee_common::net::Dialer;

use self::child::Children;
use self::generate::Shape;
use self::plan::{Plan, Role};
use crate::access::SecretOptions;
use crate::node::PASSWORD_VARIABLE;
use crate::signals::Signals;

const DEFAULT_FILE: &str = "cluster.toml";

#[derive(clap::Args)]
pub struct Args {
    /// The cluster to run [default: ./cluster.toml if it exists and no option is given]
    #[arg(conflicts_with = "Shape")]
    file: Option<PathBuf>,
    /// Each member's memory limit [default: an equal share of 75% of the machine's or cgroup's memory]
    #[arg(long, value_name = "BYTES")]
    maxmemory: Option<String>,
    /// What members evict at that limit, such as allkeys-auto [default: noeviction]
    #[arg(long, value_name = "POLICY")]
    maxmemory_policy: Option<String>,
    /// The memory of each process's clients, past which the largest are closed; 0 for no limit [default: an equal share
    /// of an eighth of the machine's or cgroup's memory]
    #[arg(long, value_name = "BYTES")]
    maxmemory_clients: Option<String>,
    /// The default user's password. Other users can see a command line, so prefer the variable
    #[arg(long, value_name = "PASSWORD", env = PASSWORD_VARIABLE, hide_env_values = true)]
    requirepass: Option<String>,
    #[command(flatten)]
    pub log: crate::logging::LogOptions,
    #[command(flatten)]
    secret: SecretOptions,
    #[command(flatten, next_help_heading = "Without a file")]
    shape: Option<Shape>,
}

pub fn run(args: Args) -> Result<()> {
    let mut plan = match (args.file, args.shape) {
        (Some(file), _) => Plan::from_file(&file)?,
        (None, None) if Path::new(DEFAULT_FILE).exists() => Plan::from_file(Path::new(DEFAULT_FILE))?,
        (None, shape) => shape.unwrap_or_default().plan()?,
    };
    plan.limit_memory(args.maxmemory, args.maxmemory_policy)?;
    plan.limit_clients_memory(args.maxmemory_clients)?;
    plan.choose_log_format(args.log.log_format);
    plan.password = args.requirepass.and_then(|it| PasswordHash::from_setting(it.as_bytes()));
    let dialer = plan.share_secret(&args.secret)?.dialer();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut signals = Signals::catch()?;
        let mut children = Children::default();
        let outcome = tokio::select! {
            outcome = supervise(&plan, &dialer, &mut children) => outcome,
            () = signals.next() => Ok(()),
        };
        children.stop(signals.next()).await;
        outcome
    })
}

/// A cluster that had formed before has its users from then, and may have let clients in by them.
async fn require_password(plan: &Plan, dialer: &Dialer) -> Result<()> {
    let Some(password) = plan.password.map(|hash| hash.to_setting()) else { return Ok(()) };
    let mut lacking = Vec::new();
    for service in &plan.services {
        let mut client = dialer.open(&service.address).await?;
        let setting = client.call(&["CONFIG", "GET", "requirepass"]).await?;
        if !String::from_utf8_lossy(setting).contains(&password) {
            lacking.push(client);
        }
    }
    for mut client in lacking {
        // Each answers once it has applied the change.
        client.text(&["CONFIG", "SET", "requirepass", &password]).await?;
        client.text(&["CLIENT", "KILL", "USER", "default"]).await?;
    }
    Ok(())
}

/// Ends only in failure: a child could not start, or none is left.
async fn supervise(plan: &Plan, dialer: &Dialer, children: &mut Children) -> Result<()> {
    let name_width = plan.services.iter().map(|service| service.name.len()).max().unwrap_or(0);
    let mut started = Vec::new();
    for service in &plan.services {
        started.push((service, children.start(service, plan.password, name_width)?));
    }
    tokio::select! {
        Some(exit) = children.next_exit() => {
            bail!("{} could not start ({}): {}", exit.service.name, exit.status, exit.last_words)
        }
        http_ports = readiness::wait_for_all(&started, dialer) => {
            require_password(plan, dialer).await.context("cannot set the password")?;
            let scheme = if dialer.tls.is_some() { "https" } else { "http" };
            let hosts = started.iter().map(|(service, _)| &service.host);
            let dashboards = hosts.zip(http_ports).map(|(host, port)| Some(format!("{scheme}://{}/", address(host, port?.get()))));
            announce(&started, &Vec::from_iter(dashboards), name_width)?
        }
    }
    while let Some(exit) = children.next_exit().await {
        let (name, command) = (&exit.service.name, exit.service.command_line());
        writeln!(io::stdout(), "{name} has stopped ({}). To start it again:\n  {command}", exit.status)?;
    }
    bail!("every process has stopped")
}

fn announce(
    started: &[(&plan::Service, u32)],
    dashboards: &[Option<String>],
    name_width: usize,
) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "\nThe cluster is ready.\n")?;
    let dashboard_width = dashboards.iter().flatten().map(String::len).max().unwrap_or(0);
    for ((plan::Service { name, address, role, .. }, pid), dashboard) in started.iter().zip(dashboards) {
        let dashboard = dashboard.as_deref().unwrap_or_default();
        writeln!(
            out,
            "  {name:name_width$}  {address:21}  {dashboard:dashboard_width$}  pid {pid:<7}  {role}"
        )?;
    }
    writeln!(out)?;
    let services = || started.iter().map(|(service, _)| service);
    if let Some(router) = services().find(|service| service.role == Role::Router) {
        writeln!(out, "Any Redis client:  redis-cli -h {} -p {}", router.host, router.port)?;
    }
    if let Some(node) = services().find(|service| matches!(service.role, Role::Master { .. })) {
        writeln!(out, "Cluster clients:   redis-cli -c -h {} -p {}", node.host, node.port)?;
    }
    // Routers come last, and theirs outlives any member.
    if let Some(dashboard) = dashboards.iter().flatten().next_back() {
        writeln!(out, "Dashboard:         {dashboard}")?;
    }
    writeln!(out, "Ctrl-C stops everything.")
}
