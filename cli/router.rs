//! `levee router`: the whole cluster behind one Redis address.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ArgAction;
use clap::builder::{BoolishValueParser, RangedI64ValueParser};
use levee_common::clients::limits::MemoryShare;
use levee_common::cluster_file::{ClusterFile, RouterSettings, RouterSpec};
use levee_common::http_port::HttpPort;
use levee_common::net::{ClientCerts, Tls, Trust};
use levee_common::peer::Seed;
use levee_node::config::{Config, Directive};
use levee_node::descriptors::{Role, make_room_for};
use levee_router::Router;

use crate::access::TrustOptions;
use crate::signals::Signals;
use crate::{memory, web};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// The cluster file, which lists the members to ask and where its routers listen
    #[arg(long, value_name = "FILE", group = "source")]
    cluster: Option<PathBuf>,
    /// Which of the file's routers this is, if it lists several
    #[arg(long, value_name = "NAME", conflicts_with = "seed")]
    id: Option<String>,
    /// The client address of any member; may be given more than once
    #[arg(long, value_name = "HOST:PORT", group = "source")]
    seed: Vec<Seed>,
    /// The address to listen on [default: the file's, or 127.0.0.1]
    #[arg(long, value_name = "HOST")]
    bind: Option<String>,
    /// The port to listen on [default: the file's, or 6379]
    #[arg(long)]
    port: Option<u16>,
    /// The port for metrics, health checks and the dashboard; 0 for none [default: the file's, or auto: port + 21000 if that is free]
    #[arg(long, value_name = "PORT")]
    http_port: Option<HttpPort>,
    /// How many threads serve clients [default: the file's, or 1]
    #[arg(long, value_name = "N", value_parser = within(RouterSettings::THREADS))]
    threads: Option<u16>,
    /// How long requests wait for a shard that does not serve, before they fail [default: the file's, or 5]
    #[arg(long, value_name = "SECONDS", value_parser = within(RouterSettings::HOLD_SECONDS))]
    hold_seconds: Option<u16>,
    /// Send reads to replicas, which may lag
    #[arg(long)]
    read_from_replicas: bool,
    /// Answer GET of keys with this prefix from the router's memory, which may lag; may be given more than once
    #[arg(long, value_name = "PREFIX")]
    near_cache: Vec<String>,
    #[command(flatten)]
    pub log: crate::logging::LogOptions,
    #[command(flatten)]
    access: TrustOptions,
    /// Accept only clients with a certificate from the authority in --cacert
    #[arg(long, help_heading = "Access")]
    require_client_certs: bool,
    /// Whether a user without a password is for this machine alone
    #[arg(long, help_heading = "Access", value_name = "yes|no", default_value = "yes", action = ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    protected_mode: bool,
    #[command(flatten)]
    limits: Limits,
}

/// Each is written as the node's directive of the same name.
#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// The most clients at one time [default: 65000]
    #[arg(long, value_name = "N")]
    maxclients: Option<String>,
    /// The memory of all clients, past which the largest are closed; 0 for no limit [default: an eighth of the
    /// machine's or cgroup's]
    #[arg(long, value_name = "BYTES")]
    maxmemory_clients: Option<String>,
    /// The longest request or transaction [default: 1gb]
    #[arg(long, value_name = "BYTES")]
    client_query_buffer_limit: Option<String>,
    /// The unread bytes at which a normal or pubsub client is closed [default: pubsub 32mb 8mb 60]
    #[arg(long, value_name = "CLASS HARD SOFT SECONDS", num_args = 1..)]
    client_output_buffer_limit: Option<Vec<String>>,
}

impl Limits {
    fn apply(self, settings: &mut RouterSettings) -> Result<()> {
        let mut config = Config { maxclients: settings.max_clients, ..Config::default() };
        config.client_limits.memory = MemoryShare::Bytes(memory::default_for_clients()?);
        for (name, value) in [
            ("maxclients", self.maxclients),
            ("maxmemory-clients", self.maxmemory_clients),
            ("client-query-buffer-limit", self.client_query_buffer_limit),
            ("client-output-buffer-limit", self.client_output_buffer_limit.map(|words| words.join(" "))),
        ] {
            if let Some((directive, value)) = Directive::find(name.as_bytes()).zip(value) {
                directive.set(&mut config, &value).with_context(|| format!("--{name} '{value}'"))?;
            }
        }
        if let MemoryShare::Percent(_) = config.client_limits.memory {
            bail!(
                "a router has no maxmemory to take a percentage of; give --maxmemory-clients a size such as 1gb"
            );
        }
        (settings.max_clients, settings.limits) = (config.maxclients, config.client_limits);
        Ok(())
    }
}

fn within(range: RangeInclusive<u16>) -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(i64::from(*range.start())..=i64::from(*range.end()))
}

pub fn run(args: Args) -> Result<()> {
    let file = args.cluster.as_ref().map(ClusterFile::load).transpose()?;
    let trust = trust(&args, file.as_ref())?;
    let (seeds, listed) = match file.as_ref().zip(args.cluster.as_ref()) {
        Some((file, path)) => (Seed::all_in(file), choose(&file.routers, &args, path)?.cloned()),
        None => (args.seed, None),
    };
    let mut settings = listed.as_ref().map(|router| router.settings.clone()).unwrap_or_default();
    args.limits.apply(&mut settings)?;
    settings.max_clients = make_room_for(settings.max_clients, Role::Router);
    settings.threads = args.threads.unwrap_or(settings.threads);
    settings.hold_seconds = args.hold_seconds.unwrap_or(settings.hold_seconds);
    settings.reads_from_replicas |= args.read_from_replicas;
    settings.is_protected =
        args.protected_mode && !trust.tls.as_ref().is_some_and(Tls::requires_client_certs);
    settings.near_prefixes.extend(args.near_cache);
    let http_port = args.http_port.or(listed.as_ref().map(|router| router.http_port)).unwrap_or_default();
    let name = listed.as_ref().map(|router| router.name.clone());
    let (host, port) = listed.map_or(("127.0.0.1".into(), 6379), |router| (router.host, router.port));
    let host = args.bind.unwrap_or(host);
    let router = Router::bind(&host, args.port.unwrap_or(port))?;
    settings.open_http_port =
        web::start_for_router(&router, name, host, http_port, file.as_ref(), trust.clone())?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut signals = Signals::catch()?;
        tokio::select! {
            end = router.serve(seeds, settings, trust) => Ok(end?),
            () = signals.next() => Ok(()),
        }
    })
}

fn trust(args: &Args, file: Option<&ClusterFile>) -> Result<Trust> {
    let mut tls = args.access.tls.over(file.and_then(|file| file.tls.clone()));
    if args.require_client_certs {
        tls.get_or_insert_default().client_certs = ClientCerts::Required;
    }
    let tls = tls.as_ref().map(Tls::new).transpose()?;
    tls.as_ref().map(Tls::server).transpose().context("give the router its --cert and --key")?;
    Ok(Trust { secret: args.access.secret.load(file)?, tls })
}

/// The file's entry for this router. One that is given its own port needs none.
fn choose<'a>(routers: &'a [RouterSpec], args: &Args, path: &Path) -> Result<Option<&'a RouterSpec>> {
    let (path, names) =
        (path.display(), routers.iter().map(|router| &*router.name).collect::<Vec<_>>().join(", "));
    match (&args.id, routers) {
        (Some(id), []) => bail!("{path} lists no router; add a [[router]] named '{id}', or leave out --id"),
        (Some(id), _) => match routers.iter().find(|router| router.name == *id) {
            None => bail!("{path} lists no router named '{id}'; choose one of: {names}"),
            found => Ok(found),
        },
        (None, [] | [_]) => Ok(routers.first()),
        (None, _) if args.port.is_some() => Ok(None),
        (None, _) => bail!("{path} lists several routers; choose one with --id: {names}"),
    }
}
