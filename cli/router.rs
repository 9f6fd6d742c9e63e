//! `levee router`: the whole cluster behind one Redis address.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use levee_common::cluster_file::{ClusterFile, RouterSpec};
use levee_common::peer::Seed;
use levee_router::Router;
use tokio::signal::unix::{SignalKind, signal};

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
}

pub fn run(args: Args) -> Result<()> {
    let (seeds, listed) = match &args.cluster {
        Some(path) => {
            let file = ClusterFile::load(path)?;
            (Seed::all_in(&file), choose(&file.routers, &args, path)?.cloned())
        }
        None => (args.seed, None),
    };
    let (host, port) = listed.map_or(("127.0.0.1".into(), 6379), |router| (router.host, router.port));
    let router = Router::bind(&args.bind.unwrap_or(host), args.port.unwrap_or(port))?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            Err(error) = router.serve(seeds) => Err(error.into()),
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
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
