//! Where the log goes, and how much of it.

use std::fs::File;
use std::io::{self, IsTerminal};

use anyhow::Context;
use levee_node::SetLogLevel;
use levee_node::config::{Config, LogLevel};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;

pub fn start_on_stderr() {
    drop(start(LogLevel::Notice, None));
}

pub fn start_for_node(config: &Config) -> anyhow::Result<SetLogLevel> {
    let open = |path| {
        // The node reports a data folder that cannot be made.
        levee_common::private::create_folder(&config.dir).ok();
        File::options().create(true).append(true).open(config.dir.join(path))
    };
    let file = config
        .log_file
        .as_deref()
        .map(|path| open(path).with_context(|| format!("cannot open the logfile {}", path.display())));
    Ok(start(config.log_level, file.transpose()?))
}

fn start(level: LogLevel, file: Option<File>) -> SetLogLevel {
    let subscriber = tracing_subscriber::fmt()
        .with_target(false)
        .with_ansi(file.is_none() && io::stderr().is_terminal())
        // Complaining about a closed standard error, on standard error, would panic.
        .log_internal_errors(false)
        .with_writer(file.map_or_else(|| BoxMakeWriter::new(io::stderr), BoxMakeWriter::new))
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| filter(level)))
        .with_filter_reloading();
    let handle = subscriber.reload_handle();
    subscriber.init();
    Box::new(move |level| handle.reload(filter(level)).expect("the global subscriber is never dropped"))
}

fn filter(level: LogLevel) -> EnvFilter {
    let level = match level {
        LogLevel::Debug => "trace",
        LogLevel::Verbose => "debug",
        LogLevel::Notice => "info",
        LogLevel::Warning => "warn",
        LogLevel::Nothing => "off",
    };
    // openraft logs an unreachable peer on every heartbeat, which would bury all else.
    EnvFilter::new(format!("{level},openraft=off"))
}
