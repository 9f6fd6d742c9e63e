//! Where the log goes, and how much of it.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use levee_node::SetLogLevel;
use levee_node::config::{Config, LogFormat, LogLevel};
use serde_json::{Map, Value, json};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, reload};

/// Whether whoever reads standard error expects nothing but JSON there.
static WRITES_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct LogOptions {
    /// How the log is written: json is an object on each line
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = format_parser())]
    pub log_format: LogFormat,
}

fn format_parser() -> impl TypedValueParser<Value = LogFormat> {
    PossibleValuesParser::new(["text", "json"])
        .map(|name| if name == "json" { LogFormat::Json } else { LogFormat::Text })
}

pub fn start_on_stderr(format: LogFormat) {
    drop(start(LogLevel::Notice, format, None));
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
    Ok(start(config.log_level, config.monitoring.log_format, file.transpose()?))
}

/// Says why the process is ending.
pub fn report_failure(error: &anyhow::Error) {
    let line = match WRITES_JSON.load(Ordering::Relaxed) {
        true if tracing::enabled!(tracing::Level::ERROR) => return tracing::error!("{error:#}"),
        true => json!({ "level": "ERROR", "message": format!("{error:#}") }).to_string(),
        false => format!("error: {error:#}"),
    };
    writeln!(io::stderr(), "{line}").ok();
}

/// A line of a child's log as one of this process's, and what it says.
pub fn relabel(label: &str, line: &str) -> (String, String) {
    if !WRITES_JSON.load(Ordering::Relaxed) {
        return (format!("{label} | {line}\n"), line.into());
    }
    let plain = |_| Map::from_iter([("message".into(), line.into())]);
    let mut fields: Map<String, Value> = serde_json::from_str(line).unwrap_or_else(plain);
    let message = fields.get("message").and_then(Value::as_str).unwrap_or(line).into();
    fields.insert("process".into(), label.trim_end().into());
    (format!("{}\n", Value::Object(fields)), message)
}

fn start(level: LogLevel, format: LogFormat, file: Option<File>) -> SetLogLevel {
    WRITES_JSON.store(format == LogFormat::Json && file.is_none(), Ordering::Relaxed);
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(file.is_none() && io::stderr().is_terminal())
        // Complaining about a closed standard error, on standard error, would panic.
        .log_internal_errors(false)
        .with_writer(file.map_or_else(|| BoxMakeWriter::new(io::stderr), BoxMakeWriter::new));
    let layer = match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    let (level, handle) =
        reload::Layer::new(EnvFilter::try_from_default_env().unwrap_or_else(|_| filter(level)));
    tracing_subscriber::registry().with(level).with(layer).init();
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
