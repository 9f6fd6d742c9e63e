//! The `levee` binary.

mod access;
mod bench;
mod cluster;
mod database;
mod inspect;
mod lifeline;
mod lock;
mod logging;
mod memory;
mod node;
mod operator;
mod progress;
mod router;
mod signals;
mod table;
mod transfer;
mod up;
mod web;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use levee_node::config::LogFormat;

/// Built without huge pages, on which every part-used buffer would be resident whole.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A sharded, Redis-compatible cache cluster
#[derive(Parser)]
#[command(name = "levee", version, after_help = "Logs go to standard error. RUST_LOG=debug shows more.")]
enum Command {
    /// Run one server, alone or as a member of a cluster
    Node(node::Args),
    /// Run a router, which makes a cluster look like one Redis
    Router(router::Args),
    /// Run a cluster on this machine, a process for each member and router, until Ctrl-C
    Up(up::Args),
    /// Look at a running cluster, and change it
    Cluster(cluster::Args),
    /// Save every shard's keys in a folder, with checksums
    Backup(transfer::backup::Args),
    /// Load a backup into a cluster
    Restore(transfer::restore::Args),
    /// Load RDB files into a cluster, or copy a running Redis or Valkey and follow its writes
    Import(transfer::import::Args),
    /// Write a cluster's keys to one RDB file, for Redis or Valkey
    Export(transfer::export::Args),
    /// Fill the cache from MySQL or MariaDB, or from CSV or JSON Lines
    Warm(database::warm::Args),
    /// Follow a MySQL or MariaDB binlog, and delete the keys of the rows that change
    Sync(database::sync::Args),
    /// Verify and summarise a snapshot, a log or a data folder, or cut a damaged log
    Inspect(inspect::Args),
    /// Run a command while holding a lock, and stop it if the lock is lost
    Lock(lock::Args),
    /// Measure any RESP server or cluster under load
    Bench(bench::Options),
    /// Print a shell's completion script
    #[command(after_help = "Examples:
  levee completions bash > ~/.local/share/bash-completion/completions/levee
  levee completions fish > ~/.config/fish/completions/levee.fish")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Command::parse();
    // The allocator has turned them off for the whole process, but the keys' own heap asks for them.
    #[cfg(target_os = "linux")]
    rustix::thread::disable_transparent_huge_pages(false).ok();
    match &command {
        // A node's settings say where its log goes.
        Command::Node(_) => {}
        Command::Router(router::Args { log, .. }) | Command::Up(up::Args { log, .. }) => {
            logging::start_on_stderr(log.log_format)
        }
        _ => logging::start_on_stderr(LogFormat::Text),
    }
    lifeline::watch();
    let outcome = match command {
        Command::Node(args) => node::run(args),
        Command::Router(args) => router::run(args),
        Command::Up(args) => up::run(args),
        Command::Cluster(args) => cluster::run(args),
        Command::Backup(args) => transfer::backup::run(args),
        Command::Restore(args) => transfer::restore::run(args),
        Command::Import(args) => transfer::import::run(args),
        Command::Export(args) => transfer::export::run(args),
        Command::Warm(args) => database::warm::run(args),
        Command::Sync(args) => database::sync::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Lock(args) => lock::run(args),
        Command::Bench(options) => bench::run(options),
        Command::Completions { shell } => print_completions(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report_failure(&error);
            ExitCode::FAILURE
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Given standard output itself, the generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "levee", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
