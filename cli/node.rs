//! `levee node`: one server, alone or as a member of a cluster.

use std::path::PathBuf;

use levee_common::cluster_file::ClusterFile;
use levee_common::peer::Seed;
use levee_node::config::Config;
use levee_node::control::ControlSettings;

#[derive(clap::Args)]
pub struct Args {
    /// Be a member of the cluster that this file describes
    #[arg(long, value_name = "FILE", requires = "id", conflicts_with_all = ["join", "port", "bind", "dir"])]
    cluster: Option<PathBuf>,
    /// This member's name
    #[arg(long, value_name = "NAME")]
    id: Option<String>,
    /// Ask the member with this client address to admit this node as a spare
    #[arg(long, value_name = "HOST:PORT", requires = "id")]
    join: Option<Seed>,
    #[arg(long, default_value_t = 6379)]
    port: u16,
    #[arg(long, default_value = "127.0.0.1")]
    bind: String,
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut config = Config { port: args.port, bind: vec![args.bind], dir: args.dir, ..Config::default() };
    let membership = match (args.cluster, args.join, args.id) {
        (Some(file), _, Some(name)) => {
            Some(ControlSettings::from_cluster_file(&ClusterFile::load(&file)?, &name)?)
        }
        (_, Some(seed), Some(name)) => {
            Some(ControlSettings::joining(&name, &config.bind[0], config.port, &config.dir, seed)?)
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
    Ok(levee_node::run(config, membership)?)
}
