//! The `levee` binary.

mod bench;
mod cluster;
mod lifeline;
mod node;
mod router;
mod up;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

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
    /// Look at a running cluster
    Cluster(cluster::Args),
    /// Measure any RESP server or cluster under load
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let command = Command::parse();
    start_logging();
    lifeline::watch();
    let outcome = match command {
        Command::Node(args) => node::run(args),
        Command::Router(args) => router::run(args),
        Command::Up(args) => up::run(args),
        Command::Cluster(args) => cluster::run(args),
        Command::Bench(options) => bench::run(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging() {
    // openraft logs an unreachable peer on every heartbeat, which would bury all else.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,openraft=off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // Complaining about a closed standard error, on standard error, would panic.
        .log_internal_errors(false)
        .init();
}
