//! `levee inspect`: verifies and summarises a node's files, and cuts a damaged log.

use std::fmt;
use std::path::{Path, PathBuf};

use levee_node::persistence::StorageError;
use levee_node::persistence::inspect::{self, Finding, Format, Kept, Summary};

use crate::table;

#[derive(clap::Args)]
pub struct Args {
    /// A snapshot, a log, a data folder, or Redis's append-only file, manifest or folder
    path: PathBuf,
    /// Cut a damaged or torn log after its last good write, giving up all that follows. The original is kept
    #[arg(long)]
    cut: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut torn = None;
    let outcome = inspect::inspect(&args.path, &mut |finding| match finding {
        Finding::Contents(summary) => println!("{}", Contents(&summary)),
        Finding::Torn { path, offset } => {
            println!(
                "{} is torn at byte {offset}, as by a crash. A node leaves out the rest.",
                path.display()
            );
            torn = Some((path, offset));
        }
        Finding::Stray(path) => {
            println!("{} was begun just before a crash. A node drops it.", path.display())
        }
        Finding::NoData(path) => println!("{} holds no data.", path.display()),
    });
    match (outcome, torn) {
        (Err(StorageError::DamagedLog { path, offset, .. }), _) | (Ok(()), Some((path, offset)))
            if args.cut =>
        {
            cut(&path, offset)
        }
        (outcome, _) => Ok(outcome.map(|()| println!("No damage found."))?),
    }
}

fn cut(path: &Path, len: u64) -> anyhow::Result<()> {
    for Kept { from, to } in inspect::cut(path, len)? {
        println!("Kept {} as {}.", from.display(), to.display());
    }
    println!("Cut {} at byte {len}.", path.display());
    Ok(())
}

struct Contents<'a>(&'a Summary);

impl fmt::Display for Contents<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(summary) = self;
        let (format, kind, items) = match summary.format {
            Format::Snapshot => ("a snapshot", "TYPE", "keys"),
            Format::Log => ("a log", "COMMAND", "writes"),
            Format::RedisLog => ("an append-only file of Redis's", "COMMAND", "writes"),
        };
        if summary.kinds.is_empty() {
            return writeln!(f, "{}: {format}, with no {items}", summary.path.display());
        }
        writeln!(f, "{}: {format}\n", summary.path.display())?;
        let kinds = summary.kinds.iter();
        let rows =
            kinds.map(|(kind, tally)| [kind.to_string(), tally.count.to_string(), tally.bytes.to_string()]);
        table::write(f, [kind, "COUNT", "BYTES"], rows)?;
        writeln!(f, "\nThe biggest {items}:")?;
        let rows = summary.biggest().map(|item| {
            [
                item.bytes.to_string(),
                item.kind.into(),
                item.database.to_string(),
                item.key.escape_ascii().to_string(),
            ]
        });
        table::write(f, ["BYTES", kind, "DB", "KEY"], rows)
    }
}
