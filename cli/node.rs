//! `levee node`: one server, alone or as a member of a cluster.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches};
use levee_common::cluster_file::ClusterFile;
use levee_common::net::Trust;
use levee_common::peer::Seed;
use levee_node::config::{Config, Directive};
use levee_node::config_file;
use levee_node::control::ControlSettings;

use crate::access::SecretOptions;
use crate::{logging, memory};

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
    #[command(flatten)]
    secret: SecretOptions,
    #[command(flatten)]
    directives: Directives,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut config = Config::default();
    config.memory.limit = memory::default_limit()?;
    if let Some(file) = &args.file {
        config = config_file::load(file, config)?;
    }
    for (directive, value) in &args.directives.0 {
        directive.set(&mut config, value).with_context(|| format!("--{} '{value}'", directive.name()))?;
    }
    let set_log_level = logging::start_for_node(&config)?;
    let membership = match (args.cluster, args.join, args.id) {
        (Some(file), _, Some(name)) => {
            let file = ClusterFile::load(&file)?;
            let trust = Trust { secret: args.secret.load(Some(&file))?, tls: None };
            Some(ControlSettings::from_cluster_file(&file, &name, trust)?)
        }
        (_, Some(seed), Some(name)) => {
            let trust = Trust { secret: args.secret.load(None)?, tls: None };
            let settings =
                ControlSettings::joining(&name, &config.bind[0], config.port, &config.dir, seed, trust)?;
            Some(settings.described(args.zone, args.witness))
        }
        (_, _, Some(_)) => {
            anyhow::bail!("--id names a member of a cluster; add --cluster FILE or --join HOST:PORT")
        }
        _ => None,
    };
    if let Some(settings) = &membership {
        let member = settings.member();
        (config.bind, config.port, config.dir) =
            (vec![member.host.clone()], member.port, settings.dir().into());
    }
    Ok(levee_node::run(config, membership, set_log_level)?)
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
