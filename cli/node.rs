//! `levee node`: one server, alone or as a member of a cluster.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::{Arg, ArgAction, ArgMatches};
use levee_common::acl::{self, PasswordHash};
use levee_common::clients::limits::MemoryShare;
use levee_common::cluster_file::ClusterFile;
use levee_common::net::{ClientCerts, Tls, Trust};
use levee_common::peer::Seed;
use levee_node::config::{Config, Directive};
use levee_node::control::ControlSettings;
use levee_node::{config_file, supervision};

use crate::access::SecretOptions;
use crate::{logging, memory, web};

/// Other users can see a command line, but not this.
pub const PASSWORD_VARIABLE: &str = "LEVEE_REQUIREPASS";

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// A file of directives, as for redis-server. Those on the command line win
    #[arg(value_name = "REDIS_CONF")]
    file: Option<PathBuf>,
    /// Be a member of the cluster that this file describes
    #[arg(long, value_name = "FILE", requires = "id", conflicts_with_all = ["join", "port", "bind", "dir"])]
    cluster: Option<PathBuf>,
    /// This member's name
    #[arg(long, value_name = "NAME")]
    id: Option<String>,
    /// Ask the member with this client address to admit this node as a spare
    #[arg(long, value_name = "HOST:PORT", requires = "id")]
    join: Option<Seed>,
    /// The zone of a member that joins
    #[arg(long, value_name = "NAME", requires = "join")]
    zone: Option<String>,
    /// Join only to vote, and never hold data
    #[arg(long, requires = "join")]
    witness: bool,
    /// A user's name and rules, as one argument. Give it once for each user
    #[arg(long, value_name = "RULES")]
    user: Vec<String>,
    /// For a node that has no other requirepass, or a cluster that forms without one
    #[arg(long, env = PASSWORD_VARIABLE, hide = true)]
    first_password: Option<String>,
    #[command(flatten)]
    secret: SecretOptions,
    #[command(flatten)]
    directives: Directives,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut config = Config { cluster_enabled: args.id.is_some(), ..Config::default() };
    config.memory.limit = memory::default_limit()?;
    config.client_limits.memory = MemoryShare::Bytes(memory::default_for_clients()?);
    if let Some(file) = &args.file {
        config = config_file::load(file, config)?;
    }
    for (directive, value) in &args.directives.0 {
        directive.set(&mut config, value).with_context(|| format!("--{} '{value}'", directive.name()))?;
    }
    let mut definitions = Vec::new();
    for rules in &args.user {
        let new = acl::file::parse_definition(rules)
            .map_err(|error| anyhow!("--user: {}", acl::file::describe(&error)))?;
        config.access.definitions.retain(|old| old.name != new.name);
        definitions.push(new);
    }
    config.access.definitions.extend(definitions);
    let first_password = args.first_password.and_then(|it| PasswordHash::from_setting(it.as_bytes()));
    if args.id.is_none() {
        config.access.password = config.access.password.or(first_password);
    }
    if supervision::must_detach(&config.process) {
        return Ok(supervision::detach()?);
    }
    let file = args.cluster.as_deref().map(config_file::load_cluster).transpose()?;
    let file = file.map(|file| ClusterFile { users: file.users.requiring(first_password), ..file });
    // Before the log starts, which may go there.
    if let Some(dir) = file.as_ref().and_then(|file| Some(file.member_dir(file.member(args.id.as_ref()?)?))) {
        config.dir = dir;
    }
    let set_log_level = logging::start_for_node(&config)?;
    if args.id.is_some() {
        choose_members_tls(&mut config, file.as_ref());
    }
    let tls = start_tls(&config)?;
    let trust = || anyhow::Ok(Trust { secret: args.secret.load(file.as_ref())?, tls: tls.clone() });
    let membership = match (&file, args.join, args.id) {
        (Some(file), _, Some(name)) => Some(ControlSettings::from_cluster_file(file, &name, trust()?)?),
        (_, Some(seed), Some(name)) => {
            let (host, port) = (&config.bind[0], config.client_port());
            let settings = ControlSettings::joining(&name, host, port, &config.dir, seed, trust()?)?;
            Some(settings.described(args.zone, args.witness))
        }
        (_, _, Some(_)) => {
            anyhow::bail!("--id names a member of a cluster; add --cluster FILE or --join HOST:PORT")
        }
        _ => None,
    };
    if let Some(settings) = &membership {
        let member = settings.member();
        config.bind = vec![member.host.clone()];
        (config.port, config.tls.port) = if tls.is_some() { (0, member.port) } else { (member.port, 0) };
    }
    // Nobody may be reading standard error.
    let has_log_file = config.log_file.is_some();
    let outcome = web::start_for_node(&mut config, tls.clone(), membership.as_ref())
        .and_then(|()| Ok(levee_node::run(config, tls, membership, set_log_level)?));
    if let (Err(error), true) = (&outcome, has_log_file) {
        tracing::error!("{error}");
    }
    outcome
}

/// A member has one client port, which speaks TLS if anything asks for that. Its directives win over the file.
fn choose_members_tls(config: &mut Config, file: Option<&ClusterFile>) {
    let listed = file.and_then(|file| file.tls.clone());
    if listed.is_some() || config.tls.is_cluster_wide || config.tls.port != 0 {
        let port = if config.tls.port == 0 { config.port } else { config.tls.port };
        (config.port, config.tls.port, config.tls.is_cluster_wide) = (0, port, true);
    }
    if let Some(listed) = listed {
        let own = &mut config.tls.settings;
        if own.cert_file.is_none() {
            (own.cert_file, own.key_file) = (listed.cert_file, listed.key_file);
        }
        (own.ca_file, own.client_certs) = (own.ca_file.take().or(listed.ca_file), listed.client_certs);
    }
}

fn start_tls(config: &Config) -> anyhow::Result<Option<Tls>> {
    let settings = &config.tls.settings;
    if config.tls.port == 0 {
        return Ok(None);
    }
    ensure!(settings.cert_file.is_some(), "TLS needs a certificate; set tls-cert-file and tls-key-file");
    ensure!(
        settings.ca_file.is_some() || settings.client_certs == ClientCerts::Ignored,
        "clients' certificates need an authority to be checked against; set tls-ca-cert-file, or tls-auth-clients no"
    );
    Ok(Some(Tls::new(settings)?))
}

/// An option for each row of the directive table.
struct Directives(Vec<(&'static Directive, String)>);

impl clap::Args for Directives {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.next_help_heading("Directives").args(Directive::all().map(|directive| {
            Arg::new(directive.name())
                .long(directive.name())
                .aliases(&directive.names[1..])
                .value_name("VALUE")
                .action(ArgAction::Set)
                .num_args(1..=if directive.takes_list() { usize::MAX } else { 1 })
                .allow_negative_numbers(true)
                .help(directive.summary.trim().trim_end_matches('.'))
                .hide(directive.summary.is_empty())
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Directives {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Directive::all().filter_map(|directive| {
            let words: Vec<_> = matches.get_many::<String>(directive.name())?.map(String::as_str).collect();
            Some((directive, words.join(" ")))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
